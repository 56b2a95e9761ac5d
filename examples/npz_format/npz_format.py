"""A format with one .npz file an episode: `state`, `action`, `task`, and images in `front`."""

import zipfile
import zlib

import numpy as np

from roboreel import formats

ARRAYS = {"observation.state": "state", "action": "action", "observation.images.front": "front"}
DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError


class NpzOptions(formats.Settings):
    fps: float | None = None


def load(file, name):
    try:
        with np.load(file.open()) as arrays:
            return arrays[name]
    except DAMAGE as error:
        raise formats.DataError(f"{file.path} has no readable {name!r}: {error}") from error


class NpzReader(formats.Reader):
    def __init__(self, root, fps):
        self.files = formats.find_files(root, ".npz")
        features = {
            key: formats.Feature("image" if array.ndim == 4 else array.dtype.name, array.shape[1:])
            for key, array in self.columns([0], ARRAYS).items()
        }
        lengths = [len(load(file, "action")) for file in self.files]
        tasks = [str(load(file, "task")) for file in self.files]
        self.info = formats.DatasetInfo(root.path, fps, features, lengths, tasks, usual_fps=30)

    def columns(self, episodes, keys):
        files = [self.files[episode] for episode in episodes]
        return {key: np.concatenate([load(file, ARRAYS[key]) for file in files]) for key in keys}

    def frames(self, episode, key):
        images, name = load(file := self.files[episode], ARRAYS[key]), f"{file.path}:{key}"
        clip = formats.ArrayClip(images, dataset=self.info.name, name=name, version=file.version)
        return clip, range(len(images))

    def version(self, episodes):
        return formats.digest(self.info.fps, self.files, list(episodes))


class NpzFormat:
    name = "npz"

    def detect(self, root):
        return bool(formats.find_files(root, ".npz"))

    def open(self, roots, options):
        return [NpzReader(root, options.parse(NpzOptions).fps) for root in roots]
