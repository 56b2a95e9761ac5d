"""How much is asked of a server, and what is made of its refusals."""

import email.utils
import gzip
import itertools
import os
import subprocess
import sys
import time
import types
from urllib.parse import quote, unquote

import fsspec.asyn
import numpy as np
import pytest

import roboreel
from roboreel import DataError
from roboreel._storage import remote, retries
from tests.fixtures import servers
from tests.fixtures.lerobot import FRONT, build, set_info, video_file
from tests.fixtures.mcap import TELEOP, teleop, write_mcap
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import decode_all, largest_difference, write_video

pytest.importorskip("aiohttp")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """A dataset with a video of a few dozen blocks."""
    root = build(tmp_path_factory.mktemp("noisy"), [120])
    noise = np.random.default_rng(0).integers(0, 256, (120, 480, 480, 3), np.uint8)
    assert write_video(video_file(root), noise, 10).stat().st_size > 9 << 20
    set_info(root, {FRONT: {"dtype": "video", "shape": [480, 480, 3]}})
    return root


@pytest.fixture
def clock(monkeypatch):
    """Pauses pass at once, and move this clock."""
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 1e-3))
    monkeypatch.setattr(retries, "time", clock)
    monkeypatch.setattr(retries, "_quiet_until", {})
    return clock


def video_replies(server):
    return [size for path, size in server.sent if path.endswith(".mp4")]


EPOCH = """
import roboreel
dataset = roboreel.Dataset(roboreel.open("hf://datasets/team/robot"), cache=False, image_size=32)
assert sum(len(batch["task"]) for batch in roboreel.Loader(dataset, 8, threads=4)) == 120
"""


def test_processes_fetch_each_byte_from_the_hub_once_in_large_requests(noisy, tmp_path):
    pytest.importorskip("huggingface_hub")
    with servers.serving(servers.hub_of(noisy)) as hub:
        hub.faults = iter([{"RateLimit": '"resolvers";r=0;t=1'}])
        settings = os.environ | servers.hub_settings(hub, tmp_path)
        ranks = [subprocess.Popen([sys.executable, "-c", EPOCH], env=settings) for _ in range(2)]
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    size = video_file(noisy).stat().st_size
    assert sum(video_replies(hub)) == size
    assert len(video_replies(hub)) == -(-size // (8 << 20))
    assert len(hub.sent) < 20


ROLLING_EPOCH = """
import roboreel
from roboreel._storage import records, remote
records._PRUNE_EVERY = records._pruner._allowance = 1 << 20
remote._blocks._capacity = remote._downloads._capacity = 4 << 20
dataset = roboreel.Dataset(roboreel.open("hf://datasets/team/robot"), cache=False, image_size=32)
loader = roboreel.Loader(dataset, 8, "rolling", shuffle_window=64, threads=0)
for batch in loader:
    assert (batch["observation.images.front"] == expected[batch["index"]]).all()
"""


def test_a_rolling_shuffle_fetches_little_more_than_the_hub_stores(noisy, tmp_path):
    """Neither the disk nor memory keeps half of the video."""
    pytest.importorskip("huggingface_hub")
    local = roboreel.Dataset(roboreel.open(noisy), cache=False, image_size=32)
    np.save(tmp_path / "expected.npy", local.batch(range(120))[FRONT])
    script = f"import numpy; expected = numpy.load('expected.npy'){ROLLING_EPOCH}"
    with servers.serving(servers.hub_of(noisy)) as hub:
        settings = os.environ | servers.hub_settings(hub, tmp_path)
        settings["ROBOREEL_CACHE_SIZE"] = "32MB"
        subprocess.run([sys.executable, "-c", script], env=settings, cwd=tmp_path, check=True)
    assert sum(video_replies(hub)) < 1.25 * video_file(noisy).stat().st_size
    assert len(video_replies(hub)) <= 12


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_by_google_storage_points_to_the_credentials(status, monkeypatch):
    retry = pytest.importorskip("gcsfs.retry")
    monkeypatch.setattr(retry, "is_retriable", lambda _: False)
    with servers.serving(lambda _: (status, {}, b'{"error": {"message": "No."}}')) as server:
        options = {"token": "anon", "endpoint_url": server.url}
        with pytest.raises(DataError, match=rf"\(HTTP {status}\). Check your credentials"):
            roboreel.open("gs://b/set", storage_options=options)


@pytest.mark.parametrize("has_disk", [True, False])
def test_a_server_without_ranges_sends_each_file_once(noisy, has_disk, monkeypatch):
    if not has_disk:
        monkeypatch.setenv("ROBOREEL_CACHE_DIR", os.devnull)
    with servers.serving(servers.files_of(noisy, ranges=False)) as server:
        dataset = roboreel.Dataset(roboreel.open(server.url), cache=False)
        assert len(list(roboreel.Loader(dataset, 8, threads=4))) == 15
        remote._blocks._reset()
        images = dataset.batch([0, 119])[FRONT]
    assert largest_difference(images, decode_all(video_file(noisy))[[0, 119]]) <= 3
    assert video_replies(server) == [video_file(noisy).stat().st_size]


def test_a_server_with_ranges_sends_only_what_is_needed(noisy):
    with servers.serving(servers.files_of(noisy)) as server:
        roboreel.Dataset(roboreel.open(server.url))[60]
    assert 0 < sum(video_replies(server)) < video_file(noisy).stat().st_size / 4


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_403_may_mean_absent(tmp_path, version):
    build(tmp_path / "set.1", version=version, per_file=1)
    with servers.serving(servers.files_of(tmp_path, absent=403)) as server:
        assert_rows(everything(f"{server.url}/set.1"), range(12))
        max(tmp_path.rglob("*.mp4")).unlink()
        with pytest.raises(DataError, match=r"mp4 is missing, or may not be read \(HTTP 403\)"):
            everything(f"{server.url}/set.1")


def test_403_for_everything_points_to_the_credentials(tmp_path):
    write_mcap(tmp_path / "a.mcap", teleop(5))
    with servers.serving(servers.files_of(tmp_path, absent=403)) as server:
        assert roboreel.open(f"{server.url}/a.mcap", mcap=TELEOP).num_frames == 5
        for name, mapping in ("private", None), ("b.mcap", TELEOP):
            with pytest.raises(DataError, match=r"HTTP 403.+credentials"):
                roboreel.open(f"{server.url}/{name}", mcap=mapping)


@pytest.mark.parametrize("form", ["seconds", "date", "hub"])
def test_a_pause_that_the_server_asks_for_is_kept(tmp_path, clock, form, caplog):
    in_a_minute = email.utils.formatdate(time.time() + 61, usegmt=True)
    headers = {
        "seconds": {"Retry-After": "60"},
        "date": {"Retry-After": in_a_minute},
        "hub": {"RateLimit": '"resolvers";r=0;t=60'},
    }[form]
    with servers.serving(servers.files_of(tmp_path)) as server:
        server.faults = itertools.repeat(headers, 7)
        assert_rows(everything(f"{server.url}/{build(tmp_path / 'set').name}"), range(12))
    assert 7 * 45 < clock.now < 7 * 62
    assert "asks for a pause" in caplog.text


@pytest.mark.parametrize(
    ("stated", "message"),
    [("86400", "pause of 86,400 s"), ("300", "pause of 300 s"), ("soon", r"5 attempts \(HTTP 429")],
)
def test_waiting_has_an_end(tmp_path, clock, stated, message):
    with servers.serving(servers.files_of(build(tmp_path))) as server:
        server.faults = itertools.repeat({"Retry-After": stated})
        with pytest.raises(DataError, match=message):
            roboreel.open(server.url)
    assert clock.now < retries.LONGEST_WAIT + 1


def indexed(folder, prefix=""):
    """A web server with index pages. Caddy's links start with "./", and Apache's sort the page."""

    def answer(request):
        if not (path := folder / unquote(request.path).lstrip("/")).is_dir():
            return servers.file_reply(request, path)
        names = [prefix + quote(each.name) + "/" * each.is_dir() for each in path.iterdir()]
        page = "".join(f'<a href="{name}">.</a>' for name in ["../", "?C=N;O=D", *names])
        return 200, {"Content-Type": "text/html"}, page.encode()

    return answer


@pytest.mark.parametrize("prefix", ["", "./"])
def test_index_pages_lead_to_files_of_any_name(tmp_path, prefix):
    names = ["100%41", "a b", "day #2/why?", "é"]
    for name in names:
        write_mcap(tmp_path / "set" / f"{name}.mcap", teleop(3))
    with servers.serving(indexed(tmp_path, prefix)) as server:
        episodes = roboreel.mcap.episodes(f"{server.url}/set")
        assert {each.name: each.topics["/commands"].count for each in episodes} == {
            each.name: each.topics["/commands"].count
            for each in roboreel.mcap.episodes(tmp_path / "set")
        }


def test_a_folder_whose_page_does_not_come_is_not_left_out(tmp_path, clock, monkeypatch):
    from fsspec.implementations.http import HTTPFileSystem

    ask, resets = HTTPFileSystem._ls, iter([True] * (retries.ATTEMPTS + 1))

    async def reset_at_first(self, url, *others, **options):
        if url.endswith("/b/") and next(resets, False):
            raise ConnectionResetError
        return await ask(self, url, *others, **options)

    monkeypatch.setattr(HTTPFileSystem, "_ls", reset_at_first)
    monkeypatch.setattr(HTTPFileSystem, "ls", fsspec.asyn.sync_wrapper(reset_at_first))
    for name in "ab":
        write_mcap(tmp_path / "set" / name / "0.mcap", teleop(3))
    with servers.serving(indexed(tmp_path)) as server:
        with pytest.raises(DataError, match="set/b could not be read"):
            roboreel.mcap.episodes(f"{server.url}/set")
        assert len(roboreel.mcap.episodes(f"{server.url}/set")) == 2


def test_a_range_is_one_of_the_file_and_not_of_its_gzip(tmp_path, clock):
    """By RFC 9110, 14.1.2, a range counts the bytes after any content coding."""
    data = np.random.default_rng(0).integers(0, 16, 1 << 20, np.uint8).tobytes()
    (tmp_path / "plain").write_bytes(data)
    (tmp_path / "packed").write_bytes(gzip.compress(data, 1))

    def answer(request):
        if "gzip" not in request.headers.get("Accept-Encoding", ""):
            return servers.file_reply(request, tmp_path / "plain")
        status, headers, body = servers.file_reply(request, tmp_path / "packed")
        return status, headers | {"Content-Encoding": "gzip"}, body

    with servers.serving(answer) as server:
        file = remote.RemoteFolder.open(server.url, None).file("plain")
        assert file.read(300_000, 100) == data[300_000:300_100]
