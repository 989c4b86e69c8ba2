"""Pictures and pages from a device."""

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from snippbot_agent.protocol.capture import PageContent
from snippbot_agent.protocol.errors import ProtocolError
from snippbot_nb.client.result import Result
from snippbot_nb.client.tables import data_as

if TYPE_CHECKING:
    from PIL.Image import Image


def picture_of(result: Result) -> "Image":
    from PIL import Image

    try:
        # Only these two: some of Pillow's other readers run programs.
        image = Image.open(io.BytesIO(result.attachments[0].content), formats=["PNG", "JPEG"])
        image.load()
    except (IndexError, OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ProtocolError(f"{result.device} sent no picture that can be read: {error}.") from None
    return image


@dataclass(repr=False)
class Page:
    """A web page after the last step. A notebook shows its picture."""

    url: str
    status: int | None
    title: str
    text: str
    image: "Image"

    @classmethod
    def of(cls, result: Result) -> "Page":
        content = data_as(result, PageContent)
        return cls(content.url, content.status, content.title, content.text, picture_of(result))

    def __repr__(self) -> str:
        return f"<Page {self.title!r} at {self.url!r}, status {self.status}>"

    def _repr_png_(self) -> Any:
        return self.image._repr_png_()
