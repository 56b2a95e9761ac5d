"""Everything needed to open a training run's data again, in a worker or when it resumes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from roboreel._core.errors import UsageError
from roboreel._core.progress import Progress, no_progress
from roboreel._core.settings import Settings
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.spec import SourceSpec
from roboreel._integrations.lerobot.members import Member
from roboreel._media.resize import ResizeMode, typed_image_size
from roboreel._source.concatenation import concatenated
from roboreel._source.edits import edited, parse_edits
from roboreel._source.selection import episode_numbers, select
from roboreel._source.source import Source
from roboreel._storage.documents import read_json
from roboreel._storage.files import File

RECIPE_PATH = "meta/roboreel.json"


class Loading(Settings):
    """The `roboreel:` section."""

    image_size: Annotated[tuple[int, int] | None, BeforeValidator(typed_image_size)] = None
    resize: ResizeMode | None = None
    cache: bool = True
    on_mismatch: Literal["error", "trim"] = "error"
    format: str | None = None
    options: dict[str, Any] | None = None
    edits: Any = None
    shuffle: Literal[True, "rolling"] = True
    shuffle_window: Annotated[int, Field(gt=0)] | None = None
    echo: Annotated[int, Field(gt=0)] = 1
    processes: Annotated[int, Field(ge=0)] = 0
    image_transforms: list[Any] | dict[str, list[Any]] | None = None
    datasets: list[Member] | None = None
    fps: Annotated[float, Field(gt=0)] | None = None
    config: str | None = None
    overrides: list[str] | dict[str, Any] = Field(default=[])

    @property
    def is_one_source(self) -> bool:
        return not (self.datasets or self.config)


class Recipe(Settings):
    version: Literal[1] = 1
    paths: list[str]
    join: list[str] = Field(default=[])
    mcap: McapMapping | None = None
    loading: Loading = Loading()
    storage_options: dict[str, Any] | None = None
    before_edits: tuple[list[int | str] | None, list[int | str] | None] | None = None
    """The episodes that were chosen, and left out. LeRobot numbers only the edited ones."""

    @staticmethod
    def stored_in(folder: str | Path) -> Recipe:
        path = f"{folder}/{RECIPE_PATH}"
        return Recipe.parse(read_json(File.at(path)), path)

    def open(
        self,
        episodes: Sequence[int | str] | None,
        *,
        exclude: Sequence[int | str] | None = None,
        depth_unit: Any = "mm",
        progress: Progress = no_progress,
    ) -> Source:
        if not self.loading.is_one_source:
            raise UsageError("This meta folder is of a mixture, which only roboreel train reads.")
        spec = SourceSpec(
            self.paths,
            format=self.loading.format,
            options=self.loading.options,
            mcap=self.mcap,
            join=self.join,
            on_mismatch=self.loading.on_mismatch,
            depth_unit=depth_unit,
            storage_options=self.storage_options,
        )
        whole = concatenated(spec.members(progress))
        if self.before_edits is not None:
            edits = parse_edits(self.loading.edits, "edits")
            whole = edited(_chosen(whole, *self.before_edits), edits)
        return _chosen(whole, episodes, exclude)

    def dataset_options(self) -> dict[str, Any]:
        loading = self.loading
        return {
            "image_size": loading.image_size,
            "resize": loading.resize or "stretch",
            "cache": loading.cache,
        }


def _chosen(
    whole: Source, episodes: Sequence[int | str] | None, exclude: Sequence[int | str] | None
) -> Source:
    chosen = (
        whole.episode_indices.tolist() if episodes is None else episode_numbers(whole, episodes)
    )
    source = select(whole, sorted({*chosen} - {*episode_numbers(whole, exclude or ())}))
    source.scan_all()
    return source
