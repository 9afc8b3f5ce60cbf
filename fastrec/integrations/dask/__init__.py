"""Distributed execution on a Dask cluster, and data that no single machine holds."""

from fastrec.data.partitioned import PartitionedInteractions, PartitionedRatings
from fastrec.integrations.dask.client import connect, using
from fastrec.integrations.dask.parquet import recommend_to_parquet
from fastrec.integrations.dask.readers import read_interactions, read_ratings
from fastrec.models._core.checkpoints import use_checkpoints

__all__ = [
    "PartitionedInteractions", "PartitionedRatings", "connect", "read_interactions", "read_ratings",
    "recommend_to_parquet", "use_checkpoints", "using",
]  # fmt: skip
