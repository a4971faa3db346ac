"""Every command of the docs is checked and traced. Those whose files are used later also train."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from emjax.api import sweep_command
from emjax.api.interpreting import interpret
from emjax.datasets.shapes import ShapesData
from emjax.sweep.keys import key_shape
from emjax.sweep.run_state import shape_of_run
from tests.support import write_photos

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "BUILD.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
# These install, or need a cluster. CI itself runs make, pip and apt-get.
NOT_RUN = ("make ", ". .venv/", "sudo apt-get ", "gcloud ", "srun ")


def blocks(page):
    """Each block's language and content, and the file that the text before it names."""
    pattern = r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```"
    return re.findall(pattern, (ROOT / page).read_text("utf-8"), re.DOTALL)


def cut(line):
    """A command with the smallest budget. Of a flag that is given twice, the last counts."""
    program, *words = shlex.split(line, comments=True)
    if "fashion" in line:
        words.append("--images_per_type=2")
    if re.search(r"(data_prep\.|ilm_)shapes", line):
        words += ["--train_examples=8", "--holdout_examples=4"]
    if re.search(r"onehot|experiments.(fashion|ilm_s|referential|reconstruction)|\.py\b", line):
        words += ["--steps=4", "--seeds=2"]  # own_loop.py takes no flags, and ignores these.
        if re.search("ilm_s|--generations|onehot.*compositional", line):
            words.append("--supervised_steps=2")
    return [*{"python": [], "emjax": ["-m", "emjax"]}[program], *words]


def cut_snippet(code):
    """Python code with the smallest budget, and with the name of the scenes that `cut` leaves."""
    examples = f"_{ShapesData.train_examples}_{ShapesData.holdout_examples}_"
    code = re.sub(r"seeds=\d\d+", "seeds=2", code.replace(examples, "_8_4_"))
    return re.sub(r"steps=\d+", "steps=4", code)


def plan(experiment, preset, settings, check, defaults, meanwhile=None):
    job = interpret(experiment, preset, settings, defaults).jobs[-1]
    state = shape_of_run(job.phases, data := job.inputs.shapes()).learner
    jax.eval_shape(job.phases[-1].learner.step, key_shape(), state, data)
    sys.exit(0)


def run_here(line):
    """Runs a command in this process, which has imported the libraries already."""
    first, *words = cut(line)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", words if first == "-m" else [first, *words])
        patch.setattr(sys, "unraisablehook", sys.unraisablehook)
        if "--workdir" not in line:
            patch.setattr(sweep_command, "train_checked", plan)
        run, name = (runpy.run_module, words[0]) if first == "-m" else (runpy.run_path, first)
        try:
            run(name, run_name="__main__")
        except SystemExit as stop:
            return stop.code
    return 0


@pytest.mark.manual
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_every_command_and_snippet_runs(page, tmp_path, opengl, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    write_photos(tmp_path / "photos", each=4)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    program, together = "", []
    for name, language, content in blocks(page):
        if name:
            (tmp_path / name).write_text(content)
        elif language == "python":
            program += cut_snippet(content)
        elif language == "sh":
            for line in content.replace("\\\n", "").splitlines():
                if line.startswith(NOT_RUN):
                    continue
                if "--coordinator" not in line and "data_prep" not in line:
                    assert run_here(line) == 0, line
                    continue
                together.append(subprocess.Popen([sys.executable, *cut(line.removesuffix("&"))]))
                if not line.endswith("&"):
                    assert not any([process.wait() for process in together]), line
    if program:
        (tmp_path / "snippets.py").write_text(program)
        monkeypatch.syspath_prepend(tmp_path)
        capsys.readouterr()
        runpy.run_path("snippets.py", run_name="__main__")
        assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8"))
    for name, anchor in links:
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES)
def test_no_cell_of_a_table_is_a_paragraph(page):
    rows = re.findall(r"^\|.*", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    cells = (re.sub(r"`[^`]*`", "code", cell) for row in rows for cell in row.split("|"))
    assert [cell for cell in cells if len(cell.split()) > 40] == []


def test_the_architecture_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    places = ROOT, ROOT / "emjax", ROOT / "emjax/sweep", ROOT / "emjax/learners"
    assert len(named) > 50
    assert {x for x in named if not any((place / x).exists() for place in places)} == {"languages/"}
