"""The one source of the notebook's panel, the hub's studio and the agent's test panel, and the Python behind it."""

from functools import cache
from pathlib import Path

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def static_files() -> dict[str, str]:
    """Each file's text, by name. Serving from this table keeps a request's path away from the file system."""
    paths = sorted(Path(__file__).with_name("static").iterdir())
    return {path.name: path.read_text(encoding="utf-8") for path in paths if path.suffix in _MEDIA_TYPES}


def static_file(name: str) -> tuple[bytes, str] | None:
    """The content and content type of a page's file."""
    name = name or "index.html"
    text = static_files().get(name)
    return None if text is None else (text.encode(), f"{_MEDIA_TYPES[Path(name).suffix]}; charset=utf-8")
