import itertools
import os
import pickle
import subprocess
import sys
import traceback
import uuid

import numpy as np
import pytest

import roboreel
from roboreel import DataError
from roboreel._storage import remote, retries
from tests.fixtures import servers
from tests.fixtures.lerobot import FRONT, WRIST, build, set_info, video_file
from tests.fixtures.mcap import AIRBOT, TELEOP, airbot_folder, teleop, write_mcap
from tests.fixtures.reading import assert_rows, everything, snapshot
from tests.fixtures.video import shown, write_video

pytest.importorskip("moto")


@pytest.fixture(scope="module")
def port():
    with servers.s3_server() as port:
        yield port


@pytest.fixture
def proxy(port, monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0)
    with servers.serving(servers.forwarding(port)) as proxy:
        yield proxy


@pytest.fixture
def on_s3(port, proxy):
    bucket = uuid.uuid4().hex

    def on_s3(folder, **options):
        return roboreel.open(
            servers.upload(port, folder, bucket),
            storage_options=servers.s3_options(proxy.url),
            **options,
        )

    return on_s3


@pytest.mark.parametrize("kind", ["v2.1", "v3.0", "attachments", "messages"])
def test_both_formats_read_as_they_do_locally(tmp_path, on_s3, kind):
    mapping = {"attachments": AIRBOT, "messages": TELEOP}.get(kind)
    if mapping is None:
        build(tmp_path, version=kind)
    else:
        (
            airbot_folder(tmp_path, 6)
            if kind == "attachments"
            else write_mcap(tmp_path / "0.mcap", teleop(9))
        )
    source = pickle.loads(pickle.dumps(on_s3(tmp_path, mcap=mapping)))
    np.testing.assert_equal(
        everything(source, cache=True), everything(roboreel.open(tmp_path, mcap=mapping))
    )


def test_only_what_is_needed_is_fetched_and_only_once(tmp_path, on_s3, proxy, cache_dir):
    build(tmp_path, [200], cameras=[FRONT, WRIST])
    noise = np.random.default_rng(0).integers(0, 256, (200, 192, 192, 3), np.uint8)
    size = write_video(video_file(tmp_path), noise, 10).stat().st_size
    set_info(tmp_path, {FRONT: {"dtype": "video", "shape": [192, 192, 3]}})

    def fetched():
        return sum(count for path, count in proxy.sent if path.endswith(".mp4"))

    dataset = roboreel.Dataset(on_s3(tmp_path), keys=[FRONT])
    dataset[100]
    assert 0 < fetched() < size / 3
    list(roboreel.Loader(dataset))
    remote._blocks._reset()
    everything(on_s3(tmp_path), keys=[FRONT])
    assert fetched() == size
    assert not any(servers.SECRET.encode() in content for content in snapshot(cache_dir).values())


def test_faults_are_retried_within_bounds(tmp_path, on_s3, proxy):
    proxy.faults = itertools.cycle(["short", "short", None])
    assert_rows(everything(on_s3(build(tmp_path, [5]))), range(5))
    proxy.faults = itertools.chain(["error"], itertools.repeat("short"))
    with pytest.raises(
        DataError, match=r"info.json could not be read in 5 attempts \(.+\)\. Check"
    ):
        on_s3(build(tmp_path, [6]))


def test_a_replaced_object_is_never_mixed_with_the_old(tmp_path, on_s3):
    source = on_s3(build(tmp_path, [6]))
    file = source.reader.folder.file(str(video_file(tmp_path).relative_to(tmp_path)))
    write_video(video_file(tmp_path), range(50, 56), 10)
    assert shown(everything(on_s3(tmp_path), cache=True)[FRONT]) == list(range(50, 56))
    with pytest.raises(DataError, match="changed while it was read"):
        file.read(0, 10)


def test_a_web_server_without_listings_and_a_signed_url(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0)
    build(tmp_path / "set"), write_mcap(tmp_path / "a.mcap", teleop(5))
    with servers.serving(servers.files_of(tmp_path)) as server:
        assert_rows(everything(roboreel.open(f"{server.url}/set")), range(12))
        signed = f"{server.url}/a.mcap?signature={servers.SECRET}"
        server.faults = itertools.repeat("error")
        with pytest.raises(DataError, match="HTTP 500") as caught:
            roboreel.open(signed, mcap=TELEOP)
        assert servers.SECRET not in "".join(traceback.format_exception(caught.value))
        server.faults = iter(())
        assert roboreel.open(signed, mcap=TELEOP).num_frames == 5


ON_THE_HUB = """
import roboreel
from roboreel._integrations.lerobot.hub import find_dataset
found = find_dataset("team/robot"), find_dataset("team/robot", revision="v2.1")
for path in ("hf://datasets/team/robot", *found):
    print(roboreel.Dataset(roboreel.open(path))[11]["observation.state"][0])
"""


def test_the_hub_in_place_and_downloaded_once(tmp_path):
    with servers.serving(servers.hub_of(build(tmp_path / "set", version="v2.1"))) as hub:
        settings = servers.hub_settings(hub, tmp_path / "home")
        result = subprocess.run(
            [sys.executable, "-c", ON_THE_HUB],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            check=False,
        )
    assert result.stdout.split() == ["11.0"] * 3, result.stderr[-2000:]
    assert (
        sum(path.endswith("episode_000002.mp4") and "resolve" in path for path, _ in hub.sent) == 2
    )


IN_A_MODEL = """
import roboreel
print(len(roboreel.open("hf://team/robot/takes", mcap={mapping}).lengths))
roboreel.open("hf://buckets/team/robot")
"""


def test_the_hub_lists_a_model_repository_and_refuses_a_bucket(tmp_path):
    (takes := tmp_path / "set/takes").mkdir(parents=True)
    for length in (5, 6):
        write_mcap(takes / f"{length}.mcap", teleop(length))
    with servers.serving(servers.hub_of(takes.parent)) as hub:
        run = [sys.executable, "-c", IN_A_MODEL.format(mapping=TELEOP)]
        settings = os.environ | servers.hub_settings(hub, tmp_path / "home")
        result = subprocess.run(run, env=settings, capture_output=True, text=True, check=False)
    assert result.stdout.split() == ["2"], result.stderr[-2000:]
    assert "is a bucket" in result.stderr.splitlines()[-1]


def test_google_storage(tmp_path):
    build(tmp_path / "set")
    with servers.serving(servers.google_storage_of(tmp_path)) as server:
        options = {"token": "anon", "endpoint_url": server.url}
        source = roboreel.open("gs://b/set", storage_options=options)
        assert_rows(everything(source), range(12))

        build(tmp_path / "other")
        source = roboreel.open("gs://b/other", storage_options=options)
        build(tmp_path / "other", [3, 4, 5])
        with pytest.raises(DataError, match="changed while it was read"):
            source.episodes[0]["action"]


def test_a_read_may_be_the_first_request_of_a_process(tmp_path, port, proxy):
    """As in a worker, which has the listing but no connection. The options hold for it too."""
    from s3fs import S3FileSystem

    (tmp_path / "a").write_bytes(b"content")
    options = servers.s3_options(proxy.url) | {
        "s3_additional_kwargs": {"ExpectedBucketOwner": "123456789012", "ACL": "private"}
    }
    url, owners = servers.upload(port, tmp_path, uuid.uuid4().hex), []
    file, forward = remote.RemoteFolder.open(url, options).file("a"), proxy.answer

    def noting(request):
        owners.append(request.headers.get("x-amz-expected-bucket-owner"))
        return forward(request)

    proxy.answer = noting
    S3FileSystem.clear_instance_cache()
    assert file.read(0, 7) == b"content"
    assert owners == ["123456789012"]
