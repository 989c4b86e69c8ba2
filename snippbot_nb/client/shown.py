"""Rich output in notebooks, loaded only when something is displayed."""

from typing import Any


class Shown:
    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from snippbot_nb.client.reprs import mime_bundle

        return mime_bundle(self)
