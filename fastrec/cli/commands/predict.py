from collections.abc import Iterator
from typing import Annotated

from typer import Argument
lazy import numpy as np

from fastrec.cli.inputs import FormatOptions, describe_columns
from fastrec.cli.options import ComputeOptions, ModelFile, Threads, make_option
from fastrec.cli.outputs import FORMAT_HELP, OutputFile, RowOutput, check_outputs
from fastrec.cli.terminal import print_status
from fastrec.errors import ArgumentValueError, InputValueError
from fastrec.io.writers import ROWS_PER_CHUNK, TEXT_FORMATS, Columns
from fastrec.utils.text import format_count
lazy from fastrec.io.reading import read_pairs
lazy from fastrec.utils.validation import check_choice

_NETFLIX_LINES = "if(starts_block, item::VARCHAR || ':' || chr(10), '') || prediction::VARCHAR"
_LAYOUTS = "kaggle", "netflix"
_FORMAT_HELP = f"{FORMAT_HELP} kaggle: Id,Rating. netflix: a block for each item."
_FORMAT = make_option("|".join(TEXT_FORMATS + _LAYOUTS), _FORMAT_HELP, "--format")
_INTERVAL_HELP = "Add the columns low and high, which cover this fraction of ratings, such as 0.9."


def run_command(
    *,
    model_file: ModelFile,
    pairs_file: Annotated[str, Argument(metavar="PAIRS", help="Rows of user,item[,time].")],
    output: OutputFile = None,
    layout: Annotated[str | None, _FORMAT] = None,
    interval: Annotated[float | None, make_option("COVERAGE", _INTERVAL_HELP)] = None,
    format_options: FormatOptions,
    threads: Threads = None,
) -> None:
    """Predict the rating of each (user, item) pair, or its score under a ranking model."""
    if layout is not None:
        check_choice("format", layout, TEXT_FORMATS + _LAYOUTS)
    destination = RowOutput(output, None if layout in _LAYOUTS else layout)
    is_netflix = layout == "netflix"
    if interval is not None and layout in _LAYOUTS:
        raise ArgumentValueError(f"--format {layout} has no columns for --interval")
    if interval is not None and not 0 < interval < 1:
        raise ArgumentValueError(
            f"--interval must lie between 0 and 1, such as 0.9, not {interval}"
        )
    if is_netflix and not (output_format := destination.output_format).is_delimited:
        raise ArgumentValueError(f"--format netflix is plain text, not {output_format.name}")
    check_outputs([output], [model_file, pairs_file])
    model = ComputeOptions(threads).load_model(model_file)
    predict_interval = getattr(model, "predict_interval", None)
    if interval is not None and predict_interval is None:
        raise InputValueError(
            f"{type(model).__name__} has no intervals; --interval needs bayesian or recommender"
        )
    pairs = read_pairs(pairs_file, model.id_types_, **format_options.get_reader_keywords())
    users, items = pairs.users, pairs.items
    n_unknown = np.count_nonzero(np.minimum(*model.rating_counts(users, items)) == 0)
    unknown = f"{n_unknown:,} with a user or an item that the model has no rating of"
    counts = f"{format_count(len(pairs), 'pair')}, {unknown}"
    print_status(f"{pairs_file}: {counts}{describe_columns(pairs)}")
    predictions = model.predict(users, items, pairs.times)
    columns: Columns = {"user": users, "item": items, "prediction": predictions}
    if layout == "kaggle":
        columns = {"Id": np.arange(1, len(pairs) + 1), "Rating": predictions}
    elif is_netflix:
        columns["starts_block"] = np.r_[True, items[1:] != items[:-1]]
        del columns["user"]
    elif interval is not None and predict_interval:
        bounds = predict_interval(users, items, interval, pairs.times)
        columns["low"], columns["high"] = map(np.ascontiguousarray, bounds)
    destination.write_rows(
        _split_columns(columns, len(pairs)), _NETFLIX_LINES if is_netflix else None
    )


def _split_columns(columns: Columns, n_rows: int) -> Iterator[Columns]:
    for start in range(0, max(n_rows, 1), ROWS_PER_CHUNK):
        yield {name: column[start : start + ROWS_PER_CHUNK] for name, column in columns.items()}
