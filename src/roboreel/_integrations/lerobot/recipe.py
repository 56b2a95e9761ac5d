"""Everything needed to open a training run's data again, in a worker or when it resumes."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from roboreel._core.errors import UsageError
from roboreel._core.progress import Progress, no_progress
from roboreel._core.settings import Settings
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.spec import SourceSpec
from roboreel._integrations.lerobot.arguments import Arguments
from roboreel._integrations.lerobot.hub import find_dataset
from roboreel._media.resize import ResizeMode, typed_image_size
from roboreel._source.concatenation import concatenated
from roboreel._source.edits import edited, parse_edits
from roboreel._source.selection import episode_numbers, select
from roboreel._source.source import Source
from roboreel._storage.documents import read_json
from roboreel._storage.files import File, Folder, is_url
from roboreel._storage.yaml import parse_value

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


class Recipe(Settings):
    version: Literal[1] = 1
    paths: list[str]
    join: list[str] = Field(default=[])
    mcap: McapMapping | None = None
    loading: Loading = Loading()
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
        spec = SourceSpec(
            self.paths,
            format=self.loading.format,
            options=self.loading.options,
            mcap=self.mcap,
            join=self.join,
            on_mismatch=self.loading.on_mismatch,
            depth_unit=depth_unit,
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


def check_sections(arguments: Arguments) -> None:
    """Find the mistakes that show without LeRobot, which is slow to import."""
    loading = Loading.parse(arguments.sections.get("roboreel", {}), arguments.where("roboreel"))
    parse_edits(loading.edits, arguments.where("edits"))
    # Beside a checkpoint or its meta folder, the section may be a few overrides.
    is_whole = "config_path" not in arguments.flags and not _has_recipe(
        arguments.flags.get("dataset.root")
    )
    if is_whole and "mcap" in arguments.sections:
        McapMapping.parse(arguments.sections["mcap"], arguments.where("mcap"))


def make_recipe(
    arguments: Arguments, repo_id: str, root: str | None, revision: str | None
) -> Recipe:
    """From the sections, and LeRobot's `dataset` settings: those of a checkpoint if it resumes."""
    mcap, loading = (arguments.sections.get(name) for name in ("mcap", "roboreel"))
    if root is not None and _has_recipe(root):
        stored = json.loads(Recipe.stored_in(root).model_dump_json())
        stored["loading"] |= loading or {}
        return Recipe.parse(
            stored | ({"mcap": stored["mcap"] | mcap} if mcap and stored["mcap"] else {}),
            arguments.where("roboreel"),
        )

    settings = Loading.parse(loading or {}, arguments.where("roboreel"))
    names = _listed(repo_id)
    if mcap is None:
        is_other = settings.format is not None or settings.options is not None
        paths = [
            os.path.join(root or ".", name) if is_other else _find(name, root, revision)
            for name in names
        ]
        return Recipe(paths=[_absolute(path) for path in paths], loading=settings)
    mapping = McapMapping.parse(mcap, arguments.where("mcap"))
    roots = (
        _listed(mapping.data_root)
        if mapping.data_root
        else [os.path.join(root or ".", name) for name in names]
    )
    first, *others = (_absolute(path) for path in roots)
    for path in (first, *others):
        if not mapping.data_root and not is_url(path) and not os.path.exists(path):
            raise UsageError(
                f"{path} does not exist. The recordings are looked for in"
                " dataset.root/dataset.repo_id."
            )
    if mapping.concatenate:
        return Recipe(paths=[first, *others], mcap=mapping, loading=settings)
    return Recipe(paths=[first], join=others, mcap=mapping, loading=settings)


def _has_recipe(root: str | None) -> bool:
    return root is not None and os.path.exists(f"{root}/{RECIPE_PATH}")


def _absolute(path: str) -> str:
    return path if is_url(path) else Folder.at(path).path


def _find(name: str, root: str | None, revision: str | None) -> str:
    """A local folder is taken as it is, so that opening it can say what it lacks."""
    local = os.path.expanduser(os.path.join(root, name)) if root and "://" not in root else ""
    return local if os.path.exists(local) else find_dataset(name, root, revision)


def _listed(given: Any) -> list[str]:
    """A name, a list or mapping of names, or a list written as a string."""
    parsed = parse_value(given) if isinstance(given, str) and given.startswith("[") else given
    names = [str(name) for name in parsed] if isinstance(parsed, list | dict) else [str(parsed)]
    if not names:
        raise UsageError("dataset.repo_id is an empty list. Name a dataset.")
    return names
