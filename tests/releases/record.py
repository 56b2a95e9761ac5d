"""`make record-release`: store what the installed version writes and gives, for later ones."""

import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import roboreel
from tests.releases import cases, inputs

RELEASES = Path(__file__).parent


def record(release):
    if release.exists():
        sys.exit(f"{release} exists, and a release is recorded only once. Raise the version first.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ.update(ROBOREEL_CACHE_DIR=str(scratch / "cache"), ROBOREEL_CACHE_SIZE="1GB")
        staged = scratch / "release"
        _write_inputs(scratch / "inputs")
        # An archive keeps empty folders, and every byte, whatever Git does to line endings.
        shutil.make_archive(staged / "inputs", "zip", scratch / "inputs")
        for case in cases.CASES:
            found = cases.results(case, unpack(staged, scratch / case))
            np.savez_compressed(staged / f"{case}.npz", **found)
        shutil.move(staged, release)


def unpack(release, folder):
    shutil.unpack_archive(release / "inputs.zip", folder)
    return folder


def _write_inputs(folder):
    inputs.write_datasets(folder)
    inputs.write_configs(folder)
    inputs.write_processors(folder)
    inputs.write_loader_states(folder)
    inputs.write_recipes(folder)
    inputs.write_unfinished_conversions(folder)


if __name__ == "__main__":
    warnings.simplefilter("error", roboreel.RoboreelWarning)
    os.environ.setdefault("SVT_LOG", "1")
    record(RELEASES / roboreel.__version__)
