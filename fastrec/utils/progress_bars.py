"""Progress bars for a terminal or a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

lazy from IPython.display import DisplayHandle
lazy from rich import progress
lazy from rich.console import Console

from fastrec.utils.text import escape_control_characters
lazy from fastrec.utils.progress import Advance, reporting

_NOTEBOOK_REFRESH_SECONDS = 0.1


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a progress bar for each long task in a `with` block, such as a fit or a search.

    The bars go to a notebook's cell, or to stderr if it is a terminal, and are removed when their
    tasks end. Elsewhere nothing is written. It applies to the calling thread.

    Returns
    -------
    context manager

    Examples
    --------
    >>> with fastrec.show_progress():
    ...     model = fastrec.Recommender().fit(ratings)
    """
    if "ipykernel" in sys.modules and Console().is_jupyter:
        bars: _Bars = _NotebookBars()
    elif sys.stderr and sys.stderr.isatty():
        bars = _Bars()
    else:
        yield
        return
    with reporting(bars.show_task):
        yield


class _Bars:
    """One bar for each running task, in Rich's live terminal display."""

    def __init__(self) -> None:
        self.progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(file=sys.stderr, force_jupyter=False),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def show_task(self, label: str, total: float) -> Iterator[Advance]:
        if total <= 1:
            yield lambda amount: None
            return
        task_id = self.progress.add_task(escape_control_characters(label), total=total)

        def advance(amount: float) -> None:
            self.progress.advance(task_id, amount)
            self.update_display()

        try:
            self.update_display()
            yield advance
        finally:
            self.progress.remove_task(task_id)
            if not self.progress.task_ids:
                self.clear_display()

    def update_display(self) -> None:
        self.progress.start()  # its thread redraws until `stop`

    def clear_display(self) -> None:
        self.progress.stop()


class _NotebookBars(_Bars):
    """The same bars in one updatable output. Rich's own notebook display needs ipywidgets."""

    _handle: DisplayHandle | None = None
    _is_visible = False
    _next_refresh_time = 0.0

    def update_display(self) -> None:
        if monotonic() < self._next_refresh_time:
            return
        self._next_refresh_time, self._is_visible = monotonic() + _NOTEBOOK_REFRESH_SECONDS, True
        table = self.progress.make_tasks_table(self.progress.tasks)
        if self._handle is None:
            self._handle = DisplayHandle()
            self._handle.display(table)
        else:
            self._handle.update(table)

    def clear_display(self) -> None:
        if self._handle is not None and self._is_visible:
            self._is_visible = False
            self._handle.update({"text/plain": ""}, raw=True)
