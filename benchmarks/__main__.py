"""Run the comparisons and print the table: `python -m benchmarks [NAME...]`."""

import importlib
import importlib.metadata
import platform
import sys

from benchmarks.harness import CORES

PACKAGES = [
    "lerobot",
    "torchcodec",
    "av",
    "numpy",
    "pyarrow",
    "rosbags",
    "mcap-data-loader",
    "albumentations",
    "llvmlite",
]
MODULES = [
    "loading",
    "augmentation",
    "cores",
    "recordings",
    "jpegs",
    "rlds",
    "long_recordings",
    "arrays",
    "writing",
    "processing",
    "scale",
    "shuffling",
    "views",
]


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main(wanted):
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    print(f"{CORES} cores, Python {platform.python_version()}, {versions}\n")
    print("| work | roboreel | peer | ratio | note |\n|---|---|---|---|---|", flush=True)
    for name in MODULES:
        for suite in importlib.import_module(f"benchmarks.{name}").SUITES:
            if wanted and not {name, f"{name}.{suite.__name__}"} & set(wanted):
                continue
            for row in suite():
                peer = f"{number(row.peer)} ({row.peer_name})" if row.peer else ""
                ratio = f"{number(row.ratio)}x" if row.peer else ""
                cells = [row.work, f"{number(row.ours)} {row.unit}", peer, ratio, row.note]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
