import multiprocessing

import pytest

from roboreel._media.video_clip import VideoClip
from tests.fixtures.lerobot import WRIST


@pytest.fixture
def decoded(monkeypatch):
    """The number of every frame that is decoded, as it shows it."""
    frames, decode = multiprocessing.get_context("fork").SimpleQueue(), VideoClip.decode

    def counting(clip, wanted, workspace):
        for frame, image in decode(clip, wanted, workspace):
            frames.put(frame + 1000 * (WRIST in clip.name))
            yield frame, image

    monkeypatch.setattr(VideoClip, "decode", counting)
    return lambda: sorted(iter(lambda: None if frames.empty() else frames.get(), None))
