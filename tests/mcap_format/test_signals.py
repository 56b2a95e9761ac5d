"""Fast signals, audio and point clouds: in samples, statistics and converted datasets."""

import base64

import numpy as np
import pytest

import roboreel
from tests.fixtures import long_recording as long
from tests.fixtures.long_recording import JOINTS, MARKS, arm, at, said, seconds_of
from tests.fixtures.mcap import as_json, write_mcap
from tests.fixtures.reading import command, everything

FEATURES = {
    "force": {"topic": "/wrench", "field": "wrench.force", "last": 20},
    "cloud": {"topic": "/points", "points": 8},
}


@pytest.fixture
def file(tmp_path):
    """Cloud k has 6 + 10k points (k, n, 0) and one that is NaN."""
    clouds = [
        long.cloud(at(k / 10), [[k, n, 0] for n in range(6 + 10 * k)] + [[np.nan, 0, 0]])
        for k in range(10)
    ]
    marks = said("/episode", {0: "start", 0.4: "success", 0.5: "start", 0.99: "failure"})
    return write_mcap(tmp_path / "day.mcap", arm(0, 1) + long.wrench(0, 1) + clouds + marks)


@pytest.fixture
def source(file):
    return roboreel.open(file, mcap=JOINTS | {"features": FEATURES, "episodes": MARKS})


def test_the_last_samples_come_oldest_first_and_reach_back_over_the_start(source):
    assert source.features["force"].shape == (20, 3)
    for episode in source.episodes:
        times = seconds_of(episode)[:, None] + np.arange(-19, 1) / 1000
        assert np.allclose(episode["force"][..., 0], times.clip(0))
        np.testing.assert_array_equal(episode["force_is_pad"], times < 0)


def test_a_mask_comes_with_its_key_and_joins_a_window(source):
    batch = everything(source, keys=["force"], windows={"force": [-1, 0]})
    assert batch["force"].shape == (9, 2, 20, 3)
    assert batch["force_is_pad"].sum(axis=2)[[0, 1, 2, 4]].tolist() == [
        [20, 19],
        [19, 0],
        [0, 0],
        [20, 0],
    ]
    assert everything(source, keys=["force"])["force_is_pad"].shape == (9, 20)


def test_points_are_drawn_by_the_seed_the_epoch_and_the_sample(source):
    dataset = roboreel.Dataset(source)
    batch = dataset.batch(range(9))
    assert batch["cloud"][:, 0, 0].tolist() == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    assert [len(set(cloud[:, 1])) for cloud in batch["cloud"]] == [6] + [8] * 8
    assert batch["cloud_is_pad"].sum(axis=1).tolist() == [2] + [0] * 8
    np.testing.assert_array_equal(dataset[7]["cloud"], batch["cloud"][7])
    for other in (dataset.batch([7], epoch=1), roboreel.Dataset(source, seed=1).batch([7])):
        assert (other["cloud"][0] != batch["cloud"][7]).any()
    window = roboreel.Dataset(source, windows={"cloud": [-1, 0]})[4]
    assert window["cloud"][:, 0, 0].tolist() == [5, 5]
    assert window["cloud_is_pad"].sum(axis=1).tolist() == [8, 0]


def test_views_keep_each_step_with_its_cloud(source):
    view = source.filter(lambda episode: episode.metadata["stop"] == "failure")
    view = view.trim(lambda _: slice(1, None)).resample(5).rename({"cloud": "seen"})
    dataset = roboreel.Dataset(view.select(["seen"]))
    first, second = (dataset.batch([0, 1], epoch) for epoch in (0, 1))
    assert first["seen"][:, 0, 0].tolist() == [6, 8]
    assert first["seen_is_pad"].shape == (2, 8)
    assert (first["seen"] != second["seen"]).any()


def test_a_signal_of_one_row(file):
    mapping = JOINTS | {"features": {"force": FEATURES["force"] | {"last": 1}}}
    source = roboreel.open(file, mcap=mapping)
    assert everything(source, windows={"force": [-1]})["force_is_pad"][:2].tolist() == [
        [[1]],
        [[0]],
    ]
    assert roboreel.statistics(source)["force"]["mean"] == pytest.approx([0.45, 0.9, 1])


def test_statistics_are_by_channel_without_padding(source):
    batch = everything(source)
    real = batch["force"][~batch["force_is_pad"]].astype(float)
    for data in (
        source,
        roboreel.Dataset(source),
        roboreel.Dataset(source, windows={"force": [0]}),
    ):
        found = roboreel.statistics(data)
        assert found["force"]["count"] == len(real)
        assert np.allclose(found["force"]["mean"], real.mean(axis=0))
        assert (found["cloud"]["count"], found["cloud"]["max"][0]) == (70, 9)


def test_a_signal_that_is_computed_anew_keeps_its_mask(source):
    view = source.with_feature("force", lambda episode: episode["force"] - 1)
    batch = everything(view, keys=["force"], windows={"force": [-1, 0]})
    assert batch["force_is_pad"][1].sum(axis=1).tolist() == [19, 0]
    before, after = (roboreel.statistics(each)["force"] for each in (source, view))
    assert after["count"] == before["count"]
    assert after["mean"] == pytest.approx(before["mean"] - 1, abs=1e-6)


def test_convert_and_check_keep_them(tmp_path, file, source):
    mapping = tmp_path / "mapping.yaml"
    mapping.write_text(str(JOINTS | {"features": FEATURES, "episodes": MARKS}))
    for arguments in (
        ("convert", file, tmp_path / "out", "-c", mapping),
        ("check", file, "-c", mapping, "--html", tmp_path / "report.html"),
        ("check", tmp_path / "out"),
        ("stats", tmp_path / "out"),
    ):
        result = command(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    assert "force[2]" in result.stdout
    assert "_is_pad" not in result.stdout
    converted = roboreel.open(tmp_path / "out")
    for key in ("force", "force_is_pad", "cloud", "cloud_is_pad"):
        np.testing.assert_array_equal(converted.episodes[0][key], source.episodes[0][key])
    np.testing.assert_equal(
        roboreel.statistics(converted)["force"], roboreel.statistics(source)["force"]
    )


@pytest.mark.parametrize("delay", [0, 0.05])
def test_audio_is_never_from_the_future(tmp_path, delay):
    """At 1 kHz in blocks of 50. Sample n is n on the left and -n on the right."""

    def block(first):
        samples = np.arange(first, first + 50)[:, None] * [1, -1]
        fields = {
            "timestamp": dict(zip(("sec", "nsec"), divmod(at(first / 1000), 10**9), strict=True)),
            "data": base64.b64encode(samples.astype("<i2").tobytes()).decode(),
        } | {"format": "pcm-s16", "sample_rate": 1000, "number_of_channels": 2}
        entry = as_json("/audio", at(first / 1000 + delay), fields)
        return entry._replace(kind=entry.kind._replace(name="foxglove.RawAudio"))

    file = write_mcap(tmp_path / "0.mcap", arm(0, 1) + [block(n) for n in range(0, 1000, 50)])
    mapping = JOINTS | {"features": {"sound": {"topic": "/audio", "last": 80}}}
    (episode,) = roboreel.open(file, mcap=mapping).episodes
    numbers = np.rint(1000 * seconds_of(episode))[:, None] - (delay > 0) + np.arange(-79, 1)
    np.testing.assert_array_equal(episode["sound"] * 2**15, numbers.clip(0)[..., None] * [1, -1])
    np.testing.assert_array_equal(episode["sound_is_pad"], numbers < 0)


def test_audio_that_states_no_format_takes_it_from_the_mapping(tmp_path):
    data = base64.b64encode(np.array([0, 128, 192], "u1").tobytes()).decode()
    entries = [as_json("/audio", at(t), {"data": data}) for t in long.ticks(0, 1, 10)]
    file = write_mcap(
        tmp_path / "0.mcap", [e._replace(kind=e.kind._replace(name="AudioData")) for e in entries]
    )
    sound = {"topic": "/audio", "last": 3}
    with pytest.raises(roboreel.DataError, match="sample_format"):
        roboreel.open(file, mcap={"features": {"sound": sound}})
    sound |= {"sample_format": "u8", "channels": 1}
    (episode,) = roboreel.open(file, mcap={"features": {"sound": sound}}).episodes
    assert episode["sound"][4].tolist() == [[-1], [0], [0.5]]


def typed(kind, topic, time, fields):
    entry = as_json(topic, at(time), fields)
    return entry._replace(kind=entry.kind._replace(name=kind))


def audio_info(topic, channels, time=0, sample_format="S16LE"):
    fields = {"channels": channels, "sample_rate": 40, "sample_format": sample_format}
    return typed("AudioInfo", topic, time, fields | {"coding_format": "wave"})


def heard(folder, topic, infos, start=b"", **fields):
    fields["data"] = base64.b64encode(start + np.arange(4, dtype="<i2").tobytes()).decode()
    entries = [typed("AudioData", topic, t, fields) for t in long.ticks(0, 1, 10)]
    mapping = {"features": {"sound": {"topic": topic, "last": 2}}}
    source = roboreel.open(write_mcap(folder / "0.mcap", infos + entries), mcap=mapping)
    return (source.episodes[0]["sound"][4] * 2**15).tolist()


@pytest.mark.parametrize(
    ("topic", "own", "other"),
    [
        ("/audio_raw", "/audio_info_raw", "/audio_info"),
        ("/audio", "/audio_info", "/audio_info_raw"),
        ("/right_audio_stamped", "/right_audio_info", "/left_audio_info"),
    ],
)
def test_each_microphone_has_its_own_info(tmp_path, topic, own, other):
    assert heard(tmp_path, topic, [audio_info(other, 1), audio_info(own, 2)]) == [[0, 1], [2, 3]]


def test_a_message_that_states_its_format_needs_no_info(tmp_path):
    stated = {"format": "pcm-s16", "number_of_channels": 2}
    assert heard(tmp_path, "/audio", [audio_info("/audio_info", 1)], **stated) == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("infos", "start", "message"),
    [
        ([audio_info("/a_info", 1), audio_info("/b_info", 2)], b"", "/a_info and /b_info"),
        ([audio_info("/info", 1), audio_info("/info", 2, 0.5)], b"", "several formats"),
        ([audio_info("/info", 1, sample_format="S24LE")], b"", "s24le"),
        ([audio_info("/info", 1)], b"RIFF\0\0\0\0WAVE", "WAV"),
    ],
)
def test_the_format_of_audio_is_never_guessed(tmp_path, infos, start, message):
    with pytest.raises(roboreel.DataError, match=message):
        heard(tmp_path, "/audio", infos, start)
