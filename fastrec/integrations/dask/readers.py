"""The readers of data that no single process holds."""

from typing import Any, Unpack, cast

from fastrec.data.interactions import EventWeights
from fastrec.data.partitioned import (
    PartitionedFeedback,
    PartitionedInteractions,
    PartitionedRatings,
)
from fastrec.data.ratings import Sentinels
from fastrec.data.scale import Scale
from fastrec.errors import InputTypeError, InputValueError
from fastrec.integrations.dask.cluster import Cluster, import_distributed
from fastrec.integrations.dask.executor import DaskExecutor
from fastrec.integrations.dask.shards import DaskShards
from fastrec.io.reading.chunks import check_files, list_files, plan_chunks
from fastrec.io.reading.options import TextOptions, parse_options
from fastrec.io.reading.partitioned import ChunkReader, read_partitions
from fastrec.io.reading.sources import is_path
from fastrec.parallel.executor import get_active_executor
from fastrec.parallel.shards import Shards
from fastrec.utils.typing import ColumnSpec, IdTypes


def read_ratings(
    path: object,
    columns: ColumnSpec = None,
    id_types: IdTypes = None,
    *,
    encoding: str | None = None,
    rating_scale: Scale | None = None,
    missing_values: Sentinels = None,
    n_partitions: int | None = None,
    **text_options: Unpack[TextOptions],
) -> PartitionedRatings:
    """Read ratings on the workers of a cluster, where they stay.

    The cluster is that of `using` or `connect`, or else Dask's default client.

    Parameters
    ----------
    path : path, list of paths or Dask frame
        A directory, a glob or a file, as in `fastrec.read_ratings`. The caller and every worker
        must see it at the same path.
    columns, id_types, encoding, rating_scale, missing_values, text_options
        As in `fastrec.read_ratings`, whose rules for ids, repeats and bad values apply.
    n_partitions : int, optional
        By default the lowest power of two that gives each at most 8 million rows.

    Returns
    -------
    PartitionedRatings

    Raises
    ------
    InputError
        If there is no client, or as in `fastrec.read_ratings`.
    """
    options = parse_options(("user", "item", "rating"), columns, id_types, encoding, text_options)
    reader = ChunkReader(options, rating_scale, missing_values)
    return cast(PartitionedRatings, _read_table(path, reader, n_partitions))


def read_interactions(
    path: object,
    columns: ColumnSpec = None,
    id_types: IdTypes = None,
    *,
    event_weights: EventWeights = None,
    encoding: str | None = None,
    n_partitions: int | None = None,
    **text_options: Unpack[TextOptions],
) -> PartitionedInteractions:
    """Read clicks, plays or purchases on the workers of a cluster, where they stay.

    Parameters
    ----------
    path, n_partitions
        As in `read_ratings`.
    columns, id_types, event_weights, encoding, text_options
        As in `fastrec.read_interactions`.

    Returns
    -------
    PartitionedInteractions

    Raises
    ------
    InputError
        If there is no client, or as in `fastrec.read_interactions`.
    """
    options = parse_options(("user", "item"), columns, id_types, encoding, text_options)
    reader = ChunkReader(options, event_weights=event_weights)
    return cast(PartitionedInteractions, _read_table(path, reader, n_partitions))


def _read_table(source: Any, reader: ChunkReader, n_partitions: int | None) -> PartitionedFeedback:
    cluster = _get_cluster()
    import_distributed("dask.dataframe")
    sources: Shards[Any]
    if is_path(source):
        check_files(files := list_files(source), reader.options)
        sources = DaskShards(cluster, []).distribute(plan_chunks(files, reader.options))
    elif hasattr(type(source), "to_delayed") and hasattr(source, "columns"):
        with cluster.activate_client() as client:
            sources = DaskShards(cluster, client.compute(source.to_delayed()))
    else:
        actual = (
            "an empty " * (isinstance(source, list | tuple) and not source) + type(source).__name__
        )
        raise InputTypeError(f"Expected a path or a Dask frame, not {actual}.")
    return read_partitions(sources, reader, n_partitions)


def _get_cluster() -> Cluster:
    if isinstance(executor := get_active_executor(), DaskExecutor):
        return executor.cluster
    try:
        return Cluster(import_distributed().default_client())
    except ValueError:
        raise InputValueError(
            "Partitioned data needs a cluster. Read it inside `with connect(address):` or "
            "`with using(client):`"
        ) from None
