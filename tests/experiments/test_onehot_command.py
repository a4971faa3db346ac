"""The real command in real processes."""

import contextlib
import os
import resource
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import emjax
from emjax.support.settings import Values, specs_of
from tests.support import TINY, TOY_COMMAND, outputs, read_csv, running

COMMAND = [sys.executable, "-m", "experiments.onehot"]
SWEEP = TINY | {"seeds": 3, "learning_rate": "0.001,1e30", "steps": 600, "eval_every": 40}


def flags(workdir, **settings):
    given = SWEEP | {"checkpoint_every": 50, "workdir": workdir} | settings
    return [f"--{name}={value}" for name, value in given.items()]


def run(*arguments, command=COMMAND, **options):
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr
    return done


def train(workdir, **settings):
    """The same sweep in this process, which is quicker."""
    emjax.train(emjax.OneHot, **SWEEP | {"checkpoint_every": 50} | settings, workdir=workdir)


@pytest.fixture
def start():
    """Starts the command, and returns its process once `pattern` matches in its folder."""
    with contextlib.ExitStack() as stack:
        yield lambda workdir, pattern, **settings: stack.enter_context(
            running([*COMMAND, *flags(workdir, **settings)], workdir, pattern)
        )


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    done = run(*flags(workdir, checkpoint_every=1000))
    assert done.returncode == 0, done.stderr
    return workdir, done


@pytest.mark.slow
def test_the_command_shows_progress_then_a_table_and_writes_its_results(unbroken):
    workdir, done = unbroken
    assert " left" in done.stderr
    assert all(title in done.stdout for title in ("TrainAcc", "GenAcc", "TopSim", "95%"))
    assert "| 1e+30         | 3    | 3 " in done.stdout
    assert done.stdout.endswith(f"Report: {workdir / 'report.html'}\n")
    assert (workdir / "report/setting0_seed0_symbol_maps.pdf").exists()
    rows = read_csv(workdir / "results.csv")
    results = {"seed", "status", "train_acc", "gen_acc", "topsim", "posdis", "bosdis"}
    assert set(rows[0]) >= {"run", *Values.of(emjax.OneHot()).stored_specs, *results}
    assert [row["status"] for row in rows] == ["ok"] * 3 + ["diverged"] * 3
    assert (rows[0]["arch"], rows[0]["heads"]) == ("lstm", "")
    with pytest.raises(emjax.Error, match="diverged"):
        emjax.load(workdir, seed=0, learning_rate=1e30)
    assert any(Path(os.environ["XDG_CACHE_HOME"]).glob("emjax/compiled/*"))


@pytest.mark.slow
def test_one_run_alone_is_the_same_to_the_last_digit(unbroken, tmp_path):
    train(tmp_path, first_seed=1, seeds=1, learning_rate=0.001)
    among_others = [r for r in read_csv(unbroken[0] / "curves.csv") if r["run"] == "setting0_seed1"]
    assert read_csv(tmp_path / "curves.csv") == among_others


@pytest.mark.slow
def test_kill_9_changes_nothing(unbroken, tmp_path, start):
    for moment in (
        "sweep.json",
        "groups/0/checkpoints/phase0_step[1-2]??.*tmp*",  # in the middle of a save
        "groups/0/checkpoints/phase0_step[4-5]??",  # as an old checkpoint is deleted
        "groups/0/checkpoints/phase0_step600",  # before the results
    ):
        process = start(tmp_path, moment)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    train(tmp_path)
    assert outputs(tmp_path) == outputs(unbroken[0])
    assert len(list(tmp_path.glob("groups/0/checkpoints/*"))) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_saves_and_exits(tmp_path, start, number):
    process = start(tmp_path, "groups/0/curves.jsonl", steps=10**7, checkpoint_every=10**7)
    while "step" not in (line := process.stderr.readline()):
        assert line
    process.send_signal(number)
    _, said = process.communicate(timeout=300)
    assert process.returncode == 128 + number
    assert "The same command resumes" in said
    assert "Traceback" not in said
    with pytest.warns(UserWarning, match="unfinished"):
        speaker, _ = emjax.load(tmp_path, seed=0, learning_rate=0.001)
    assert speaker([[0, 0]]).shape == (1, 2)


@pytest.mark.slow
def test_a_second_process_is_refused(tmp_path):
    command = [*TOY_COMMAND, f"--workdir={tmp_path}", "--seeds=1", f"--steps={10**9}"]
    with running(command, tmp_path, "sweep.json") as first:
        second = run(command=command)
        assert second.returncode == 2
        assert "in use by another process" in second.stderr
        assert first.poll() is None


@pytest.mark.slow
def test_a_checkpoint_that_does_not_fit_keeps_the_last_good_one(unbroken, tmp_path):
    train(tmp_path, steps=550, checkpoint_every=1000)
    limit = (resource.RLIMIT_FSIZE, (16_000, 16_000))
    code = f"import resource, emjax.__main__ as m; resource.setrlimit(*{limit}); m.main()"
    full = run(*flags(tmp_path), command=[sys.executable, "-c", code, "onehot"])
    assert full.returncode == 2
    assert "Could not write" in full.stderr
    # Writes that were under way may leave a temporary folder, until the next command.
    saved = tmp_path / "groups/0/checkpoints"
    assert [path.name for path in saved.glob("*[0-9]")] == ["phase0_step550"]
    train(tmp_path)
    assert sorted(path.name for path in saved.iterdir()) == ["phase0_step550", "phase0_step600"]
    assert outputs(tmp_path) == outputs(unbroken[0])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--arch=cnn", "--arch=cnn is unknown"),
        ("--seed=3", "Did you mean --seeds?"),
        ("--seeds", "--seeds"),
        ("--seeds=1,2", "--seeds=1,2"),
        ("--dry_run=maybe", "--dry_run"),
        ("lstm", "'lstm' is not a flag"),
        ("--flagfile=missing.txt", "missing.txt"),
    ],
)
def test_a_bad_flag_gets_one_line(argument, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["onehot", argument])
    with pytest.raises(SystemExit) as ended:
        runpy.run_module("experiments.onehot", run_name="__main__")
    said = capsys.readouterr().err
    assert ended.value.code == 2
    assert message in said
    assert len(said.splitlines()) == 1


@pytest.mark.slow
def test_a_flagfile_from_windows_and_a_preset_are_overridden_by_flags(tmp_path):
    text = "# a sweep\r\n--preset=paper\r\n\r\n--arch=lstm \r\n--seeds=7\r\n"
    (flagfile := tmp_path / "sweep.txt").write_text(text, encoding="utf-8-sig")
    done = run(
        f"--flagfile={flagfile}", "--attention=none", "--seeds", "2", "--width=8", "--dry_run"
    )
    assert "6 runs: 3 settings x 2 seeds, in 1 group with 1 compilation" in done.stdout
    assert "MiB" in done.stdout
    assert "Work directory: runs/onehot_arch-lstm_attention-none" in done.stderr


def test_emjax_lists_its_commands_and_finds_them_behind_a_users_package(tmp_path):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "__init__.py").touch()
    command = [sys.executable, "-m", "emjax"]
    assert "onehot" in run("--help", command=command).stdout
    assert run("twohot", command=command).returncode == 2
    shown = run("onehot", "--help", command=command, cwd=tmp_path).stdout
    flags = [line.split()[0].partition("=")[0] for line in shown.splitlines() if line[:4] == "  --"]
    assert all(flags.count(f"--{name}") == 1 for name in specs_of(emjax.OneHot))
    sections = {part.split(":\n")[0]: part for part in shown.split("\n\n")}
    for title, name in (("The game", "values"), ("The messages", "link"), ("The sweep", "seeds")):
        assert f"\n  --{name}=" in sections[title]
