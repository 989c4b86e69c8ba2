"""Every example notebook runs from top to bottom, on whichever ipykernel is first on the path."""

import shutil
from pathlib import Path

import ipykernel
import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
every_notebook = pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.ipynb")))


def run(name, tmp_path, prelude=""):
    """As Run All would, in a copy of the folder. Returns all that was shown, as text."""
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    notebook = nbformat.read(folder / name, as_version=4)
    check = f"import ipykernel\nassert ipykernel.__version__ == {ipykernel.__version__!r}\n{prelude}"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=200, startup_timeout=120, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs)


@every_notebook
def test_committed_without_outputs(name):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert "widgets" not in notebook.metadata
    assert not [cell.source for cell in notebook.cells if cell.get("outputs") or cell.get("execution_count")]


@every_notebook
def test_says_how_to_reach_real_devices(name):
    assert "snb.connect()" in (FOLDER / name).read_text(encoding="utf-8")


@every_notebook
def test_runs(name, tmp_path):
    shown = run(name, tmp_path)
    assert shown.strip()
    assert "Warning:" not in shown


def test_tour_runs_with_nest_asyncio_applied(tmp_path):
    shown = run("tour.ipynb", tmp_path, "import nest_asyncio\nnest_asyncio.apply()")
    assert "hostname: " in shown
    assert "all succeeded" in shown
