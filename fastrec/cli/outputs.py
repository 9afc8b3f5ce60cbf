"""The options that describe output files, and their validation before the work starts."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastrec.cli.options import make_option
from fastrec.errors import ArgumentValueError
from fastrec.io.writers import TEXT_FORMATS, Columns, get_output_format, write_rows
from fastrec.utils.files import expand_path, replace_atomically
lazy from fastrec.io.reading.sources import list_input_paths
lazy from fastrec.models import Model

_OUTPUT_HELP = "By its suffix: .csv, .tsv, .json, .jsonl or .parquet. By default CSV on stdout."
FORMAT_HELP = "The format of stdout, or of a file whose suffix names none."
_FORMAT = make_option("|".join(TEXT_FORMATS), FORMAT_HELP, "--format")

OutputFile = Annotated[str | None, make_option("FILE", _OUTPUT_HELP, "--output", "-o")]


@dataclass
class RowOutput:
    output: OutputFile = None
    format_name: Annotated[str | None, _FORMAT] = None

    def __post_init__(self) -> None:
        self.output_format = get_output_format(self.output, self.format_name)

    @property
    def is_terminal(self) -> bool:
        """Whether stdout is a terminal, and no option selects a file or a format."""
        return self.output is None and self.format_name is None and sys.stdout.isatty()

    def write_rows(self, chunks: Iterable[Columns], line_sql: str | None = None) -> None:
        write_rows(self.output, chunks, line_sql, self.format_name)


class _DryRun(Exception):
    """Exits `replace_atomically` before it replaces the target."""


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Raise if an output is not writable, is also an input, or is named twice."""
    targets = [path for path in outputs if path is not None and path != "-"]
    sources = [file for path in inputs if path and targets for file in list_input_paths(path)]
    for path in targets:
        if (target := expand_path(path)).is_file() and any(
            source.exists() and target.samefile(source) for source in sources
        ):
            raise ArgumentValueError(
                f"{path} is an input and would be overwritten; use another path"
            )
        with suppress(_DryRun), replace_atomically(path):
            raise _DryRun
    if len({expand_path(path).resolve() for path in targets}) < len(targets):
        raise ArgumentValueError(f"{targets[0]} is the path of two outputs")


def save_model(model: Model, path: str, include_history: bool) -> None:
    model.save("/dev/stdout" if path == "-" else path, include_history)


def describe_saved_model(path: str, has_history: bool, noun: str) -> str:
    return f"saved it as {path}, which holds {'the training' if has_history else 'no'} {noun}s"
