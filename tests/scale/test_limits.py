"""A container's limits, and the one budget of the caches in memory."""

import os

import pytest

from roboreel._core import resources
from roboreel._core.threads import core_count
from roboreel._sampling.ranks import default_threads
from roboreel._storage import lru, shared

GIB = 1 << 30
V1 = "5:cpuset:/\n4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/"
MACHINES = {
    "v2": ("0::/", {"cpu.max": "250000 100000", "memory.max": GIB}, 3, GIB),
    "v2 unlimited": ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 64 * GIB),
    "v2 limited above": (
        "0::/job/step",
        {"job/cpu.max": "50000 100000", "job/step/cpu.max": "800000 100000"}
        | {"job/memory.max": 2 * GIB, "job/step/memory.max": "max"},
        1,
        2 * GIB,
    ),
    "v1 seen from inside": (
        V1,
        {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}
        | {"memory/memory.limit_in_bytes": GIB},
        4,
        GIB,
    ),
    "v1 unlimited": (
        V1,
        {"cpu/docker/a/cpu.cfs_quota_us": -1, "cpu/docker/a/cpu.cfs_period_us": 100000}
        | {"memory/docker/a/memory.limit_in_bytes": 2**63 - 4096},
        64,
        64 * GIB,
    ),
    "no control groups": ("", {}, 64, 64 * GIB),
}


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """Puts this process into control groups on a machine of 64 cores and 64 GiB."""

    def contain(groups, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (named | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n" if text else "")
        monkeypatch.setattr(resources, "_ROOT", tmp_path)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
        monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": GIB, "SC_PHYS_PAGES": 64}.get)
        forget()

    def forget():
        resources.cpu_quota.cache_clear()
        resources.memory_limit.cache_clear()

    yield contain
    forget()


@pytest.mark.parametrize("machine", MACHINES)
def test_limits_are_those_of_the_container(contain, machine):
    groups, files, cores, memory = MACHINES[machine]
    contain(groups, files)
    assert (core_count(), resources.memory_limit()) == (cores, memory)
    assert default_threads() == min(cores, 16)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="columns always lie on disk here")
def test_columns_go_to_disk_before_they_fill_a_container(contain, monkeypatch):
    contain("0::/", {"memory.max": GIB})
    monkeypatch.setattr(shared, "_allocator", shared._Allocator())
    tables = [shared.SharedArrays({"x": ((100 << 20,), "uint8")}) for _ in range(4)]
    files = [os.readlink(f"/proc/self/fd/{table._segment.descriptor}") for table in tables]
    assert ["memfd" in file for file in files] == [True, True, False, False]


def test_caches_share_one_budget_and_the_fullest_gives_way(contain, monkeypatch):
    contain("0::/", {"memory.max": 16_000})
    monkeypatch.setattr(lru, "_memory_caches", [])
    indexes, chunks = lru.MemoryCache(900, len), lru.MemoryCache(900, len)
    for cache, count in (indexes, 3), (chunks, 50):
        for key in range(count):
            cache.get(key, lambda: bytes(100))
    assert [key for key in range(50) if indexes.knows(key)] == [0, 1, 2]
    assert [key for key in range(50) if chunks.knows(key)] == list(range(43, 50))
