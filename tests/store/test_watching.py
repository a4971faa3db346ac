"""What a running sweep shows: the display, curves.csv, TensorBoard's files and a callback."""

import io
import json
import re
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from rich.console import Console

import emjax
from emjax.learners.protocol import Phase, carry_on
from emjax.store import watcher
from emjax.support import terminal
from emjax.support.settings import setting
from tests.support import TOY_COMMAND, Descent, Toy, outputs, read_csv, running

SWEEP = {"seeds": 2, "eval_every": 5, "rate": "0.1,0.2"}
PLACE = ("run", "generation", "phase", "step")


def events_of(folder):
    """(step, value) by tag, and the settings, as TensorBoard reads them. It drops no repeats."""
    loading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.plugins.hparams import metadata

    reader = loading.EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False)
    reader.Reload()
    scalars = {
        tag: [(x.step, x.value) for x in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]
    }
    content = reader.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    settings = metadata.parse_session_start_info_plugin_data(content).hparams
    return scalars, {name: x.string_value or x.number_value for name, x in settings.items()}


def assert_events_are_the_curves(workdir):
    curves, results = (read_csv(workdir / name) for name in ("curves.csv", "results.csv"))
    assert {path.name for path in workdir.glob("tensorboard/*")} == {x["run"] for x in results}
    for result in results:
        scalars, settings = events_of(workdir / "tensorboard" / result["run"])
        own = [row for row in curves if row["run"] == result["run"]]
        assert scalars == {
            name: [(int(row["step"]), np.float32(row[name])) for row in own]
            for name in own[0].keys() - PLACE
        }
        assert (settings["rate"], settings["seed"]) == (float(result["rate"]), int(result["seed"]))
        assert settings["schedule"] == "constant"


@pytest.mark.slow
def test_tensorboard_finds_each_point_once_after_a_kill_and_after_more_steps(tmp_path):
    settings = SWEEP | {"steps": 902, "checkpoint_every": 300, "workdir": tmp_path}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    with running([*TOY_COMMAND, *flags, "--tensorboard"], tmp_path, "tensorboard/*/events*"):
        pass
    emjax.train(Toy, **settings, tensorboard=True)
    assert_events_are_the_curves(tmp_path)
    # The point at step 902 is taken out again, in a command that does not write the events.
    emjax.train(Toy, **settings | {"steps": 910})
    emjax.train(Toy, **settings | {"steps": 910}, tensorboard=True)
    assert_events_are_the_curves(tmp_path)


class Chain(Toy):
    def phases(self, _):
        learner = Descent(self.size, self.rate, self.goal)
        later = [(3, "lesson"), (self.steps, "play")]
        first = Phase(learner, self.steps, generation=1, name="play")
        return [first, *(Phase(learner, steps, carry_on, 2, name) for steps, name in later)]


def test_in_tensorboard_generations_follow_one_another_and_lessons_stand_apart(tmp_path):
    emjax.train(Chain, seeds=1, steps=10, eval_every=5, tensorboard=True, workdir=tmp_path)
    scalars, _ = events_of(tmp_path / "tensorboard/setting0_seed0")
    assert scalars["updates"] == [(5, 5), (10, 10), (15, 18), (20, 23)]
    assert scalars["lesson/updates"] == [(3, 13)]


def test_the_callback_gets_every_point_on_the_callers_thread(tmp_path):
    seen = []

    def callback(point):
        seen.append(point)
        assert threading.current_thread() is threading.main_thread()

    emjax.train(Toy, **SWEEP, steps=22, callback=callback, workdir=tmp_path)
    settings = {point["run"]: point.pop("settings") for point in seen}
    as_text = [{name: str(x) for name, x in point.items()} for point in seen]
    assert as_text == read_csv(tmp_path / "curves.csv")
    used = {"size": 4, "rate": 0.2, "goal": 0, "schedule": "constant", "stages": 1, "steps": 22}
    assert settings["setting1_seed0"] == used | {"eval_every": 5, "seed": 0}


def test_the_files_follow_a_running_sweep_and_a_failed_callback_loses_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(watcher, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(watcher, "_REST", 0)
    workdir, steps = tmp_path / "followed", set()

    def callback(point):
        rows = read_csv(workdir / "curves.csv")
        assert (point["run"], str(point["step"])) in {(row["run"], row["step"]) for row in rows}
        scalars, _ = events_of(workdir / "tensorboard" / point["run"])
        assert [step for step, _ in scalars["loss"]][: point["step"] // 100][-1] == point["step"]
        steps.add(max(int(row["step"]) for row in rows))
        if len(steps) == 3:
            raise ZeroDivisionError

    settings = {"seeds": 1, "eval_every": 100, "size": 20_000, "workdir": workdir}
    with pytest.raises(ZeroDivisionError):
        emjax.train(Toy, **settings, steps=10**8, tensorboard=True, callback=callback)
    (saved,) = workdir.glob("groups/0/checkpoints/*")
    reached = int(saved.name.rpartition("step")[2])
    assert reached >= max(steps)


def test_a_callback_must_be_a_function(tmp_path):
    with pytest.raises(emjax.Error, match="callback must be a function"):
        emjax.train(Toy, callback="wandb", workdir=tmp_path)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_display_has_each_settings_mean(tmp_path, monkeypatch, is_terminal):
    screen, made = io.StringIO(), []

    def console(**options):
        if "stderr" not in options:
            return Console(**options)
        return Console(file=screen, force_terminal=is_terminal, width=200, height=30)

    show = terminal.Progress.show_scores

    def show_and_draw(self, *arguments, **named):
        show(self, *arguments, **named)
        made.append(self)

    monkeypatch.setattr(terminal, "Console", console)
    monkeypatch.setattr(terminal.Progress, "show_scores", show_and_draw)
    # The sweep would be over before the display was next drawn.
    monkeypatch.setattr(watcher.Watcher, "finish", lambda self: self.catch_up())
    rows = emjax.train(Toy, **SWEEP, workdir=tmp_path).rows
    progress = made[-1]
    progress._logged = -100
    with progress:
        progress.show("done")
    text = screen.getvalue()
    for rate in (0.1, 0.2):
        mean = np.mean([row["position"] for row in rows if row["rate"] == rate])
        assert re.search(rf"rate={rate}: +position {mean:.3f}", text)
    assert ("\x1b" in text) == is_terminal
    assert is_terminal or len(text.splitlines()) < 12


def test_results_are_dataframes_and_show_in_a_notebook(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Named(Toy):
        note: str = setting("", "")

    results = emjax.train(Named, seeds=2, eval_every=10, note=["<b>", "$x$"], workdir=tmp_path)
    frame, curves = results.to_dataframe(), results.to_dataframe("curves")
    assert frame["position"].tolist() == [row["position"] for row in results.rows]
    last = curves[curves["step"] == 20].set_index(["note", "seed"])["position"]
    assert last.to_dict() == frame.set_index(["note", "seed"])["position"].to_dict()
    assert len(curves) == len(read_csv(tmp_path / "curves.csv")) == 8
    assert {row["run"] for row in results.where(note="<b>", seed=1).curves} == {"setting1_seed1"}
    assert "<td>&lt;b&gt;</td>" in results._repr_html_()
    assert (emjax.Results.of(tmp_path).rows[0].items()) <= results.rows[0].items()

    stored = outputs(tmp_path)["setting1_seed0.jsonl"].splitlines()
    said = results.language(results.rows[2]).messages.tolist()
    assert said == [json.loads(line)["message"] for line in stored]
    with pytest.raises(emjax.Error, match="'results' or 'curves'"):
        results.to_dataframe("languages")
