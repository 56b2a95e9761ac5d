"""How the cache's room is shared out, and won back."""

import logging
import shutil

import pytest

import roboreel
from roboreel._media.cache.entries import CacheEntry
from tests.fixtures import mcap
from tests.fixtures.lerobot import build
from tests.media.test_cache import FRAME_BYTES, disk_use, open_dataset, run_epoch


def test_a_mixture_gives_the_room_to_the_dataset_that_it_repeats_most(
    tmp_path, monkeypatch, decoded, caplog
):
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(45 * FRAME_BYTES))
    rare, common = (open_dataset(build(tmp_path / name, [40], gop=10)) for name in "ab")
    with caplog.at_level(logging.WARNING, "roboreel"):
        mixture = roboreel.Mixture([rare, common], weights=[1, 3])
    assert ["56%" in message for message in caplog.messages] == [True]
    run_epoch(mixture, shuffle=False, threads=0)
    decoded()
    common.batch(range(40))
    assert len(decoded()) <= 10  # The other's first group is stored whole, and takes some room.


def test_opening_many_datasets_does_not_survey_a_full_cache_for_each(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", "1kB")
    first, looks, size = build(tmp_path / "first", [2]), [], CacheEntry.size
    monkeypatch.setattr(CacheEntry, "size", lambda entry: looks.append(1) or size(entry))
    monkeypatch.setattr("roboreel._media.cache.plan._ENTRIES_FOR_EACH", 4)
    monkeypatch.setattr("roboreel._media.cache.plan._REST", 10**6)
    roboreel.Mixture([open_dataset(shutil.copytree(first, tmp_path / str(n))) for n in range(40)])
    assert len(looks) < 6 * 40


@pytest.mark.parametrize("options", [{}, {"mcap": mcap.TELEOP}, {"mcap": mcap.AIRBOT}])
def test_the_frames_of_replaced_files_make_room(tmp_path, cache_dir, monkeypatch, options):
    def fill(second):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        if not options:
            build(tmp_path / "data", [24], "v3.0" if second else "v2.1")
        elif options["mcap"] is mcap.TELEOP:
            mcap.write_mcap(tmp_path / f"data/{second}.mcap", mcap.teleop(24))
        else:
            for path in list(mcap.airbot_folder(tmp_path / "data", 8).glob("*.mcap")):
                path.rename(path.with_stem(f"{second}-{path.stem}"))
        dataset = roboreel.Dataset(roboreel.open(tmp_path / "data", **options))
        dataset.batch(range(len(dataset)))
        return {path for path in cache_dir.glob("*/frames/*/*") if not path.suffix}

    old = fill(False)
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(int(disk_use(cache_dir) * 1.2)))
    new = fill(True)
    assert (len(new), new & old) == (len(old), set())
