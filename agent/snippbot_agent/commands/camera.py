"""Cameras."""

import os
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from snippbot_agent.capabilities import turned_off
from snippbot_agent.capture.apart import capture_apart
from snippbot_agent.commands import CommandError, Contract, JobContext, handles
from snippbot_agent.commands.files import READ
from snippbot_agent.confinement import confine
from snippbot_agent.optional import missing_libraries
from snippbot_agent.support.threads import in_thread

_Side = Annotated[int, Meta(gt=0, le=16384, description="In pixels; the camera takes the nearest size that it has.")]


class CameraPhoto(
    Contract, name="camera_photo", capability="capture.camera_photo", returns="A picture, and its width and height."
):
    """Take a photo with a camera."""

    camera: Annotated[
        int | str, Meta(description="Its number from 0, a path such as /dev/video2, or a video file.")
    ] = 0
    width: _Side | None = None
    height: _Side | None = None
    skip_frames: Annotated[int, Meta(ge=0, le=1000, description="Frames to let pass while its exposure settles.")] = 5
    format: Annotated[Literal["jpeg", "png"], Meta(description="JPEG is small; PNG is exact.")] = "jpeg"

    def lane(self) -> str:
        return f"camera {str(self.camera).removeprefix('/dev/video')}"  # a camera serves one program at a time


@handles(CameraPhoto, missing=lambda: missing_libraries(cv2="opencv-python-headless"))
async def camera_photo(command: CameraPhoto, job: JobContext) -> Any:
    source = await in_thread(lambda: _source(str(command.camera).strip(), job))
    arguments = msgspec.structs.asdict(command) | {"camera": source}
    return await capture_apart(job, "snippbot_agent.capture.camera", arguments, {"OPENCV_LOG_LEVEL": "SILENT"})


def _source(camera: str, job: JobContext) -> int | str:
    """OpenCV would also take a URL, or a pipeline that writes files."""
    if number := re.fullmatch(r"[0-9]{1,2}", camera) or re.fullmatch(r"/dev/video([0-9]+)", os.path.realpath(camera)):
        return int(number[number.lastindex or 0])
    if forbidden := turned_off(READ, job.device.config):
        raise CommandError(f"{camera} is no camera, and a video file needs {READ}. {forbidden}")
    if not (path := confine(camera, job.device)).is_file():
        raise CommandError(f"There is no camera or video file {camera}. Give a number, such as 0, or a path.")
    return str(path)
