"""Writes a TFDS dataset in ArrayRecord format, a shard at a time.

TFDS's own builders start again from nothing after a kill, and some import TensorFlow once a split
passes a gigabyte. So the shards are written here, with TFDS's serialiser, names and metadata.
"""

import contextlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from emjax.datasets.dataset import METADATA, VERSION, Dataset, Example
from emjax.support import command, files
from emjax.support.errors import Error
from emjax.support.settings import Spec, Values
from emjax.support.terminal import Progress, say

CONTACT_SHEET = "contact_sheet.png"
_SHARDS = "*.array_record-*-of-?????"


class Recipe(NamedTuple):
    """How to make a dataset's content."""

    description: str
    sources: dict[str, Any]  # whatever decides the content, besides the settings
    shard_size: int
    examples: Callable[[str, range], Iterable[Example]]  # of a split, by index
    contact_sheet: Callable[[Dataset], Any]  # a PIL image of the finished dataset
    other_place: str = "--data_dir"  # the flag that makes room for other sources


def run(
    about: str, specs: Mapping[str, Spec], presets: Mapping[str, Any], action: Callable[..., str]
) -> None:
    """The command of an export. `presets` has the flags of each preset, by its name."""
    preset = Spec(
        "",
        "A named set of flags, with sizes for a laptop. Other flags override them.",
        tuple(presets),
    )

    def main(**given: Any) -> str:
        Dataset.require_array_record()
        if "preset" in given:
            name = preset.parse("preset", given.pop("preset"))
            given = {**presets[name], **given}
        return action(**given)

    about += "\n\nRunning the same command again resumes an export that was stopped."
    command.run(about, {"preset": preset, **specs}, main)


def _staging(dataset: Dataset) -> Path:
    return dataset.path.with_name(f"incomplete.{VERSION}")


def require_space(dataset: Dataset, example_bytes: int) -> None:
    """Refuses unless the examples that are still to be written fit on the disk."""
    if dataset.metadata() is not None:
        return
    written = sum(shard.stat().st_size for shard in _staging(dataset).glob(_SHARDS))
    needed = example_bytes * sum(dataset.splits.values()) - written
    existing = next(path for path in dataset.path.absolute().parents if os.path.exists(path))
    if not existing.is_dir():
        raise Error(f"--data_dir={dataset.root} cannot be used: {existing} is not a folder.")
    if needed > (free := shutil.disk_usage(existing).free):
        raise Error(
            f"The dataset needs up to {files.readable(needed)} more, and --data_dir={dataset.root} "
            f"has {files.readable(free)} free. Free some space, or choose another folder."
        )


def export(dataset: Dataset, recipe: Recipe) -> str:
    """Builds the dataset, or what is missing of it, and says where it is."""
    metadata = {"settings": Values.of(dataset).applicable(), "sources": recipe.sources}
    with files.locked(dataset.path.parent, "--data_dir"):
        if (built := dataset.metadata()) is None:
            _build(dataset, recipe, metadata)
        elif built.get("sources") != recipe.sources:
            raise Error(
                f"{dataset.path} was made from other sources, listed in its {METADATA}. Delete "
                f"it, or choose another {recipe.other_place}."
            )
        else:
            say("The dataset is complete already.")
        if not (sheet := dataset.path / CONTACT_SHEET).exists():
            with files.replacing(sheet) as file:
                recipe.contact_sheet(dataset).save(file.buffer, "PNG")
    sizes = ", ".join(f"{size:,} {split}" for split, size in dataset.splits.items())
    return (
        f"{dataset.tfds_name}/{dataset.config}:{VERSION} has {sizes} examples, in {dataset.path}\n"
        f"Contact sheet: {sheet}"
    )


def _build(dataset: Dataset, recipe: Recipe, metadata: dict[str, Any]) -> None:
    import tensorflow_datasets as tfds

    staging, features = _staging(dataset), dataset.features()
    serializer = tfds.core.example_serializer.ExampleSerializer(features.get_serialized_info())

    def serialize(example: Example) -> bytes:
        # Otherwise the order of the fields, and so the file, differs from process to process.
        message = serializer.get_tf_example(features.encode_example(example))
        return bytes(message.SerializeToString(deterministic=True))

    _claim(staging, metadata)
    shards: dict[str, dict[Path, range]] = {}
    templates = {}
    for split, size in dataset.splits.items():
        template = templates[split] = tfds.core.ShardedFileTemplate(
            staging, dataset_name=dataset.tfds_name, split=split, filetype_suffix="array_record"
        )
        paths = template.sharded_filepaths(math.ceil(size / recipe.shard_size))
        shards[split] = {
            Path(path): range(size)[i * recipe.shard_size :][: recipe.shard_size]
            for i, path in enumerate(paths)
        }

    todo = [(s, p, rows) for s in shards for p, rows in shards[s].items() if not p.exists()]
    total = sum(dataset.splits.values())
    if done := total - sum(len(rows) for *_, rows in todo):
        say(f"Resuming: {done:,} of {total:,} examples are done.")
    with Progress(total, done, unit="examples") as progress:
        try:
            for split, path, rows in todo:
                examples = progress.over(recipe.examples(split, rows), split)
                _write_shard(path, [serialize(example) for example in examples])
        except KeyboardInterrupt:
            progress.say("Stopped. The same command resumes from the finished shards.")
            raise

    identity = tfds.core.DatasetIdentity(
        dataset.tfds_name, tfds.core.Version(VERSION), str(staging), "data_prep", dataset.config
    )
    info = tfds.core.DatasetInfo(
        builder=identity, description=recipe.description, features=features, disable_shuffling=True
    )
    info.set_file_format("array_record")
    splits = [
        tfds.core.SplitInfo(
            name=split,
            shard_lengths=[len(rows) for rows in own.values()],
            num_bytes=sum(path.stat().st_size for path in own),
            filename_template=templates[split],
        )
        for split, own in shards.items()
    ]
    info.set_splits(tfds.core.SplitDict(splits))
    with files.writing(staging):
        info.write_to_directory(staging)
        for path in staging.glob("*.json"):
            _sync(path)
        staging.rename(dataset.path)


def _claim(staging: Path, metadata: dict[str, Any]) -> None:
    """Shards of an earlier attempt are kept only if it had the same sources."""
    with contextlib.suppress(OSError, ValueError):
        if json.loads((staging / METADATA).read_bytes()) == metadata:
            return
    if any(staging.glob(_SHARDS)):
        raise Error(
            f"{staging} holds part of an export from other sources. Finish it with the command "
            "that began it, or delete that folder."
        )
    files.write_json(staging / METADATA, metadata)


def _write_shard(path: Path, records: list[bytes]) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    partial = path.with_name(path.name + files.PARTIAL)
    with files.writing(path, also=RuntimeError):
        try:
            # A record a group gives random access. The default, Brotli, is slow on features.
            writer = ArrayRecordWriter(str(partial), "group_size:1,zstd:1")
            for record in records:
                writer.write(record)
            writer.close()
            _sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
