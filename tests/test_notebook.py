"""The example notebook runs in a real kernel, which has no widgets."""

import base64
import html
import importlib.util
from pathlib import Path

import pytest

from tests.test_docs import cut_snippet

NOTEBOOK = Path(__file__).parent.parent / "examples/first_figure.ipynb"


@pytest.mark.manual
def test_the_notebook_shows_progress_a_table_a_figure_a_dictionary_and_the_report(tmp_path):
    import nbclient
    import nbformat

    updates = []

    class Watching(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            updates.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *arguments)

    assert importlib.util.find_spec("ipywidgets") is None
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in cells:
        cell.source = cut_snippet(cell.source)
    Watching(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    assert any(update.startswith("<progress") for update in updates)
    printed = "".join(x.get("text", "") for cell in cells for x in cell.outputs)
    assert "Finished" in printed
    assert "Warning" not in printed
    summary, figure, dictionary, report = (cell.outputs[-1].data for cell in cells[1:])
    assert "<th>GenAcc</th>" in summary["text/html"]
    assert base64.b64decode(figure["image/png"]).startswith(b"\x89PNG")
    assert "<th>Stands for</th>" in dictionary["text/html"]
    (page,) = tmp_path.rglob("report.html")
    assert f'<iframe sandbox srcdoc="{html.escape(page.read_text())}"' in report["text/html"]
