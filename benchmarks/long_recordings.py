"""One long bag: poses from TF, and many episodes cut from it."""

import functools
import itertools
import time

import numpy as np
import simplejpeg
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation, Slerp

import roboreel
from benchmarks import data
from benchmarks.harness import Row, empty_cache, in_turns, isolated, once, peak_megabytes, seconds
from tests.fixtures import long_recording as long
from tests.fixtures import mcap

FRAMES = ["base_link", *(f"link_{number}" for number in range(1, 7)), "tool0"]
POSE = {"features": {"ee": {"tf": "tool0", "in": "base_link", "dtype": "float64"}}, "fps": 30}
ARM = {"states": ["/joint_states.position"], "actions": ["/commands.position"]}
SEEN = ARM | {"images": ["/front/image"]}
CUT = {"episodes": long.MARKS}


def patched(entry, times, stamp_places, value_places, values):
    """Copies of one message with other stamps and doubles, much faster than serialising each."""
    rows = np.tile(np.frombuffer(entry.data, np.uint8), (len(times), 1))
    stamps = np.stack(np.divmod(times, 10**9), axis=1).astype("<u4").view(np.uint8)
    for place in stamp_places:
        rows[:, place : place + 8] = stamps
    for place, own in zip(value_places, values, strict=True):
        rows[:, place : place + own[0].nbytes] = np.ascontiguousarray(own).view(np.uint8)
    for stamp, row in zip(times.tolist(), rows, strict=True):
        yield entry._replace(time=stamp, data=row.tobytes())


def places_of(entry, piece):
    return [n for n in range(len(entry.data)) if entry.data.startswith(piece, n)]


def stamped_copies(entry, duration, rate, values):
    """`entry` is stamped `START`, and each of its runs of doubles begins with pi."""
    times = mcap.START + np.arange(duration * rate) * 10**9 // rate
    stamp, first = np.uint32(mcap.START // 10**9).tobytes(), np.float64(np.pi).tobytes()
    return patched(entry, times, places_of(entry, stamp), places_of(entry, first), values)


def tf_messages(duration):
    edges = [(*pair, mcap.START, long.along(np.pi)) for pair in itertools.pairwise(FRAMES)]
    angles = data.motion(100 * duration, 7).astype(float)
    turns = (Rotation.from_rotvec(np.eye(3)[n % 3] * angles[:, [n]]).as_quat() for n in range(7))
    poses = [np.c_[np.tile([0, 0.05, 0.2], (len(turn), 1)), turn] for turn in turns]
    return stamped_copies(long.transforms(mcap.START, *edges), duration, 100, poses)


def joint_messages(duration, rate):
    for topic in ("/joint_states", "/commands"):
        entry = mcap.joints(topic, mcap.START, [np.pi, *range(6)])
        values = data.motion(duration * rate, 7).astype(float) * len(topic)
        yield from stamped_copies(entry, duration, rate, [values])


def marks(episodes, length):
    """Each episode is followed by a pause of one second."""
    starts = range(0, episodes * (length + 1), length + 1)
    return long.said(
        "/episode", dict.fromkeys(starts, "start") | {t + length: "success" for t in starts}
    )


def bag(name, messages):
    return once(name, lambda folder: mcap.write_mcap(folder / "0.mcap", messages())) / "0.mcap"


def our_poses(path):
    return roboreel.open(path, mcap=POSE).episodes[0]["ee"]


def their_poses(path):
    edges = {frame: [] for frame in FRAMES[1:]}
    with AnyReader([path]) as reader:
        for connection, _, raw in reader.messages():
            for each in reader.deserialize(raw, connection.msgtype).transforms:
                stamp, p, q = each.header.stamp, each.transform.translation, each.transform.rotation
                since = stamp.sec * 10**9 + stamp.nanosec - mcap.START
                edges[each.child_frame_id].append((since, p.x, p.y, p.z, q.x, q.y, q.z, q.w))
    steps = np.rint(np.arange(edges["tool0"][-1][0] * 30 // 10**9 + 1) * 1e9 / 30)
    place, turn = np.zeros(3), Rotation.identity()
    for rows in map(np.array, edges.values()):
        moved = np.transpose([np.interp(steps, rows[:, 0], column) for column in rows[:, 1:4].T])
        turned = Slerp(rows[:, 0], Rotation.from_quat(rows[:, 4:]))(steps)
        place, turn = place + turn.apply(moved), turn * turned
    return np.c_[place, turn.as_quat()]


def timed_poses(read, small, path):
    read(small)
    empty_cache()
    start = time.perf_counter()
    poses = read(path)
    return time.perf_counter() - start, poses, peak_megabytes()


def tf():
    small, path = (bag(f"tf-{n}s", functools.partial(tf_messages, n)) for n in (1, 3600))
    runs = in_turns(*((timed_poses, read, small, path) for read in (our_poses, their_poses)))
    (ours, found, peak), (peer, expected, _) = (min(each, key=lambda r: r[0]) for each in runs)
    np.testing.assert_allclose(found[:, :3], expected[:, :3], atol=1e-6)
    np.testing.assert_allclose(np.abs((found[:, 3:] * expected[:, 3:]).sum(axis=1)), 1)
    work = "a chain of 7 TF edges at 100 Hz for an hour, as poses at 30 fps"
    yield Row(work, ours, "s", peer, "rosbags with SciPy", f"{peak:.0f} MB")


def write_bag_and_files(folder, episodes=100, length=4):
    duration = episodes * (length + 1)
    images = [
        simplejpeg.encode_jpeg(p, 80) for p in itertools.islice(data.footage(0, 240, 320), 90)
    ]
    entries = [*joint_messages(duration, 200), *marks(episodes, length)] + [
        mcap.compressed("/front/image", mcap.START + step * 10**9 // 30, images[step % 90])
        for step in range(30 * duration)
    ]
    mcap.write_mcap(folder / "bag.mcap", entries)
    parts = [[] for _ in range(episodes)]
    for entry in entries:
        episode, into = divmod(entry.time - mcap.START, (length + 1) * 10**9)
        if into < length * 10**9:
            parts[episode].append(entry)
    for episode, own in enumerate(parts):
        mcap.write_mcap(folder / f"files/{episode}.mcap", own)


def first_epoch(path, mapping):
    """Its seconds from the opening on, and a sum over its samples."""
    roboreel.open(path.parent / "files/0.mcap", mcap=SEEN)
    empty_cache()
    start, total = time.perf_counter(), 0.0
    dataset = roboreel.Dataset(roboreel.open(path, mcap=mapping), image_size=224)
    for batch in roboreel.Loader(dataset):
        total += batch["action"].sum() + batch["observation.images.front"][..., 99, 99].sum()
    return time.perf_counter() - start, total


def cuts():
    folder = once("bag-and-files", write_bag_and_files)
    calls = (first_epoch, folder / "bag.mcap", SEEN | CUT), (first_epoch, folder / "files", SEEN)
    (ours, found), (peer, expected) = map(min, in_turns(*calls))
    np.testing.assert_equal(found, expected)
    yield Row("one bag of 100 episodes: first epoch", ours, "s", peer, "the same as 100 files")


def session(episodes, length=17):
    duration = episodes * (length + 1)
    return [*joint_messages(duration, 500), *marks(episodes, length)]


def opening_seconds(path, is_cold):
    mapping = ARM | CUT | {"fps": 30}
    roboreel.open(bag("session-1", None), mcap=mapping)
    if is_cold:
        empty_cache()
    return seconds(lambda: roboreel.open(path, mcap=mapping)), peak_megabytes()


def opening():
    _, short, longer = (bag(f"session-{n}", functools.partial(session, n)) for n in (1, 20, 200))
    runs = in_turns((opening_seconds, short, True), (opening_seconds, longer, True))
    (tenth, _), (whole, peak) = map(min, runs)
    again, _ = isolated(opening_seconds, longer, False)
    note = (
        f"{whole / tenth:.1f} times as long as a tenth of it; {peak:.0f} MB; again: {again:.2f} s"
    )
    yield Row("opening an hour of two 500 Hz topics in 200 episodes", whole, "s", note=note)


SUITES = [tf, cuts, opening]
