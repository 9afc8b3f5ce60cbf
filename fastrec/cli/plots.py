"""Plots of learning curves, error by popularity and parameter sweeps. Requires the `plot` extra."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

lazy from matplotlib import rc_context
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from fastrec.cli.holdout import format_heading
from fastrec.cli.specs import format_value
from fastrec.errors import MissingDependencyError
from fastrec.utils.files import replace_atomically
from fastrec.utils.text import escape_control_characters
lazy from fastrec.evaluation.scoring import Evaluation, History
lazy from fastrec.evaluation.search import SearchResult
lazy from fastrec.utils.validation import check_choice

_CURVES = {"train_rmse": ("training", ".-"), "validation_rmse": ("validation", ".--")}
_MAX_LEGEND_ENTRIES = 12


def check_plot_path(path: str) -> None:
    check_choice("--plot suffix", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
    if find_spec("matplotlib") is None:
        raise MissingDependencyError("--plot requires Matplotlib: pip install matplotlib")


def plot_evaluation(
    path: str, results: dict[str, Evaluation], histories: dict[str, History], side: str | None
) -> None:
    """Plot the learning curves, and the error by the popularity of `side`, one color per model."""
    has_curves = any(_CURVES.keys() & history for history in histories.values())
    with _create_figure(path, max(1, has_curves + bool(side))) as panels:
        if has_curves or not side:
            _draw_curves(panels[0], results, histories)
        if side:
            _draw_bins(panels[-1], results, side)


def _draw_curves(axes: Axes, results: dict[str, Evaluation], histories: dict[str, History]) -> None:
    for index, (label, result) in enumerate(results.items()):
        name, color = escape_control_characters(label), f"C{index}"
        for key, (subset, style) in _CURVES.items():
            if errors := histories[label].get(key):
                epochs = range(1, len(errors) + 1)
                axes.plot(epochs, errors, style, color=color, label=f"{name}, {subset}")
        if result.rmse is not None:
            axes.axhline(result.rmse, color=color, ls=":", label=f"{name}, test")
    axes.locator_params("x", integer=True)
    axes.set(title="Learning curves", xlabel="epoch", ylabel="RMSE")


def _draw_bins(axes: Axes, results: dict[str, Evaluation], side: str) -> None:
    tables = {label: result.bins.to_rows() for label, result in results.items() if result.bins}
    tick_labels = {row["min_count"]: row["bin"] for rows in tables.values() for row in rows}
    edges = sorted(tick_labels)
    for label, rows in tables.items():
        ticks, errors = [edges.index(row["min_count"]) for row in rows], [r["rmse"] for r in rows]
        axes.plot(ticks, errors, "o-", label=escape_control_characters(label))
    axes.set_xticks(range(len(edges)), [tick_labels[edge] for edge in edges], rotation=30)
    axes.set(title="Error by popularity", xlabel=f"the {side}'s training ratings", ylabel="RMSE")


def plot_search(path: str, search: SearchResult, grid: dict[str, list[Any]]) -> None:
    """Plot the score along the grid's longest axis, with a line per combination of the others."""
    x_name, x_values = max(grid.items(), key=lambda axis: len(axis[1]))
    is_numeric = all(type(value) in (int, float) for value in x_values)
    lines: dict[str, list[tuple[float | str, float]]] = {}
    points = []
    for params, result in zip(search.candidates, search.results, strict=True):
        texts = {name: escape_control_characters(format_value(params[name])) for name in params}
        x = cast(float, params[x_name]) if is_numeric else texts[x_name]
        points.append((x, getattr(result, search.metric)))
        label = ", ".join(f"{name}={text}" for name, text in texts.items() if name != x_name)
        lines.setdefault(label, []).append(points[-1])
    with _create_figure(path, 1) as (axes,):
        for label, line in lines.items():
            xs, scores = zip(*(sorted(line) if is_numeric else line), strict=True)
            axes.plot(xs, scores, ".-", label=label if len(lines) <= _MAX_LEGEND_ENTRIES else None)
        best_label = f"best: {search.best_score:.4f}"
        axes.plot(*points[search.best_index], "k*", markersize=11, label=best_label)
        if is_numeric and _is_geometric(sorted(x_values)):
            axes.set_xscale("log")
            axes.set_xticks(x_values, [f"{value:g}" for value in x_values])
            axes.minorticks_off()
        elif all(type(value) is int for value in x_values):
            axes.locator_params("x", integer=True)
        y_label = format_heading(search.metric, search.results[0].k)
        axes.set(title=type(search.best_model).__name__, xlabel=x_name, ylabel=y_label)


def _is_geometric(values: list[float]) -> bool:
    return values[0] > 0 and values[-1] > 4 * values[len(values) // 2]


@contextmanager
def _create_figure(path: str, n_panels: int) -> Iterator[list[Axes]]:
    """Yield the axes of a new figure, and then save it to `path`."""
    image = io.BytesIO()
    with rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}):
        figure = Figure(figsize=(6.5 * n_panels, 4.5), layout="constrained")
        figure.subplots(1, n_panels)
        yield figure.axes
        for axes in figure.axes:
            axes.legend(fontsize="small")
        figure.savefig(image, format=Path(path).suffix[1:].lower(), dpi=130)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(image.getvalue())
