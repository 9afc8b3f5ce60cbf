"""Spark's side of the cluster jobs."""

import os
import time

import numpy as np

from benchmarks.comparison.measures import Result
from benchmarks.support import datasets
from benchmarks.support.clusters import ensure_parquet_split


def time_spark_als(data: str, n_threads: int) -> Result:
    """From Parquet to a fitted model, after a small fit has warmed up the JVM."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Spark runs a task on each core
    settings = {"driver.memory": "12g", "driver.host": "127.0.0.1", "ui.enabled": "false"}
    settings |= {"driver.bindAddress": "127.0.0.1", "sql.shuffle.partitions": str(2 * n_threads)}
    builder = SparkSession.builder.master(f"local[{n_threads}]")
    spark = builder.config(
        map={f"spark.{key}": value for key, value in settings.items()}
    ).getOrCreate()
    directory = ensure_parquet_split(datasets.GENERATED_SIZES[data][2])
    blocks = {"numUserBlocks": 2 * n_threads, "numItemBlocks": 2 * n_threads}
    als = ALS(rank=32, maxIter=10, regParam=0.05, seed=0, **blocks)
    test = spark.read.parquet(str(directory / "test"))
    als.fit(test.limit(5000))
    start = time.perf_counter()
    model = als.fit(spark.read.parquet(str(directory / "train")))
    seconds, rows = time.perf_counter() - start, model.transform(test).toPandas()
    predicted = rows["prediction"].fillna(rows["rating"].mean()).clip(1, 5)
    blas = (
        spark.sparkContext._jvm.dev.ludovic.netlib.blas.BLAS.getInstance()
        .getClass()
        .getSimpleName()
    )
    return {
        "seconds": seconds,
        "rmse": float(np.sqrt(((predicted - rows["rating"]) ** 2).mean())),
        "note": blas,
    }
