"""A finding, and the remedy for each stable code."""

from __future__ import annotations

from dataclasses import dataclass

from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.memory_errors import memory_error
from roboreel._core.notices import Notice

_CONVERT = '"roboreel convert" writes a regular copy.'
_LEAVE = "Leave the episode out."
_COPY = "Copy the file again, or leave the episode out."
_LOOK = 'Look at it with "roboreel view", and leave the episode out if it is a fault.'

_REMEDIES = {
    _COPY: (
        "unreadable missing-file empty-file lfs-pointer cut-off damaged checksum undecodable"
        " missing-rows over-limit unreadable-data-file"
    ),
    "Correct the metadata.": (
        "bad-metadata path-escapes column-shape column-type missing-column unknown-task wrong-task"
    ),
    "If you need it, correct the files or the metadata.": "absent-feature",
    "Copy it again, unless its writer left out empty chunks.": "missing-chunk",
    "Leave split out of the options.": "no-split",
    "Restore the episode's own file, unless the two were recorded alike.": "linked-file",
    "Rename the folder.": "misnamed-folder",
    _CONVERT: (
        "stale-totals stale-length wrong-offsets wrong-pointer wrong-template wrong-episode-index"
        " wrong-picture-size unlisted-rows duplicate-listing video-rate dropped-frames trimmed"
    ),
    'Leave the episode out, or keep the common part with "roboreel convert --trim".': "frame-count",
    "Set image_size, or leave the episode out.": "picture-size",
    _LEAVE: (
        "non-finite null-values repeated-rows picture-format duplicate-episode bad-message"
        " zero-rotation no-partner empty-episode"
    ),
    "Change the mapping, or leave the episode out.": (
        "missing-topic no-messages no-such-field not-a-number not-a-picture missing-name width"
        " bad-schema unknown-encoding ambiguous-topic no-initial too-old short-stream"
        " silent-topic changing-names sources-differ"
    ),
    "Give that episode's span in a table, if it is worth keeping.": "unpaired-mark",
    "Correct the mapping's episodes, or their table.": "no-episodes bad-table overlapping-spans",
    "Choose two connected frames, or join a recording of the missing transform.": "no-transform",
    "Give the task a negative offset in the mapping.": "late-task",
    "Set channel_order in the mapping.": "channel-order",
    "Choose another clock or an offset in the mapping.": "clock clock-skew",
    "Choose another clock, cut there with clock_reset, or leave the episode out.": "clock-jump",
    "Set phase: camera, an anchor or fps in the mapping.": "repeated-frames",
    "List it under features, with a dtype.": "rounded-integers",
    "Restore or convert it, or move it out of the folder.": "skipped-file",
    'Run "ros2 bag reindex" there, if it is one bag.': "split-bag",
    "Copy it again, unless it was edited on purpose.": "message-count",
    "Set fps in the mapping, or leave the episode out.": "rate uneven-rate episode-rate rate-drift",
    "Set max_age to refuse such steps, or leave the episode out.": "gap stall",
    _LOOK: "jump black-frames frozen-camera lost-frames stale-values time-order unlisted-frames",
    "Train on 6D rotations, which have no sign.": "quaternion-flip",
    "Slice it out, or expect it to normalise to a constant.": "constant-dimension",
    "Give it a task, unless the policy takes no language.": "empty-task",
    'Run "roboreel stats --write".': "stored-statistics",
    'Train with use_relative_actions, or run "roboreel stats --write --absolute".': (
        "relative-statistics"
    ),
    'Repeat its "roboreel convert" command.': "unfinished",
}
REMEDIES = {code: remedy for remedy, codes in _REMEDIES.items() for code in codes.split()}


@dataclass(frozen=True)
class Finding:
    """An "error" keeps samples from loading or spoils training; a "warning" is worth a look."""

    code: str
    severity: str
    message: str
    episode: int | None = None
    feature: str | None = None

    @property
    def remedy(self) -> str:
        return REMEDIES.get(self.code, _LEAVE)

    @staticmethod
    def of(
        found: DataError | Notice, episode: int | None = None, feature: str | None = None
    ) -> Finding:
        if isinstance(found, Notice):
            return Finding(found.code, "warning", found.message, found.episode, found.feature)
        if lack := memory_error(found):  # The episode may be sound.
            raise lack
        message = found.problem if found.remedy == LEAVE_OUT else str(found)
        return Finding(found.code, "error", message, episode, feature)
