"""Images that are stored in a parquet column, as a `Clip`."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Ints, run_at
from roboreel._core.clip import Clip, Frame, Workspace
from roboreel._core.errors import DataError
from roboreel._core.feature import Feature
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.scan import Piece
from roboreel._media.depth import convert_depth, natural_unit
from roboreel._media.stills import decode_still
from roboreel._storage.cache_home import digest
from roboreel._storage.files import File, FileChangedError
from roboreel._storage.folders import Folder
from roboreel._storage.lru import MemoryCache

_row_groups: MemoryCache[pa.ChunkedArray] = MemoryCache(192 << 20, lambda column: column.nbytes)


class ImageClip(Clip):
    """One episode of one camera. Depth comes out as float32 in `unit`."""

    def __init__(
        self, folder: Folder, pieces: list[Piece], key: str, stored: Feature, unit: str
    ) -> None:
        self._folder, self._pieces, self._key = folder, pieces, key
        self._is_depth, self._unit = stored.unit is not None, unit
        self._stored_unit = stored.info.get("depth_unit")
        self._outside: dict[str, File] = {}
        self.dataset = folder.path
        first = pieces[0]
        self.name = (
            f"{first.file.path}:{key}:{first.rows[0]}:{stored.unit}:{self._stored_unit}:{unit}"
        )
        self.version = "+".join(piece.file.version for piece in pieces)

    def refers_to_files(self) -> bool:
        """Whether the first image is in a file of its own, which the column only names."""
        return isinstance(self._cell(0), str)

    def watch_files(self, opened_ns: int) -> None:
        """Let `version` follow such files too. None may have changed since the opening."""
        cells = map(self._cell, range(self._places.shape[1]))
        paths = [cell for cell in cells if isinstance(cell, str) and self._folder.has(cell)]
        self._outside = {path: self._folder.file(path) for path in paths}
        for file in self._outside.values():
            if _has_changed_since(file, opened_ns):
                raise FileChangedError(
                    f"{file.path} changed after the dataset was opened. Open it again."
                )
        self.version = digest(self.version, [self._outside[path].version for path in paths])

    def group(self, frame: int) -> range:
        """Only the image itself, until row groups no longer fit in memory and are read again."""
        if not _row_groups.has_overflowed:
            return range(frame, frame + 1)
        pieces, groups, _ = self._places
        same = (pieces == pieces[frame]) & (groups == groups[frame])
        others = np.flatnonzero(~same)
        after = int(others.searchsorted(frame))
        return range(
            others[after - 1] + 1 if after else 0,
            others[after] if after < len(others) else len(same),
        )

    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        for frame in frames:
            encoded = self.encoded(frame)
            try:
                image = decode_still(encoded, keep_grey=self._is_depth)
                if self._is_depth and image.shape[2] != 1:
                    raise DataError("it is declared as depth, but is in colour.", "picture-format")
            except DataError as error:
                raise error.at(f"frame {frame} in {self._file(frame).path}") from error
            if image.shape[2] == 1:
                unit = self._stored_unit or natural_unit(image)
                image = convert_depth(image, unit, self._unit)
            yield frame, image

    def encoded(self, frame: int) -> bytes:
        """An image's bytes as they are stored."""
        if isinstance(cell := self._cell(frame), str):
            outside = self._outside.get(cell) or self._folder.file(cell)
            return outside.read(0, outside.size)
        if not isinstance(cell, bytes):
            raise DataError(
                f"frame {frame} in {self._file(frame).path} holds {cell!r:.40}, not an image.",
                "undecodable",
            )
        return cell

    def _cell(self, frame: int) -> object:
        file, (_, group, row) = self._file(frame), self._places[:, frame].tolist()
        cells = _row_groups.get((file, self._key, group), lambda: self._read_group(file, group))
        cell = cells[row].as_py()
        return cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell

    def _file(self, frame: int) -> File:
        return self._pieces[int(self._places[0][frame])].file

    def _read_group(self, file: File, group: int) -> pa.ChunkedArray:
        with open_parquet(file) as parquet:
            if self._key not in parquet.names:
                raise DataError(f"{file.path} has no such column.", "missing-column")
            return parquet.read([self._key], range(group, group + 1))[self._key]

    @functools.cached_property
    def _places(self) -> Ints:
        """For each frame its piece, its row group, and its row in that."""
        places = []
        for number, piece in enumerate(self._pieces):
            with open_parquet(piece.file) as parquet:
                starts = parquet.group_starts
            rows = np.asarray(piece.rows, np.int64)
            groups = run_at(starts, rows)
            places.append(np.stack([np.full_like(rows, number), groups, rows - starts[groups]]))
        return np.concatenate(places, axis=1)


def _has_changed_since(file: File, then_ns: int) -> bool:
    """Told from a local file's times, since there are too many images to note each on opening.

    A chmod moves a file's change time as a replacement does, but leaves its folder's time alone.
    """
    if file.inode is None:
        return False
    status, since = os.stat(file.path), range(then_ns, time.time_ns())
    return status.st_mtime_ns in since or (
        status.st_ctime_ns in since and os.stat(os.path.dirname(file.path)).st_mtime_ns in since
    )
