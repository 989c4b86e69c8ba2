import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ("snippbot_agent.protocol", "snippbot_agent.support", "snippbot_agent.__version__")
MAY_IMPORT = {
    "agent/snippbot_agent/protocol": ("snippbot_agent.protocol",),
    "agent/snippbot_agent/support": SHARED,
    "agent/snippbot_agent": ("snippbot_agent",),
    "snippbot_nb/hub": (*SHARED, "snippbot_nb.hub", "snippbot_nb.home"),
    "snippbot_nb/client": (*SHARED, "snippbot_nb.client", "snippbot_nb.home"),
    "snippbot_nb/magics": (
        *SHARED,
        "snippbot_nb.client",
        "snippbot_nb.home",
        "snippbot_nb.widgets",
        "snippbot_nb.magics",
    ),
    "snippbot_nb/widgets": (*SHARED, "snippbot_nb.client", "snippbot_nb.widgets"),
}


def imports_of(file):
    """What it imports, but for the widgets that the client's `panel()` and the like load when called."""
    tree = ast.parse(file.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            if not (prefix.startswith("snippbot_nb.widgets") and "client" in file.parts and node not in tree.body):
                yield from (prefix + alias.name for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    ours = [
        (file.name, name)
        for file in files
        for name in imports_of(file)
        if name.startswith(("snippbot_agent.", "snippbot_nb."))
    ]
    assert [(file, name) for file, name in ours if not name.startswith(MAY_IMPORT[folder])] == []


def test_the_protocol_does_no_io():
    names = {
        name.partition(".")[0]
        for file in (ROOT / "agent/snippbot_agent/protocol").glob("*.py")
        for name in imports_of(file)
    }
    assert not names & {"asyncio", "socket", "ssl", "sqlite3", "subprocess", "threading", "websockets", "aiohttp"}


def test_the_main_distribution_has_the_agents_dependencies():
    main, agent = (tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in (".", "agent"))
    assert set(agent["dependencies"]) <= set(main["dependencies"])


def test_the_client_loads_no_heavy_library_until_it_is_needed():
    code = "import sys, snippbot_nb; snippbot_nb.connect; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pandas", "numpy", "pyarrow", "PIL", "IPython", "aiohttp", "anywidget", "nest_asyncio"}
