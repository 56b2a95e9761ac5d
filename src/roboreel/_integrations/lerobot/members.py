"""The entries of `roboreel.datasets`, and opening them at one rate."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, model_validator

from roboreel._config.interpolation import beside
from roboreel._core.errors import UsageError, located
from roboreel._core.notices import warn
from roboreel._core.progress import Progress
from roboreel._core.settings import Settings
from roboreel._formats.messages.mapping import with_paths_beside
from roboreel._formats.spec import SourceSpec
from roboreel._integrations.lerobot.hub import find_dataset
from roboreel._source.edits import EDIT_NAMES, edited, edited_together, parse_edits
from roboreel._source.source import Source
from roboreel._storage.files import is_url


class Member(Settings):
    path: str | None = None
    repo_id: str | None = None
    revision: str | None = None
    probability: Annotated[float, Field(gt=0, le=1)] | None = None
    format: str | None = None
    options: dict[str, Any] | None = None
    mcap: dict[str, Any] | None = None
    join: list[str] = Field(default=[])
    episodes: list[int | str] | None = None
    exclude_episodes: list[int | str] | None = None
    edits: Any = None

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, given: Any) -> Any:
        """A path may stand alone, and an edit beside it."""
        if not isinstance(given, Mapping):
            return {"path": given}
        if not (own := [{name: given[name]} for name in given if name in EDIT_NAMES]):
            return given
        listed = given.get("edits") or []
        rest = {name: value for name, value in given.items() if name not in EDIT_NAMES}
        return rest | {"edits": [*(listed if isinstance(listed, list) else [listed]), *own]}

    def found(self, config: str) -> Member:
        """With paths that hold from any folder."""
        numbers = [each for each in self.episodes or () if isinstance(each, int) and each >= 0]
        chosen = numbers if numbers == self.episodes else None
        path = self.path or find_dataset(str(self.repo_id), None, self.revision, episodes=chosen)
        return self.model_copy(
            update={
                "path": absolute_beside(config, path),
                "repo_id": None,
                "join": [absolute_beside(config, each) for each in self.join],
                "mcap": self.mcap and with_paths_beside(self.mcap, config),
            }
        )


def absolute_beside(config: str, path: str) -> str:
    return path if is_url(path) else os.path.abspath(beside(config, path))


def check_members(members: Sequence[Member], where: str) -> None:
    if not members:
        raise UsageError(f"{where} is an empty list. Give each dataset as - path: FOLDER.")
    for number, member in enumerate(members):
        if (member.path is None) == (member.repo_id is None):
            raise UsageError(f"{where}[{number}] needs a path or a repo_id, and not both.")
        if (member.path or "").endswith((".yaml", ".yml")):
            raise UsageError(f"{where}[{number}]: name a shape_meta config as roboreel.config.")
        parse_edits(member.edits, f"{where}[{number}].edits")
    shares = [member.probability for member in members]
    if any(shares) and (None in shares or abs(sum(filter(None, shares)) - 1) > 0.011):
        raise UsageError(
            f"{where} has the probabilities {shares}. Give each dataset one, so that they add up"
            " to 1, or give none."
        )


def open_members(
    members: Sequence[Member], edits: Any, fps: float | None, progress: Progress, **shared: Any
) -> list[Source]:
    """`edits` are for all of them, after their own. `shared` goes to `SourceSpec`."""
    sources = []
    for number, member in enumerate(members):
        settings = member.model_dump(exclude={"repo_id", "revision", "probability", "edits"})
        with located(where := f"roboreel.datasets[{number}]"):
            source = SourceSpec(**settings, **shared).open(progress)
            source.scan_all()
        sources.append(edited(source, parse_edits(member.edits, f"{where}.edits")))
    left = edited_together(sources, parse_edits(edits, "edits"))
    for number, source in enumerate(sources):
        if number not in left or not left[number].num_frames:
            raise UsageError(f"roboreel.datasets[{number}]: no frame of {source.name} is left.")
    return _at_one_rate([left[number] for number in range(len(sources))], fps)


def _at_one_rate(sources: list[Source], fps: float | None) -> list[Source]:
    rates = [source.fps for source in sources]
    if fps is None and len(set(rates)) > 1:
        warn(
            f"The datasets run at {', '.join(f'{rate:g}' for rate in rates)} fps, so all get the"
            f" nearest steps at {min(rates):g}. Set roboreel.fps to choose. If actions are"
            " changes, give their dataset resample: {fps: ..., deltas: action}."
        )
    fps = fps or min(rates)
    return [source if source.fps == fps else source.resample(fps) for source in sources]
