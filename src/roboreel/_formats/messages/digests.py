"""The digests of a mapping and its plan. An unfinished conversion stores them, so they stay."""

from __future__ import annotations

from typing import Any

import pydantic

from roboreel._formats.messages.cuts.settings import Cuts
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.messages.selectors import Images, Numbers, Task
from roboreel._formats.messages.survey import Plan
from roboreel._storage.cache_home import digest
from roboreel._storage.spelling import spelled, stored_fields

_FORMAT = 3
"""Raise it when alignment could give another result. Caches and unfinished conversions lapse."""

_FIRST_FIELDS: dict[type, str] = {
    McapMapping: (
        "states actions images features fps anchor clock max_age task_source task_metadata_name"
        " task_field task compute_quantiles shuffle_episodes shuffle_seed prefetch_items data_root"
        " concatenate"
    ),
    Numbers: "topic clock offset field names align hold initial",
    Images: "topic clock offset name align",
    Task: "topic",
    Cuts: "",
}
_JSON: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(Any)


def mapping_digest(mapping: McapMapping) -> str:
    return digest(_FORMAT, _JSON.dump_json(_plain(mapping)).decode())


def plan_digest(plan: Plan) -> str:
    vectors = {
        key: [spelled(part, "Dimensions", "names are_labels are_chosen context") for part in parts]
        for key, parts in plan.vectors.items()
    }
    cameras = {
        key: (spelled(found, "PictureFormat", "height width channels dtype"), unit, is_video)
        for key, (found, unit, is_video) in plan.cameras.items()
    }
    fields = "fps is_own_rate vectors cameras"
    return digest(spelled(plan, "Plan", fields, vectors=vectors, cameras=cameras))


def _plain(value: Any) -> Any:
    if type(value) in _FIRST_FIELDS:
        value = stored_fields(value, _FIRST_FIELDS[type(value)])
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list) else value
