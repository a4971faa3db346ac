"""What an export has beside its agents, and what a loaded speaker says of its policy."""

import json
import re
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy import special, stats

import emjax
from emjax.api.exporting.exporter import command
from tests.exporting.alone import run_alone
from tests.support import read_csv, read_language, snapshot

pytestmark = pytest.mark.slow


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_guides_code_runs_alone_and_the_files_are_those_of_the_run(choosing, tmp_path):
    folder, (speaker, listener) = choosing / "export", emjax.load(choosing, seed=1)
    code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    code += "\nimport safetensors.numpy\nsafetensors.numpy.load_file('weights.safetensors')"
    said = speaker(np.zeros((3, 2), int))
    assert run_alone(code, folder, tmp_path) == f"{said}\n[0 0 0]\n[0 0 0]\n"

    weights = safetensors.numpy.load_file(folder / "weights.safetensors")
    expected = listener.params["params"]["embedding"]
    np.testing.assert_array_equal(weights["listener.params.embedding"], expected)
    stored = choosing / "languages/setting0_seed1_generation1.jsonl"
    assert (folder / "language.jsonl").read_text() == stored.read_text()
    manifest = json.loads((folder / "export.json").read_text())
    assert (manifest["attributes"], manifest["seed"]) == (["colour", "shape"], 1)
    for content in snapshot(folder).values():
        assert str(choosing.parent).encode() not in content


@pytest.mark.parametrize(("sweep", "seed"), [("choosing", 1), ("naming", 0)])
def test_a_speakers_samples_follow_its_probabilities(sweep, seed, request):
    speaker, _ = emjax.load(request.getfixturevalue(sweep), seed=seed)
    objects, messages = speaker.meanings[:5], speaker.messages
    chances = speaker.probabilities(objects)
    assert chances.shape == (5, 1 + 3 + 9 if speaker.ends else 16)
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    first = special.softmax(speaker.apply(speaker.params, objects).logits[:, 0], axis=-1)
    np.testing.assert_allclose(chances @ np.eye(4)[messages[:, 0]], first, atol=1e-5)
    same = objects[[2] * len(messages)]
    np.testing.assert_allclose(np.exp(speaker.log_prob(same, messages)), chances[2], atol=1e-5)

    many = objects[[2] * 20_000]
    drawn = speaker.sample(many, seed=3)
    shares = (drawn[:, None] == messages).all(axis=-1).mean(axis=0)
    np.testing.assert_allclose(shares, chances[2], atol=0.015)
    assert not np.array_equal(drawn[:1000], drawn[1000:2000])
    np.testing.assert_array_equal(speaker.sample(many, seed=3), drawn)
    assert not np.array_equal(speaker.sample(many, seed=4), drawn)


def test_a_corpus_has_the_speakers_samples_on_its_training_objects(choosing, naming):
    speaker, _ = emjax.load(choosing, seed=1)
    meanings, _, held = read_language(choosing, read_csv(choosing / "results.csv")[1])
    counts = Counter(map(tuple, lines_of(choosing / "export/corpus.jsonl")))
    chances = np.float64(speaker.probabilities(meanings[~held])).mean(axis=0)
    found = [counts[tuple(x)] for x in speaker.messages.tolist()]
    assert sum(found) == 3000
    assert stats.chisquare(found, 3000 * chances / chances.sum()).pvalue > 1e-4
    varied = lines_of(naming / "export/corpus.jsonl")
    assert len(varied) == 50
    assert {symbol for line in varied for symbol in line} <= {1, 2, 3}


def test_an_export_replaces_an_earlier_one_and_nothing_else(choosing, tmp_path):
    (notes := tmp_path / "README.md").write_text("mine")
    with pytest.raises(emjax.Error, match="has files in it, and is no earlier export"):
        emjax.export(choosing, tmp_path, seed=0)
    assert snapshot(tmp_path) == {notes: b"mine"}
    with pytest.raises(emjax.Error, match="Give a seed from 0 to 1"):
        emjax.export(choosing, tmp_path / "new")
    assert not (tmp_path / "new").exists()

    for path, content in snapshot(choosing / "export").items():
        (tmp_path / path.name).write_bytes(content)
    (notes := tmp_path / "notes.txt").write_text("mine")
    emjax.export(choosing, tmp_path, seed=0, step=30)
    assert notes.read_text() == "mine"
    assert not (tmp_path / "corpus.jsonl").exists()
    speaker, _ = emjax.load(choosing, seed=0, step=30)  # No language was stored for this step.
    language = [line["message"] for line in lines_of(tmp_path / "language.jsonl")]
    assert language == speaker(speaker.meanings).tolist()


@pytest.mark.parametrize("name", ["corpus", "folder", "workdir"])
def test_a_word_of_where_is_never_taken_for_an_argument_of_the_export(name, choosing, tmp_path):
    with pytest.raises(emjax.Error, match=f"--{name} is not a setting"):
        command(str(choosing), str(tmp_path / "out"), seed=0, where=f"{name}=7")
    assert not (tmp_path / "out").exists()


SCRIPT = """
import emjax
from emjax import agents

class Own(emjax.ReferentialGame):
    def speaker(self):
        return agents.LinearSpeaker(self.vocab_size, self.message_length, 3, "average")

if __name__ == "__main__":
    raise SystemExit("An export must not run this.")
"""


def test_the_command_takes_a_users_script_and_the_features_again(tmp_path, monkeypatch):
    (tmp_path / "own_export.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    pictures = np.random.default_rng(0).integers(256, size=(24, 4, 4, 3), dtype=np.uint8)
    np.save("pictures.npy", pictures)
    from own_export import Own

    small = {"listener_arch": "linear", "link": "gumbel", "width": 4, "vocab_size": 3, "steps": 2}
    emjax.train(Own, features="pictures.npy", **small, seeds=1, noise=[0, 0.1], workdir="runs")
    with pytest.raises(emjax.Error, match="--features is not what this sweep was trained on"):
        emjax.export("runs", "out", noise=0, features=pictures[::-1])
    with pytest.raises(emjax.Error, match=r"does not keep your features\. Give --features again"):
        emjax.export("runs", "out", noise=0, corpus=1)

    flags = ["--script=own_export.py", "--where=noise=0.1", "--features=pictures.npy"]
    subprocess.run([sys.executable, "-m", "emjax", "export", "runs", "out", *flags], check=True)
    page = (tmp_path / "out/play.html").read_text()
    game = json.loads(re.search(r'id="game">(.*?)</script>', page)[1])
    assert len({item["picture"] for item in game["items"]} - {None}) == 18
    assert json.loads((tmp_path / "out/export.json").read_text())["settings"]["noise"] == 0.1


def test_a_released_sweep_of_scenes_takes_its_data_dir_again(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).parents[1] / "released/options.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "elsewhere"))
    folder = emjax.export(tmp_path / "scenes", tmp_path / "out", seed=0)
    assert "Its data was not at hand." in (folder / "play.html").read_text()
    assert not any(b"elsewhere" in content for content in snapshot(folder).values())

    emjax.export(tmp_path / "scenes", folder, seed=0, data_dir=tmp_path / "data", corpus=7)
    game = json.loads(re.search(r'id="game">(.*?)</script>', (folder / "play.html").read_text())[1])
    assert all(item["picture"] for item in game["items"])
    assert len(lines_of(folder / "corpus.jsonl")) == 7


def test_a_team_plays_its_episodes_again_from_the_guides_description(tmp_path):
    small = {"width": 8, "epochs": 1, "minibatches": 1, "batch_size": 8, "eval_episodes": 8}
    emjax.train(emjax.Episodes, **small, steps=1, seeds=1, workdir=tmp_path / "runs")
    folder = emjax.export(tmp_path / "runs", tmp_path / "out", corpus=20)
    assert "too many to tabulate" in (folder / "play.html").read_text()
    assert len(lines_of(folder / "corpus.jsonl")) == 20
    guide = (folder / "README.md").read_text()
    assert "`heard` has the sum of the messages that it hears" in guide
    sizes = [int(x) for x in re.findall(r"one-hot among (\d+)", guide)]
    horizon = int(re.search(r"divided by (\d+)", guide)[1])

    played = emjax.load(tmp_path / "runs").play(5)
    vocab = json.loads((folder / "export.json").read_text())["messages"]["vocab"]
    np.savez(tmp_path / "played.npz", **played._asdict())
    code = f"""
import jax, numpy as np
start, actor = (
    jax.export.deserialize(bytearray(open(f"out/{{x}}.stablehlo", "rb").read())).call
    for x in ("shared.start", "shared")
)
played, (agents, actions, steps) = np.load("played.npz"), {sizes}
memory, last, said = start(np.arange(5 * agents, dtype="int32")), np.zeros((5, agents, actions)), 0
for step in range(3):
    told = np.eye(agents), last, np.eye(steps)[step], np.array([step / {horizon}])
    more = [np.broadcast_to(x, (5, agents, x.shape[-1])) for x in told]
    seen = np.concatenate([played["seen"][:, step], *more], axis=-1).reshape(5 * agents, -1)
    said = np.eye({vocab})[played["messages"][:, step - 1]]
    heard = played["hears"][:, step, :, :, None, None] * said[:, None]
    heard = heard.sum(axis=2).reshape(-1, 1, *said.shape[2:])
    memory, _, logits = actor(memory, np.float32(seen), np.float32(heard))
    last = np.eye(actions)[played["actions"][:, step]]
    print(logits.argmax(axis=-1).reshape(5, agents, -1).tolist())
"""
    messages = [json.loads(x) for x in run_alone(code, tmp_path, tmp_path).splitlines()]
    np.testing.assert_array_equal(np.swapaxes(messages, 0, 1), played.messages[:, :3])
