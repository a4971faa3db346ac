import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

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
    if re.search(r"onehot|experiments.(fashion|ilm_s|referential|reconstruction)|\.py\b", line):
        words += ["--steps=4", "--seeds=2"]  # own_loop.py takes no flags, and ignores these.
        if "generalization" in line:  # Each of its seven settings would be compiled apart.
            words += ["--cases=values=4,5", "--teaching_steps=2"]
        if re.search("ilm_s|--generations|onehot.*compositional", line):
            words.append("--supervised_steps=2")
    return [sys.executable, *{"python": [], "emjax": ["-m", "emjax"]}[program], *words]


@pytest.mark.manual
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_every_command_and_snippet_runs(page, tmp_path, opengl):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    write_photos(tmp_path / "photos", each=4)
    variables = {"TFDS_DATA_DIR": str(tmp_path / "data"), "MLFLOW_DISABLE_TELEMETRY": "true"}
    variables["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path / 'mlflow.db'}"
    options = {"cwd": tmp_path, "env": os.environ | variables}
    program, together = "", []
    for name, language, content in blocks(page):
        if name:
            (tmp_path / name).write_text(content)
        elif language == "python":
            program += re.sub(r"seeds=\d\d+", "seeds=2", re.sub(r"steps=\d+", "steps=4", content))
        elif language == "sh":
            for line in content.replace("\\\n", "").splitlines():
                if line.startswith(NOT_RUN):
                    continue
                together.append(subprocess.Popen(cut(line.removesuffix("&")), **options))
                if not line.endswith("&"):
                    assert not any([process.wait() for process in together]), line
    if program:
        assert subprocess.check_output([sys.executable, "-c", program], **options)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8"))
    for name, anchor in links:
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
