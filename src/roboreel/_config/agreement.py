"""Whether a directory has the columns and cameras that `shape_meta` says."""

from __future__ import annotations

import math

from roboreel._config.camera_names import role_of
from roboreel._config.directories import Directory
from roboreel._core.errors import DataError, UsageError
from roboreel._core.feature import Feature
from roboreel._core.notices import warn


def check_directory(directory: Directory, *, with_images: bool) -> None:
    entry = directory.entry
    stated = (entry.settings.lerobot_ds_version or "").lstrip("v")
    if stated and directory.version and stated[0] != directory.version[1]:
        warn(
            f"{entry.where}.lerobot_ds_version is {stated}, but {directory.source.name} is"
            f" {directory.version}. It is read as what it is."
        )
    _check_numbers(directory)
    if with_images:
        _check_images(directory)


def _feature(directory: Directory, where: str, key: str) -> Feature:
    try:
        return directory.source.feature(directory.column(key))
    except (DataError, UsageError) as error:
        raise UsageError(f"{where}: {error}") from error


def _check_numbers(directory: Directory) -> None:
    entry, name = directory.entry, directory.source.name
    for kind in ("action", "state"):
        for number, part in enumerate(getattr(entry.settings.shape_meta, kind)):
            where = f"{entry.where}.shape_meta.{kind}[{number}] (part {part.key!r})"
            for column, start, width in part.slices:
                feature = _feature(directory, where, column)
                if not feature.is_numeric:
                    raise UsageError(
                        f"{where}: {column} is {feature.dtype} in {name}, not numbers."
                    )
                if start + width > (size := math.prod(feature.shape)):
                    raise UsageError(
                        f"{where}: start_index {start} and raw_shape {width} reach to"
                        f" {start + width}, but {column} has {size} values in {name}."
                    )


def _check_images(directory: Directory) -> None:
    source, listed = directory.source, directory.entry.settings.shape_meta.images
    is_by_role = any(role_of(image.column) for image in listed)
    if is_by_role and directory.images and not any(image.column for image in directory.images):
        raise UsageError(
            f"{directory.entry.where}.shape_meta.images: {source.name} has no camera for any of"
            f" these roles. It has {source.camera_keys}; name one in lerobot_key."
        )
    for number, image in enumerate(directory.images):
        where = f"{directory.entry.where}.shape_meta.images[{number}] (part {image.key!r})"
        if image.column is None or not source.num_frames:
            continue
        if not _feature(directory, where, image.column).is_camera:
            raise UsageError(f"{where}: {image.column} is no camera in {source.name}.")
        for other in image.alternatives:
            if other in source.features and not source.features[other].is_camera:
                raise UsageError(f"{where}: {other} is no camera in {source.name}.")
            if other not in source.features:
                warn(f"{where}: {source.name} has no {other}, so that alternative is not drawn.")
        found = source.frame_spec(directory.column(image.column), 0).planar_shape
        if image.raw_shape not in (None, found):
            raise UsageError(
                f"{where}: raw_shape is {list(image.raw_shape or ())}, but the images in"
                f" {source.name} are {list(found)}. Correct it, or leave it out."
            )
        if image.shape[0] != found[0]:
            raise UsageError(
                f"{where}: shape has {image.shape[0]} channels, but the images have {found[0]}."
            )
