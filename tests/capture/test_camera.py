import cv2
import numpy as np
import pytest

import snippbot_nb as snb


def write_video(path):
    """Frame n is red 20 n, green 100 and blue 200."""
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for number in range(10):
        video.write(np.full((48, 64, 3), (200, 100, 20 * number), np.uint8))
    video.release()


def test_a_photo_is_taken_once_the_camera_has_settled(fleet, desk, home):
    write_video(home / "clip é.avi")
    photo = desk.camera_photo("~/clip é.avi")
    assert photo.size == (64, 48) and photo.getpixel((9, 9)) == pytest.approx((100, 100, 200), abs=6)
    assert not any("cv2" in part.path for part in fleet.agents["desk"].process.memory_maps())
    assert not any(fleet.agents["desk"].paths.folder.rglob("scratch/*"))


def test_what_gives_no_picture_says_so(desk, home):
    write_video(home / "short.avi")
    (home / "notes.avi").write_text("no video")
    with pytest.raises(snb.CommandFailed, match="gave no picture"):
        desk.camera_photo("short.avi", skip_frames=10)
    with pytest.raises(snb.CommandFailed, match="Cannot open camera"):
        desk.camera_photo("notes.avi")


def test_a_camera_is_no_way_round_the_limits_on_files(desk, kiosk, tmp_path):
    write_video(tmp_path / "outside.avi")
    with pytest.raises(snb.CommandFailed, match="outside the folders"):
        desk.camera_photo(str(tmp_path / "outside.avi"))
    with pytest.raises(snb.CommandFailed, match="no camera or video file"):
        desk.camera_photo("videotestsrc ! appsink")
    with pytest.raises(snb.CommandFailed, match=r"needs filesystem\.read"):
        kiosk.camera_photo("~/clip.avi")
