"""Small stand-ins for an episode's images, curves and timing, for the HTML report."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import simplejpeg

from roboreel._core.arrays import Array, Ints, run_at
from roboreel._formats.messages.clocks import SECOND
from roboreel._tools.contact_sheet import as_rgb

_POINTS = 96
_MOST_CURVES = 32


def film_strip(frames: Array) -> str:
    return _base64(
        simplejpeg.encode_jpeg(
            np.concatenate(list(as_rgb(frames)), axis=1), 70, colorsubsampling="420"
        )
    )


def curves(columns: Mapping[str, Array]) -> dict[str, Any]:
    """State and action on a scale of bytes. Each point is its stretch's extreme, so spikes show."""
    keys = [key for key in columns if key in ("observation.state", "action")] or list(columns)[:2]
    return {key: _curve(columns[key]) for key in keys if columns[key].size}


def _curve(column: Array) -> dict[str, Any]:
    values = column.reshape(len(column), -1)[:, :_MOST_CURVES].astype(float)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    starts = np.unique(np.linspace(0, len(values), _POINTS, endpoint=False).astype(int))
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    middle = np.median(values, axis=0)
    points = np.where(high - middle > middle - low, high, low)
    least, most = float(values.min()), float(values.max())
    scaled = np.rint((points - least) / ((most - least) or 1) * 255).astype(np.uint8)
    return {"low": least, "high": most, "lines": [_base64(line.tobytes()) for line in scaled.T]}


def timing(stamps: Mapping[str, Ints]) -> dict[str, Any]:
    """For each stream, the longest interval in each stretch of time, in tenths of its usual one."""
    start = min(own[0] for own in stamps.values())
    end = max(own[-1] for own in stamps.values())
    edges = start + np.linspace(0, end - start, _POINTS + 1).astype(np.int64)
    found = {}
    for stream, own in stamps.items():
        intervals = np.diff(own, append=own[-1])
        usual = max(1.0, float(np.median(intervals)))
        firsts = (run_at(own, edges[:-1])).clip(0)
        longest = np.maximum.reduceat(intervals, firsts) * (
            (edges[1:] > own[0]) & (edges[:-1] < own[-1])
        )
        found[stream] = {
            "rate": SECOND / usual,
            "intervals": _base64((10 * longest / usual).clip(0, 255).astype(np.uint8).tobytes()),
        }
    return found


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
