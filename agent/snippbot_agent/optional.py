"""Libraries that the agent can do without, and the line that installs them."""

import sys
from importlib.util import find_spec


def missing_libraries(**packages: str) -> str:
    """What to do if any of these is not installed, or "". Nothing is imported.

    Each keyword is a module, and its value the package that holds it: `missing_libraries(PIL="pillow")`.
    """
    lacking = [package for module, package in packages.items() if not find_spec(module)]
    if not lacking:
        return ""
    return f"It needs {' and '.join(lacking)}. Install, then restart the agent: {install_line(*lacking)}"


def install_line(*packages: str) -> str:
    """The command that puts `packages` into the agent's own environment."""
    # An environment that uv made has no pip.
    installer = f"{own_python()} -m pip install" if find_spec("pip") else f"uv pip install --python {own_python()}"
    return " ".join([installer, *packages])


def own_python() -> str:
    """The agent's interpreter, as one word of a command line."""
    return f'"{sys.executable}"' if " " in sys.executable else sys.executable
