"""Hard limits on what a file may declare, all far above real data."""

from roboreel._core.errors import DataError

METADATA_BYTES = 2**31
BLOCK_BYTES = 2**30
"""One record, chunk or packet, compressed or not."""
HEADER_BYTES = 2**20
"""The header of a record in a ROS 1 bag."""
CHANNELS = 2**20
TABLE_COLUMNS = 2**12
IMAGE_PIXELS = 2**26
FEATURE_VALUES = 2**26
EPISODE_STEPS = 50_000_000
DATASET_ROWS = 2**36
NESTING = 64
COMPRESSION_RATIO = 1000
YAML_BYTES = 2**24
YAML_NODES = 1_000_000
"""With every alias written out."""


def enforce(what: str, found: float, limit: int) -> None:
    if not found <= limit:
        raise DataError(
            f"{what} is {found:,.0f}, over the limit of {limit:,}. The file is probably damaged.",
            "over-limit",
        )
