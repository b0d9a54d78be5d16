"""The notebooks are committed clean, and `make test-notebooks` runs them."""

import json
import os
import re
from pathlib import Path

import pytest

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_notebooks_hold_no_outputs_and_say_what_is_synthetic(path):
    cells = json.loads(path.read_bytes())["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    assert "synthetic" in "".join(cells[0]["source"])
    for link in re.findall(r"\]\((?!https:)([\w./]+)\)", path.read_text(encoding="utf-8")):
        assert (path.parent / link).exists()


@pytest.mark.skipif(
    "GALSCALE_TEST_NOTEBOOKS" not in os.environ,
    reason="needs the notebooks extra, and a minute: run `make test-notebooks`",
)
@each_notebook
def test_notebooks_run_without_warnings_and_draw_their_figures(path, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    nbformat.write(notebook, tmp_path / path.name)
    for cell in notebook.cells:
        outputs = cell.get("outputs", [])
        figures = sum("image/png" in output.get("data", {}) for output in outputs)
        assert figures == cell.source.count("plt.show()")
        errors = "".join(output.text for output in outputs if output.get("name") == "stderr")
        assert not re.search("Warning|Error|Traceback", errors)
