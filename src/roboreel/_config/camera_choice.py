"""Which recorded camera fills each image of a sample."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._config.directories import Directory
from roboreel._config.sections import Image
from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import UsageError, suggest
from roboreel._sampling.batches import Request
from roboreel.transforms._base import generator

# With these, an episode gets the cameras that it gets in GalaxeaVLA.
_SALT_IF_FULL, _SALT_IF_SPARSE = 0xABCD, 0x1234


class CameraChoice:
    """Only training draws anything.

    Attributes:
        columns: By image key, the cameras that may fill it. A sample that gets none is blank.
    """

    def __init__(
        self, directory: Directory, images: Sequence[Image], seed: int, *, is_training: bool
    ) -> None:
        self._seed, self._starts = seed, starts_of(directory.source.lengths)
        self._own = {
            image.key: [
                directory.column(key)
                for key in (image.column, *(image.alternatives if is_training else ()))
                if key and image.column and directory.column(key) in directory.source.features
            ]
            for image in images
        }
        self._origins: dict[str, Ints] = {}
        """By image key, for each episode, the place of the image whose camera it gets, or -1."""
        self.columns = self._own
        if images and (slots := directory.entry.settings.shuffle_cameras):
            _require_slots(slots, list(self._own), directory.entry.where)
            if is_training:
                self._shuffle(images, slots, directory.source.episode_indices.tolist())
        self.is_fixed = not self._origins and all(len(own) < 2 for own in self._own.values())

    def of(self, key: str, request: Request) -> Iterator[tuple[str, Ints]]:
        """Each camera, with the places of the samples whose image `key` it fills."""
        if not self._origins:
            yield from self._drawn(key, request, np.arange(request.size))
            return
        origins = self._origins[key][run_at(self._starts, request.indices)]
        for number, origin in enumerate(self._own):
            yield from self._drawn(origin, request, np.flatnonzero(origins == number))

    def _drawn(self, key: str, request: Request, places: Ints) -> Iterator[tuple[str, Ints]]:
        columns, choices = self._own[key], np.zeros(len(places), int)
        if len(columns) > 1:
            salt = zlib.crc32(f"{key}.alternatives".encode())
            seeds = request.part(places).seeds(self._seed)
            choices[:] = [generator(seed, salt).integers(len(columns)) for seed in seeds]
        for number, column in enumerate(columns):
            if (chosen := places[choices == number]).size:
                yield column, chosen

    def _shuffle(self, images: Sequence[Image], slots: list[str], episodes: list[int]) -> None:
        real = {n: image.slot == "exterior" for n, image in enumerate(images) if image.column}
        dealt = np.array([_dealt(real, len(slots), each) for each in episodes], np.int64)
        blank = np.full(len(episodes), -1)
        self._origins = dict.fromkeys(self._own, blank) | dict(
            zip(slots, dealt.reshape(-1, len(slots)).T, strict=True)
        )
        every = [column for own in self._own.values() for column in own]
        self.columns = {key: every if key in slots else [] for key in self._own}


def _dealt(is_exterior: dict[int, bool], count: int, episode: int) -> list[int]:
    """One episode's cameras in `count` slots. The only exterior or wrist camera is not dropped."""
    kept, rng = list(is_exterior), np.random.default_rng(episode)
    while len(kept) > count:
        kinds = ([n for n in kept if is_exterior[n] == kind] for kind in (True, False))
        spare = next((alike for alike in kinds if len(alike) > 1), kept)
        kept.remove(spare[rng.integers(len(spare))])
    salt = _SALT_IF_FULL if len(kept) == count else _SALT_IF_SPARSE
    turn = int(np.random.default_rng(episode ^ salt).integers(count))
    kept += [-1] * (count - len(kept))
    return kept[-turn:] + kept[:-turn]


def _require_slots(slots: list[str], keys: list[str], where: str) -> None:
    for slot in slots:
        if slot not in keys or slots.count(slot) > 1:
            raise UsageError(
                f"{where}.shuffle_cameras: expected keys of shape_meta.images, each once, found"
                f" {slot!r}. {suggest(slot, keys)}"
            )
