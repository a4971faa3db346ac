"""Puts an export's files into a folder. It replaces only those of an earlier export."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from emjax.support import files
from emjax.support.errors import Error

MANIFEST, FORMAT = "export.json", 1


def earlier_files(folder: Path) -> set[str]:
    """The files of the export that is in `folder`. Refuses a folder with other things and none."""
    with files.reading(folder):
        if not (names := {x.name for x in files.entries(folder)}):
            return set()
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if "emjax_export" in manifest:
                return names & {MANIFEST, *manifest["files"]}
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            pass
    raise Error(f"{folder} has files in it, and is no earlier export. Choose a new folder.")


def write(folder: Path, contents: Mapping[str, bytes], earlier: Collection[str]) -> None:
    """The manifest comes first, so that an export which was cut short can be made again."""
    for name in (x for x in contents if x not in earlier and (folder / x).exists()):
        raise Error(
            f"{folder / name} is no part of the earlier export. Move it, or choose a new folder."
        )
    with files.writing(folder):
        for name in set(earlier) - {MANIFEST}:
            (folder / name).unlink()
    for name in sorted(contents, key=lambda name: name != MANIFEST):
        with files.replacing(folder / name) as file:
            file.buffer.write(contents[name])
