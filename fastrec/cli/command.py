"""The wrapper of every command: option groups, progress bars, warnings and errors."""

import functools
import inspect
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from fastrec.cli.terminal import print_status
from fastrec.errors import ArgumentTypeError, ArgumentValueError, InputError
from fastrec.utils.interrupts import preserve_interrupts
from fastrec.utils.progress_bars import show_progress
lazy from fastrec.parallel.threads import MAX_THREADS, use_threads
lazy from fastrec.utils.validation import check_integer

# The shell's convention: 128 plus the signal number.
_SIGINT_EXIT_CODE, _SIGPIPE_EXIT_CODE = 130, 141


class VariadicCommand(TyperCommand):
    """An option with a metavar such as "ID ..." takes each bare argument that follows it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, TyperOption)]
        by_name = {name: option for option in options if not option.is_flag for name in option.opts}
        groups: list[tuple[str | None, list[str]]] = []  # (variadic option or None, tokens)
        variadic_name, tokens = None, iter(args)
        for token in tokens:
            if token == "--":
                groups.append((None, [token, *tokens]))
            elif token.startswith("-") and not (variadic_name and token[1:2].isdigit()):
                name = token.partition("=")[0] if token.startswith("--") else token[:2]
                is_variadic = name in by_name and str(by_name[name].metavar).endswith(" ...")
                variadic_name = name if is_variadic else None
                groups.append((None, [token, *islice(tokens, token in by_name)]))
            else:
                groups.append((variadic_name, [token]))
        # If the options took every bare argument, the first that is a file is the positional one.
        if all(name or (group[0].startswith("-") and group[0] != "--") for name, group in groups):
            bare = [index for index, (name, _) in enumerate(groups) if name]
            for index in sorted(bare, key=lambda i: not os.path.isfile(groups[i][1][0]))[:1]:
                groups[index] = None, groups[index][1]
        expanded = [arg for name, group in groups for arg in [name, *group] if arg is not None]
        return super().parse_args(ctx, expanded)


def wrap_command(function: Callable[..., None]) -> Callable[..., None]:
    """Add error handling to `function`, and expand its dataclass parameters into their fields."""
    groups: dict[str, type] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
            parameters += inspect.signature(group).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(function)
    def run_command(**arguments: object) -> None:
        with (
            _report_input_errors(),
            preserve_interrupts(),
            preserve_interrupts(signal.SIGTERM),
            _report_warnings(),
            show_progress(),
            use_threads(_check_threads(arguments.get("threads"))),
        ):
            for name, group in groups.items():
                arguments[name] = group(**{f.name: arguments.pop(f.name) for f in fields(group)})
            function(**arguments)
            sys.stdout.flush()

    signature = inspect.Signature([param.replace(kind=param.KEYWORD_ONLY) for param in parameters])
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {param.name: param.annotation for param in parameters}
    return run_command


def _check_threads(threads: object) -> int | None:
    return None if threads is None else check_integer("--threads", threads, 1, MAX_THREADS)


@contextmanager
def _report_input_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(_SIGINT_EXIT_CODE) from None
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would raise a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_SIGPIPE_EXIT_CODE) from None
    except (InputError, OSError, MemoryError) as error:
        print_status(f"Error: {_format_error(error)}")
        is_usage = isinstance(error, ArgumentValueError | ArgumentTypeError)
        raise typer.Exit(2 if is_usage else 1) from None


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return str(error) or ("Out of memory" if isinstance(error, MemoryError) else repr(error))


@contextmanager
def _report_warnings() -> Iterator[None]:
    """Print each distinct warning once, on one line and without its source location."""
    print_once = functools.cache(print_status)

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        print_once(f"Warning: {' '.join(str(message).splitlines())}")

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        yield
