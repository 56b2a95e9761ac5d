"""Processes that make a loader's batches, for machines with more cores than one GIL can feed.

A worker writes a batch's frames straight into a block of shared memory, and the caller's arrays
are views of that block. Only the small values travel through the pipe.
"""

from __future__ import annotations

import contextlib
import math
import mmap
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import traceback
import weakref
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from roboreel._core.arrays import Array
from roboreel._core.errors import RoboreelError, UsageError
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Request, map_leaves
from roboreel._sampling.frames import Frames
from roboreel._storage.shared import nameless_file

_BLOCKS = 6
"""Of one worker. Each is an open file, so a caller who keeps more batches gets copies."""
_WORTH_SHARING = 1 << 16
_CACHE_LINE = 64


class _Shared(NamedTuple):
    """An array's place in a block."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def within(self, block: Any) -> Array:
        return np.ndarray(self.shape, self.dtype, block, self.offset)


class _Failure(NamedTuple):
    error: BaseException
    trace: str


class Workers:
    """Thread-safe: each call of `make` has one worker to itself."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    @staticmethod
    @contextlib.contextmanager
    def running(dataset: BaseDataset, count: int, seed: int) -> Iterator[Workers]:
        """They start as `multiprocessing.set_start_method` says, and are killed at the end."""
        workers = Workers()
        with contextlib.ExitStack() as stack:
            for _ in range(count):
                workers._idle.put(worker := _Worker(dataset, seed))
                stack.callback(worker.kill)
            yield workers

    def make(self, request: Request) -> Batch:
        worker = self._idle.get()
        try:
            return worker.make(request)
        finally:
            self._idle.put(worker)


class _Worker:
    def __init__(self, dataset: BaseDataset, seed: int) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.Process(
            target=_serve, args=(dataset, seed, theirs, self._pipe), name="roboreel", daemon=True
        )
        self._owner = os.getpid()
        try:
            with theirs:
                self._process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise UsageError(
                f"The dataset cannot be sent to a worker process ({error}). Define its transforms"
                ' at the top of a module, or call multiprocessing.set_start_method("fork").'
            ) from error
        self._blocks: dict[int, mmap.mmap] = {}
        self._lent: set[int] = set()

    def make(self, request: Request) -> Batch:
        number, *spare = sorted(set(range(_BLOCKS)) - self._lent)
        try:
            # A failed `send` leaves a view of its buffer, which Python 3.13 complains of.
            self._pipe.send_bytes(pickle.dumps((request, number)))
            batch, is_new = self._pipe.recv()
            if is_new:
                with open(recv_handle(self._pipe), "r+b", buffering=0) as file:
                    self._blocks[number] = mmap.mmap(file.fileno(), 0)
                os.set_blocking(self._pipe.fileno(), True)  # As in `_answer`.
        except (EOFError, OSError) as error:
            if (
                isinstance(error, OSError)
                and error.errno
                and not isinstance(error, ConnectionError)
            ):
                raise  # This process lacks something. A message that is cut off has no number.
            self._process.join()
            raise RoboreelError(
                f"A worker process of the loader ended with the code {self._process.exitcode}."
                " -9 usually means that memory ran out: lower processes or the batch size."
            ) from error
        if isinstance(batch, _Failure):
            raise batch.error from RoboreelError(f"in a worker process:\n{batch.trace}")
        block = np.frombuffer(self._blocks[number], np.uint8)
        if spare:
            self._lent.add(number)
            weakref.finalize(block, self._lent.discard, number).atexit = False
        else:
            block = block.copy()
        return map_leaves(lambda x: x.within(block) if isinstance(x, _Shared) else x, batch)

    def kill(self) -> None:
        """The frame cache takes no harm from that. A forked copy of the loader owns no worker."""
        if os.getpid() == self._owner:
            self._process.kill()
            self._process.join()


def _serve(dataset: BaseDataset, seed: int, pipe: Connection, callers_end: Connection) -> None:
    """A worker's life. It ends when the caller's end of the pipe is gone."""
    callers_end.close()
    _drop_signal_handlers()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # After a fork, OpenMP would wait for threads that are gone.
    blocks: dict[int, mmap.mmap] = {}
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, number = pipe.recv()
            _seed_generators(seed, request)
            try:
                _answer(dataset.deliver(request), blocks, number, pipe)
            except Exception as error:  # The caller raises it.
                blocks.pop(number, None)
                pipe.send((_Failure(_portable(error), traceback.format_exc()), False))


def _drop_signal_handlers() -> None:
    """A trainer's handler, inherited by a fork, would save a stale checkpoint from each worker."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if number == signal.SIGINT or callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL if number == signal.SIGCHLD else signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _seed_generators(seed: int, request: Request) -> None:
    """For users' transforms. Forked workers would all make the same draws, in every pass."""
    number = xxh3_64_intdigest(f"{seed} ".encode() + np.array(request, np.int64).tobytes())
    random.seed(number)
    np.random.seed([*divmod(number, 1 << 32), 1])  # Without the 1 it could be `random`'s stream.
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(number)


def _answer(batch: Batch, blocks: dict[int, mmap.mmap], number: int, pipe: Connection) -> None:
    leaves: list[Any] = []
    map_leaves(leaves.append, batch)
    size, offset = _CACHE_LINE + sum(map(_shared_bytes, leaves)), 0

    def share(leaf: Any) -> Any:
        nonlocal offset
        if not _shared_bytes(leaf):
            return leaf.array() if isinstance(leaf, Frames) else leaf
        place, offset = _Shared(offset, leaf.shape, leaf.dtype), offset + _shared_bytes(leaf)
        if isinstance(leaf, Frames):
            leaf.fill(place.within(blocks[number]), np.arange(leaf.shape[0]))
        else:
            place.within(blocks[number])[...] = leaf
        return place

    with contextlib.ExitStack() as stack:
        if is_new := len(blocks.get(number, b"")) < size:
            stack.callback(os.close, descriptor := nameless_file(size, in_memory=True))
            blocks[number] = mmap.mmap(descriptor, size)
        pipe.send((map_leaves(share, batch), is_new))
        if is_new:
            send_handle(pipe, descriptor, os.getppid())
            os.set_blocking(pipe.fileno(), True)  # After `socket.setdefaulttimeout` it is not.


def _shared_bytes(leaf: Any) -> int:
    """0 for what goes through the pipe, as do subclasses of arrays, such as masked ones."""
    if not (isinstance(leaf, Frames) or type(leaf) is np.ndarray) or leaf.dtype.hasobject:
        return 0
    size = math.prod(leaf.shape) * leaf.dtype.itemsize
    return -(-size // _CACHE_LINE) * _CACHE_LINE if size >= _WORTH_SHARING else 0


def _portable(error: Exception) -> BaseException:
    """The error itself, if it survives pickling."""
    try:
        pickle.loads(pickle.dumps(error))
    except (pickle.PickleError, AttributeError, TypeError):
        return RoboreelError(f"{type(error).__name__}: {error}")
    return error
