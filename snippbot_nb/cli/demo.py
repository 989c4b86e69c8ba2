"""`snippbot-nb demo`: JupyterLab on copies of the example notebooks."""

import importlib.util
import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from snippbot_agent.protocol.errors import SnippbotError

_TOUR = "tour.ipynb"


@click.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="snippbot-nb-demo",
    show_default=True,
    help="Where the copies go. Those already there are left as they are.",
)
@click.argument("lab_options", nargs=-1, type=click.UNPROCESSED)
def demo(folder: Path, lab_options: tuple[str, ...]) -> None:
    """Open the tour in JupyterLab. Other options, such as --no-browser or --port, go to JupyterLab."""
    if not importlib.util.find_spec("jupyterlab"):
        raise SnippbotError(
            f"The demo needs JupyterLab. Install it with: {sys.executable} -m pip install jupyterlab matplotlib"
        )
    folder = folder.expanduser().resolve()
    kept = copy_notebooks(folder)
    click.echo(f"The notebooks are in {folder}.")
    if kept:
        click.echo(f"Kept your own {', '.join(kept)}. Delete one to get a fresh copy.")
    _prefer("JUPYTER_PATH", _install_kernel(folder))
    _prefer("PATH", sysconfig.get_path("scripts"))  # for `snippbot-device` in JupyterLab's terminal
    # A container's only user is often root, which JupyterLab otherwise refuses.
    ours = ["--allow-root", f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
    sys.argv[1:] = [*ours, *lab_options]
    importlib.import_module("jupyterlab.labapp").main()


def copy_notebooks(folder: Path) -> list[str]:
    """Returns the names of the copies that were there already, and differ."""
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout has them beside it.
    originals = package / "notebooks" if (package / "notebooks" / _TOUR).exists() else package.parent / "notebooks"
    folder.mkdir(parents=True, exist_ok=True)
    kept = []
    for original in sorted(path for path in originals.iterdir() if path.is_file() and path.name[0] != "."):
        copy = folder / original.name
        if not copy.exists():
            shutil.copyfile(original, copy)
        elif copy.read_bytes() != original.read_bytes():
            kept.append(copy.name)
    return kept


def _install_kernel(folder: Path) -> str:
    """The user's own `python3` kernel may belong to an environment that lacks snippbot-nb."""
    data = folder / ".jupyter"
    spec = data / "kernels" / "python3" / "kernel.json"
    spec.parent.mkdir(parents=True, exist_ok=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Python 3 (snippbot-nb)", "language": "python"}))
    return str(data)


def _prefer(variable: str, entry: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [entry, os.environ.get(variable)]))
