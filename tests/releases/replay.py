"""`roboreel convert`, run so that its source has the same path and file times everywhere.

The marker of an unfinished conversion holds digests of both. The path leads through the process's
link to its working directory. A change time cannot be set, so `os.stat` reports a fixed one.
"""

import os
import runpy
import subprocess
import sys
from pathlib import Path

HERE = "/proc/self/cwd"
KILLED = 9
_TIMES = {"st_mtime_ns": 1_700_000_000 * 10**9, "st_ctime_ns": 1_700_000_001 * 10**9}


def convert(folder, source, *arguments, kill_after=None):
    """Paths are relative to `folder`. `kill_after` counts episodes."""
    argv = [sys.executable, __file__, str(kill_after or 0), f"{HERE}/{source}", *arguments]
    return subprocess.run(
        argv, cwd=folder, capture_output=True, text=True, timeout=600, check=False
    )


def _fix_times(source):
    files = {(each.st_dev, each.st_ino) for each in map(os.stat, Path(source).rglob("*"))}

    def fixed(stat):
        def call(*arguments, **options):
            status = stat(*arguments, **options)
            if (status.st_dev, status.st_ino) not in files:
                return status
            fields, named = status.__reduce__()[1]
            return os.stat_result(fields, named | _TIMES)

        return call

    os.stat, os.fstat = fixed(os.stat), fixed(os.fstat)


def _kill_after(episodes):
    """Just before the rows of the next episode are moved into place."""
    moved = []

    def audit(event, arguments):
        if event == "os.rename" and Path(arguments[1]).match("data/*/*.parquet"):
            moved.append(arguments[1])
            if len(moved) > episodes:
                os._exit(KILLED)

    sys.addaudithook(audit)


if __name__ == "__main__":
    _, kill_after, source, *rest = sys.argv
    _fix_times(source)
    if int(kill_after):
        _kill_after(int(kill_after))
    sys.argv = ["roboreel", "convert", source, *rest]
    runpy.run_module("roboreel", run_name="__main__")
