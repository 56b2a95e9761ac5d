"""What a record says about its episode as a whole."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from roboreel._formats.rlds import tensors
from roboreel._formats.rlds.schema import Field
from roboreel._formats.rlds.shard import Shard
from roboreel.formats import DataError, decode_image, located


def read_metadata(fields: Sequence[Field], shard: Shard, record: int) -> dict[str, Any]:
    metadata = {}
    for field in fields:
        with located(field.path):
            if stored := shard.stored(field, record):
                name = field.path.removeprefix("episode_metadata/").replace("/", ".")
                metadata[name] = tensors.plain(field, stored)
    return metadata


def is_placeholder(camera: Field, fields: Sequence[Field], shard: Shard, record: int) -> bool:
    """Bridge fills an absent camera with black images, and clears `has_<camera>`.

    The flag alone does not tell: Octo's copy clears it for real cameras too.
    """
    name, frames = f"has_{camera.name.rpartition('/')[2]}", shard.frames(camera, record)
    flags = [field for field in fields if field.path == f"episode_metadata/{name}"]
    if not flags or camera.encoding != "image" or not shard.is_still(camera, frames):
        return False
    try:
        is_cleared = read_metadata(flags, shard, record).get(name) is False
        return is_cleared and _is_black(shard.image(camera, frames[0]))
    except DataError:  # It recurs for whoever asks for this frame or flag.
        return False


@functools.lru_cache(maxsize=8)
def _is_black(image: bytes) -> bool:
    return not decode_image(image).any()
