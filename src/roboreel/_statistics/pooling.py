"""Statistics of two sets of rows together, from those of each."""

from __future__ import annotations

import numpy as np

from roboreel._statistics.summary import Statistics


def pool(first: Statistics, second: Statistics) -> Statistics:
    """Count, min, max, mean and std. Quantiles cannot be pooled, so they are dropped."""
    count = first["count"] + second["count"]
    share = (second["count"] / count).item()
    step = second["mean"] - first["mean"]
    variance = (1 - share) * (first["std"] ** 2 + share * step**2) + share * second["std"] ** 2
    return {
        "count": count,
        "min": np.fmin(first["min"], second["min"]),
        "max": np.fmax(first["max"], second["max"]),
        "mean": first["mean"] + share * step,
        "std": np.sqrt(variance),
    }
