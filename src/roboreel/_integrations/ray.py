"""Ray as an `Executor`."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar
from unittest import mock

from roboreel._core.errors import RoboreelError, UsageError
from roboreel._core.executor import running_on
from roboreel._core.notices import RoboreelWarning, warn
from roboreel._core.optional import import_optional
from roboreel._storage.lru import LRUCache

T = TypeVar("T")
R = TypeVar("R")

_RETRIES = 3
_received: LRUCache[Any] = LRUCache(2)


def import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    return import_optional("ray", "Work on a cluster", "'ray[data]'")


def sent(value: Any) -> list[Any]:
    """A reference in a list, which Ray passes to a task unresolved.

    It is to bytes, because Ray would give an object's arrays to the workers read-only.
    """
    ray = import_ray()
    return [ray.put(ray.cloudpickle.dumps(value))]


def received(wrapped: list[Any]) -> Any:
    """What was `sent`, unpickled once in each worker and not once for each task."""
    return _received.get(wrapped[0].hex(), lambda: pickle.loads(import_ray().get(wrapped[0])))


def initialize(address: str | None = None, **options: Any) -> None:
    """`ray.init`, such that a cluster that it starts asks no cloud's metadata service.

    Ray has no setting for that. Its API server asks where it runs even with the dashboard and
    usage reports off, and only a dashboard needs that server. On a TPU host its node asks too.
    """
    ray = import_ray()
    with (
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch("ray._private.accelerators.tpu._get_tpu_metadata", return_value=None),
    ):
        ray.init(address, **options)


@contextlib.contextmanager
def connect(address: str) -> Iterator[None]:
    """Within this, jobs run on the cluster at `address`, or on a new one if it is "local"."""
    if address == "local":  # Keeps the cluster on loopback.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = import_ray()
    local = (
        {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
    )
    try:
        initialize(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"No Ray cluster answers at {address} ({error}). Start one, or pass --ray local."
        ) from error
    try:
        with running_on(RayExecutor()):
            yield
    finally:
        ray.shutdown()


class RayExecutor:
    """One task for each item. Ray runs it again if its worker dies."""

    shares_files = False

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        ray, items, said = import_ray(), iter(items), set[str]()
        task, wrapped = ray.remote(max_retries=_RETRIES)(_run), sent(work)
        ahead = 2 * int(ray.cluster_resources().get("CPU", 1))
        pending = deque(task.remote(wrapped, item) for item in itertools.islice(items, ahead))
        try:
            while pending:
                result, error, messages = ray.get(pending.popleft())
                for message in set(messages) - said:
                    said.add(message)
                    warn(message)
                if error is not None:
                    raise error
                pending.extend(task.remote(wrapped, item) for item in itertools.islice(items, 1))
                yield result
        except ray.exceptions.RayError as failure:
            raise RoboreelError(
                "A Ray task failed. Every node needs roboreel and the data, at the same path."
                f" {failure}"
            ) from failure
        finally:
            for reference in pending:
                ray.cancel(reference)


def _run(wrapped: list[Any], item: Any) -> tuple[Any, RoboreelError | None, list[str]]:
    """Our own errors and warnings travel back as values, so that they arrive as themselves."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            result, error = received(wrapped)(item), None
        except RoboreelError as failure:
            result, error = None, failure
    return result, error, [str(each.message) for each in caught if each.category is RoboreelWarning]
