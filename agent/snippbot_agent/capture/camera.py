"""The program behind `camera_photo`."""

import cv2

from snippbot_agent.capture.apart import Capture, serve
from snippbot_agent.protocol.errors import CommandError


def take_photo(camera: int | str, width: int | None, height: int | None, skip_frames: int, format: str) -> Capture:
    source = cv2.VideoCapture(camera)
    try:
        if not source.isOpened():
            raise CommandError(
                f"Cannot open camera {camera}. Check that it is plugged in, that no other program has it, "
                "and that the agent's user may use it (on Linux, the group video)."
            )
        for setting, pixels in ((cv2.CAP_PROP_FRAME_WIDTH, width), (cv2.CAP_PROP_FRAME_HEIGHT, height)):
            if pixels:
                source.set(setting, pixels)
        for _ in range(skip_frames):
            source.grab()
        got_frame, frame = source.read()
    finally:
        source.release()
    if not got_frame:
        raise CommandError(f"Camera {camera} gave no picture. Try fewer skip_frames, or another width and height.")
    _, picture = cv2.imencode(f".{format}", frame)
    return Capture(f"image/{format}", picture.tobytes(), {"width": frame.shape[1], "height": frame.shape[0]})


if __name__ == "__main__":
    serve(take_photo)
