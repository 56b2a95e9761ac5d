"""LeRobot datasets as a `Format`."""

from __future__ import annotations

from roboreel._core.errors import UsageError
from roboreel._formats.format import Format, Options
from roboreel._formats.lerobot.info import INFO_PATH, read_info
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._storage.folders import Folder


class LeRobotFormat(Format):
    name = "lerobot"

    def detect(self, root: Folder) -> bool:
        return root.has(INFO_PATH)

    def open(self, roots: list[Folder], options: Options) -> list[LeRobotReader]:
        if options or options.join:
            raise UsageError(
                f"{roots[0].path} is a LeRobot dataset, so it takes no mcap mapping and no join,"
                " and it has no options."
            )
        keeps_units = options.keep_units and _agree_in_units(roots)
        unit = options.depth_unit or (None if keeps_units else "mm")
        trim = options.on_mismatch == "trim"
        return [LeRobotReader(root, trim=trim, depth_unit=unit) for root in roots]


def _agree_in_units(roots: list[Folder]) -> bool:
    units = {(key, f.unit) for each in roots for key, f in read_info(each).features.items()}
    return len(units) == len(dict(units))
