"""A kill or a full disk at every file operation in turn."""

import json
import resource
import signal
import warnings

import numpy as np
import pytest

import roboreel
from roboreel._formats.lerobot.writing import packing
from tests.fixtures.killing import EPISODES, strike_everywhere
from tests.fixtures.lerobot import FRONT
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.recording import frame, record, writer_for


@pytest.mark.parametrize("how", ["kill", "full"])
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_saved_episodes_survive_and_recording_resumes(tmp_path, version, how):
    struck = list(strike_everywhere(tmp_path, version, how))
    assert len(struck) > 15
    for path, saved in struck:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", roboreel.RoboreelWarning)
            count = len(roboreel.open(path).episodes)
            assert saved <= count <= saved + 1
            rows = EPISODES[count - 1].stop
            assert_rows(everything(path), range(rows))
        with writer_for(path, version) as writer:
            record(writer, range(rows, rows + 2), "again")
        batch = everything(path)
        assert_rows(batch, range(rows + 2))
        assert (batch["index"].tolist(), batch["task"][-1]) == (list(range(rows + 2)), "again")
        assert json.loads((path / "meta/stats.json").read_text())["index"]["count"] == [rows + 2]
        assert not list(path.rglob("chunk-9*/*"))


def test_a_disk_that_fills_under_the_encoder(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (400, 64, 96, 3), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def record_noise():
        for image in noise:
            writer.add_frame(frame(0) | {FRONT: image})
        writer.save_episode()

    with writer_for(tmp_path) as writer:
        record(writer, range(3))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
        try:
            with pytest.raises(
                roboreel.WriteError, match=r"Episode 1 .* saved before are unharmed"
            ):
                record_noise()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        record(writer, range(3, 5))
    assert_rows(everything(tmp_path), range(5))


def test_a_file_system_that_cannot_swap_keeps_a_file_an_episode(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "exchange", lambda *_: False)
    for rows in EPISODES:
        with writer_for(tmp_path) as writer:
            record(writer, rows)
    assert len(list(tmp_path.glob("data/*/*"))) == 3
    assert_rows(everything(tmp_path), range(9))
