"""`hf_dataset`: the rows as stored, without windows, transforms or video frames."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Array
from roboreel._core.optional import import_optional
from roboreel._integrations.lerobot.samples import LeRobotSamples
from roboreel._source.source import Source


class RawRows:
    def __init__(self, source: Source, *, cache: bool) -> None:
        self._source = source
        self._keys = [key for key, feature in source.features.items() if feature.dtype != "video"]
        self._samples = LeRobotSamples(source, None, None, keys=self._keys, cache=cache)

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = self._samples[index]
        return {key: sample[key] for key in self._keys}

    def __deepcopy__(self, memo: object) -> RawRows:
        """`datasets` copies a dataset's transform at every step, and these rows never change."""
        return self

    def as_hf_dataset(self) -> Any:
        """An image column holds row numbers, which become images as they are read."""
        datasets, source = import_optional("datasets", "hf_dataset"), self._source
        stored = [key for key in self._keys if key not in source.camera_keys]
        columns, rows = source.read(source.scan_all(), stored), np.arange(source.num_frames)
        table = pa.table({key: _arrow(columns.get(key, rows)) for key in self._keys})
        dataset = datasets.Dataset(table, fingerprint="roboreel")
        dataset.set_transform(self._as_tensors)
        return dataset

    def _as_tensors(self, batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
        torch, features = import_optional("torch", "hf_dataset"), self._source.features
        for key, values in batch.items():
            if key in features and features[key].is_camera:
                batch[key] = [sample[key] for sample in self._samples.__getitems__(values)]
            elif key in features and features[key].is_numeric:
                batch[key] = [torch.tensor(value) for value in values]
        return batch


def _arrow(values: Array) -> pa.Array:
    column = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
