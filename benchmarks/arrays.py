"""Shuffled batches from HDF5 and Zarr, with 16-step actions.

ACT, robomimic and Diffusion Policy do not install beside LeRobot, so each peer is that project's
access pattern, written here with its own libraries and run in a DataLoader.
"""

import itertools
import time

import cv2
import h5py
import numcodecs
import numpy as np
import zarr

import roboreel
from benchmarks import data
from benchmarks.harness import Row, empty_cache, in_turns, once, rate
from benchmarks.loading import SIZE, WORKERS, torch_rate

STEPS = 16
CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")
OBSERVATIONS = {"robot0_eef_pos": 3, "robot0_eef_quat": 4, "robot0_gripper_qpos": 2, "object": 14}
ALOHA, DEMOS, BUFFER = (6, 300), (200, 200), (20, 150)
"""Episodes, and steps in each."""


def window(step, length):
    return np.minimum(np.arange(step, step + STEPS), length - 1)


def write_aloha(folder):
    folder.mkdir()
    feeds = [data.footage(number, 400, 640) for number in range(len(CAMERAS))]
    for episode in range(ALOHA[0]):
        with h5py.File(folder / f"episode_{episode}.hdf5", "w") as file:
            file.attrs.update(sim=False, compress=True)
            for seed, name in enumerate(["action", "observations/qpos"]):
                file[name] = data.motion(ALOHA[1], 14, 2 * episode + seed)
            for name, feed in zip(CAMERAS, feeds, strict=True):
                frames = (cv2.resize(each, (640, 480)) for each in itertools.islice(feed, ALOHA[1]))
                quality = [cv2.IMWRITE_JPEG_QUALITY, 50]  # As Mobile ALOHA records.
                rows = np.array([cv2.imencode(".jpg", f, quality)[1].tobytes() for f in frames])
                rows = rows.view(np.uint8).reshape(ALOHA[1], -1)
                file.create_dataset(f"observations/images/{name}", data=rows, chunks=rows[:1].shape)


class AlohaPeer:
    """Opens the file for every sample, as ACT does."""

    def __init__(self, root):
        cv2.setNumThreads(1)
        self.root = root

    def __len__(self):
        return ALOHA[0] * ALOHA[1]

    def __getitem__(self, index):
        episode, step = divmod(index, ALOHA[1])
        with h5py.File(self.root / f"episode_{episode}.hdf5") as file:
            sample = {
                "action": file["action"][:][window(step, ALOHA[1])],
                "observation.state": file["observations/qpos"][step],
            }
            for name in CAMERAS:
                image = cv2.imdecode(file[f"observations/images/{name}"][step], cv2.IMREAD_COLOR)
                sample[f"observation.images.{name}"] = cv2.resize(image, SIZE).transpose(2, 0, 1)
        return sample


def write_demos(folder):
    folder.mkdir()
    widths = {f"{g}/{name}": w for g in ("obs", "next_obs") for name, w in OBSERVATIONS.items()}
    with h5py.File(folder / "low_dim.hdf5", "w") as file:
        for number in range(DEMOS[0]):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"] = DEMOS[1]
            for name, width in (widths | {"actions": 7, "states": 45}).items():
                demo[name] = data.motion(DEMOS[1], width, number).astype(float)


class DemosPeer:
    """Builds every sample in memory beforehand, as robomimic's cache mode "all" does."""

    def __init__(self, root):
        self.samples = []
        with h5py.File(root / "low_dim.hdf5") as file:
            for number in range(DEMOS[0]):
                demo = file[f"data/demo_{number}"]
                actions = demo["actions"][:]
                seen = {f"observation.{name}": demo[f"obs/{name}"][:] for name in OBSERVATIONS}
                self.samples += [
                    {key: values[step] for key, values in seen.items()}
                    | {"action": actions[window(step, DEMOS[1])]}
                    for step in range(DEMOS[1])
                ]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


def write_buffer(folder):
    rows = BUFFER[0] * BUFFER[1]
    frames = itertools.islice(data.footage(0, 400, 400), rows)
    arrays = {
        "data/img": np.stack([cv2.resize(frame, (96, 96)) for frame in frames]),
        "data/state": data.motion(rows, 5),
        "data/action": data.motion(rows, 2, 1),
        "meta/episode_ends": np.arange(1, BUFFER[0] + 1) * BUFFER[1],
    }
    root = zarr.open_group(folder / "buffer.zarr", mode="w", zarr_format=2)
    blosc = numcodecs.Blosc("zstd", 5, numcodecs.Blosc.BITSHUFFLE)
    for name, values in arrays.items():  # Chunks and compressor as in PushT.
        root.create_array(name, data=values, chunks=(161, *values.shape[1:]), compressors=blosc)


class BufferPeer:
    """Reads each image from disk. The numbers are in memory."""

    def __init__(self, root):
        group = zarr.open_group(root / "buffer.zarr", mode="r")["data"]
        self.images, self.states, self.actions = group["img"], group["state"][:], group["action"][:]

    def __len__(self):
        return len(self.actions)

    def __getitem__(self, index):
        step = index % BUFFER[1]
        return {
            "action": self.actions[index - step + window(step, BUFFER[1])],
            "observation.state": self.states[index],
            "observation.images.img": self.images[index].transpose(2, 0, 1),
        }


def our_dataset(root, keys, size):
    source = roboreel.open(root, options={"fps": 30})
    return roboreel.Dataset(source, keys, {"action": range(STEPS)}, size)


def our_rates(root, keys, size, batch_size):
    """The first epoch, counted from `open`, and a later one. As for the peer, imports are not."""
    empty_cache()
    _ = roboreel.open, roboreel.Dataset, roboreel.Loader
    start = time.perf_counter()
    rate(loader := roboreel.Loader(our_dataset(root, keys, size), batch_size))
    first = len(loader.dataset) / (time.perf_counter() - start)
    return first, max(rate(loader) for _ in range(3))


def peer_rates(peer, root, batch_size):
    """The first epoch, with the time to open, and a later one; at the best worker count."""
    start = time.perf_counter()
    dataset = peer(root)
    opening = time.perf_counter() - start
    later = max(torch_rate(dataset, workers, batch_size) for workers in WORKERS)
    return len(dataset) / (opening + len(dataset) / later), later


def compared(work, root, peer, peer_name, size=None, batch_size=32):
    theirs = peer(root)
    ours = our_dataset(root, keys := list(theirs[0]), size)
    for index in 0, len(theirs) // 2 + 7, len(theirs) - 1:
        for key, values in theirs[index].items():
            most = 3 if size and "images" in key else 0  # OpenCV scales without smoothing.
            assert np.abs(ours[index][key] - values.astype(float)).mean() <= most, key
    runs = in_turns((our_rates, root, keys, size, batch_size), (peer_rates, peer, root, batch_size))
    best = [np.max(each, axis=0) for each in runs]
    for epoch, own, other in zip(["first epoch", "later epochs"], *best, strict=True):
        note = f"batches of {batch_size}; the peer is its access pattern, written here"
        yield Row(f"{work}, {epoch}", own, "samples/s", other, peer_name, note)


def aloha():
    root = once("aloha-jpeg", write_aloha)
    return compared("ALOHA JPEG, 3 cameras to 224x224", root, AlohaPeer, "h5py, OpenCV", SIZE)


def robomimic():
    root = once("robomimic-low-dim", write_demos)
    return compared("robomimic without cameras", root, DemosPeer, "h5py, in RAM", batch_size=256)


def replay_buffer():
    root = once("replay-buffer", write_buffer)
    return compared("Zarr, 96x96 in chunks of 161", root, BufferPeer, "zarr from disk")


SUITES = [aloha, robomimic, replay_buffer]
