"""The command line: argument parsing and output only.

NumPy, Rich, DuckDB and the models are imported lazily, so that ``--help`` is fast. The annotations
of commands and option classes are evaluated at startup, and must not name a lazy import.
"""

import os
import signal
import sys
from typing import Annotated

import typer

from fastrec import __version__
from fastrec.cli.command import VariadicCommand, wrap_command
from fastrec.cli.commands import (
    demo,
    evaluate,
    explain,
    info,
    models,
    predict,
    recommend,
    similar,
    train,
    tune,
    update,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS = demo, train, update, predict, recommend, similar, explain, evaluate, tune, models, info
for _module in _COMMANDS:
    _name = _module.__name__.rpartition(".")[2]
    app.command(_name, cls=VariadicCommand)(wrap_command(_module.run_command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fastrec {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version.")


@app.callback()
def _parse_global_options(version: Annotated[bool, _VERSION] = False) -> None:
    """Fast, accurate recommendations. Start with `fastrec demo`."""


def main() -> None:
    """Run the command line on `sys.argv`, and exit with its status."""
    # SystemExit unwinds the stack, which removes any partially written file.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 (None if it is closed)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="fastrec")
