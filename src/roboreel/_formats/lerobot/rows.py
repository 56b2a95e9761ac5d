"""Where each episode's rows are. The metadata suggests a file; the rows themselves decide."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Ints, starts_of
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.notices import Notices
from roboreel._core.threads import core_count, map_ahead
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._formats.lerobot.scan import (
    NO_ROWS,
    UNNUMBERED,
    Piece,
    Scan,
    scan_file,
)
from roboreel._storage.files import FileChangedError
from roboreel._storage.folders import Folder


class RowMap:
    def __init__(
        self,
        folder: Folder,
        catalog: Catalog,
        files: EpisodeFiles,
        tabled_tasks: frozenset[int],
        notices: Notices,
    ) -> None:
        self._folder, self._files, self._notices = folder, files, notices
        self._indices: list[int] = catalog.whole("episode_index").tolist()
        declared = catalog.whole("length")
        spans = catalog.whole("dataset_to_index") - catalog.whole("dataset_from_index")
        self._declared = np.where((declared < 0) & (spans > 0), spans, declared)
        self._scans: dict[str, Scan] = {}
        self.lengths: Ints = self._declared.clip(0)
        self.pieces: dict[int, list[Piece]] = {}
        """By position, for the episodes located so far."""
        self._tabled_tasks = tabled_tasks
        self.has_untabled_tasks = False
        """Whether a file scanned so far has a `task_index` that the task table lacks."""

    @property
    def lacks_lengths(self) -> bool:
        return bool((self._declared < 0).any())

    def locate(self, positions: Sequence[int]) -> None:
        pending = [position for position in positions if position not in self.pieces]
        layout = self._files.layout if pending else []
        self._scan(list(filter(self._files.exists, dict.fromkeys(layout[p] for p in pending))))
        declared = self._declared[pending].tolist()
        for position, length in zip(pending, declared, strict=True):
            scan = self._scans.get(layout[position], NO_ROWS)
            piece = scan.pieces.get(self._indices[position])
            if piece is not None and len(piece.rows) == length:
                self._require_one_recording(position, piece)
                self.pieces[position] = [piece]
                if (episode := self._indices[position]) in scan.repeating:
                    self._notices.add(
                        "repeated-rows",
                        f"episode {episode}: two rows of {piece.file.path} have one frame_index,"
                        " so one of them may be damaged. They are read as they lie.",
                        episode=episode,
                    )
            else:
                self._accept(position, self._search(position, scan))

    def _accept(self, position: int, pieces: list[Piece]) -> None:
        episode, declared = self._indices[position], self._declared[position]
        for piece in pieces:
            self._require_one_recording(position, piece)
        found = sum(len(piece.rows) for piece in pieces)
        if found != declared >= 0:
            self._notices.add(
                "stale-length",
                f"{self._folder.path}: episode {episode} is listed with {declared} rows, but has "
                f"{found}. The rows on disk are used.",
                episode=episode,
            )
        self.lengths[position] = found
        self.pieces[position] = pieces

    def _require_one_recording(self, position: int, piece: Piece) -> None:
        if piece.starts_over:
            raise DataError(
                f"episode {self._indices[position]}: frame_index starts over in {piece.file.path},"
                " so two recordings share its number.",
                "repeated-rows",
                LEAVE_OUT,
            )

    def _search(self, position: int, named: Scan) -> list[Piece]:
        """The rows of an episode that is not, or not whole, where the metadata says."""
        episode = self._indices[position]
        declared = int(self._declared[position])
        path = self._files.layout[position]
        if UNNUMBERED in named.pieces:
            return [self._share(position, named.pieces[UNNUMBERED])]
        if (piece := self._by_file_name(position, named)) is not None:
            return [piece]
        self._scan(self._files.on_disk, tolerant=True)
        scans = (self._scans.get(other) for other in self._files.on_disk)
        pieces = [scan.pieces[episode] for scan in scans if scan and episode in scan.pieces]
        whole = [piece for piece in pieces if len(piece.rows) == declared]
        if len(whole) == 1:
            pieces = whole
        elif len(pieces) != 1 and sum(len(piece.rows) for piece in pieces) != declared:
            places = " and ".join(f"{len(p.rows)} in {self._relative(p)}" for p in pieces)
            state = "has none" if self._folder.has(path) else "is missing"
            found = f"there are {places}" if pieces else f"{self._folder.locate(path)} {state}"
            raise DataError(
                f"episode {episode}: {declared} rows are listed, but {found}.",
                "missing-rows",
                LEAVE_OUT,
            )
        if (paths := [self._relative(piece) for piece in pieces]) not in ([path], []):
            self._notices.add(
                "wrong-pointer",
                f"{self._folder.path}: episode {episode} is said to be in {path}, but its rows are "
                f"in {' and '.join(paths)}. They are found by their own episode_index.",
                episode=episode,
            )
        return pieces

    def _by_file_name(self, position: int, named: Scan) -> Piece | None:
        """A file of the episode's own and of the right length, whose rows were not renumbered.

        Its videos are named like it, so the name is what keeps rows and frames together.
        """
        path, episode = self._files.layout[position], self._indices[position]
        if len(named.pieces) != 1 or len(self._sharing[path]) != 1 or "episode" not in path:
            return None
        ((stored, piece),) = named.pieces.items()
        if stored == episode or len(piece.rows) != self._declared[position]:
            return None
        self._notices.add(
            "wrong-episode-index",
            f"{self._folder.path}: the rows in {path} say that they are episode {stored}. They "
            f"are read as episode {episode}, as the file's name and length say.",
            episode=episode,
        )
        return piece

    def _share(self, position: int, everything: Piece) -> Piece:
        """An episode's part of a file whose rows carry no `episode_index`."""
        sharing = self._sharing[self._files.layout[position]]
        if len(sharing) == 1:
            return everything
        starts = starts_of(self._declared[sharing]).tolist()
        if starts[-1] != len(everything.rows):
            raise DataError(
                f"{everything.file.path} has {len(everything.rows)} rows and no episode_index, but "
                f"its episodes are listed with {starts[-1]}. Correct their lengths.",
                "missing-rows",
            )
        return everything._replace(rows=range(*starts[sharing.index(position) :][:2]))

    @functools.cached_property
    def _sharing(self) -> dict[str, list[int]]:
        return self._files.positions_by_file()

    def _scan(self, paths: list[str], *, tolerant: bool = False) -> None:
        """With `tolerant`, files that no episode points at may be unreadable."""

        def scan(path: str) -> Scan:
            try:
                return scan_file(self._files.file(path))
            except FileChangedError:
                raise
            except DataError as error:
                if tolerant:
                    self._notices.add("unreadable-data-file", f"{error} It is skipped.")
                    return NO_ROWS
                first = self._indices[self._sharing[path][0]]
                raise error.at(f"episode {first}", LEAVE_OUT) from error

        paths = [path for path in paths if path not in self._scans]
        scans = map_ahead(scan, paths, threads=min(core_count(), 8) if len(paths) > 4 else 0)
        for path, found in zip(paths, scans, strict=True):
            self._scans[path] = found
            self.has_untabled_tasks |= not found.task_indices <= self._tabled_tasks
            for episode in found.pieces.keys() - self._listed - {UNNUMBERED}:
                self._notices.add(
                    "unlisted-rows",
                    f"{self._folder.path}: {path} has {len(found.pieces[episode].rows)} rows of "
                    f"episode {episode}, which is not listed. They are left out.",
                )

    @functools.cached_property
    def _listed(self) -> frozenset[int]:
        return frozenset(self._indices)

    def __getstate__(self) -> dict[str, Any]:
        """Without what only locating needs, which a worker seldom does."""
        state: dict[str, Any] = vars(self) | {"_scans": {}}
        return {name: state[name] for name in state.keys() - {"_listed", "_sharing"}}

    def _relative(self, piece: Piece) -> str:
        return piece.file.path[len(self._folder.path) + 1 :]
