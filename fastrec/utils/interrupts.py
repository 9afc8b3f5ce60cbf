"""Recovery of a KeyboardInterrupt that other code discards.

Python raises it in whichever code runs next, and some code discards exceptions: weakref callbacks
(importlib has one per import), `__del__` methods, and the bare `except` clauses in the
initialization of Cython modules, NumPy's included. A first call imports such modules lazily.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_raised_interrupts: ContextVar[list[BaseException] | None] = ContextVar("interrupts", default=None)


def raise_pending_interrupt() -> None:
    """Re-raise the exception, if any, that `preserve_interrupts` has recorded."""
    if raised := _raised_interrupts.get():
        raise raised[0]


@contextmanager
def preserve_interrupts(signal_number: int = signal.SIGINT) -> Iterator[None]:
    """Record any exception from the signal's handler, and re-raise it when the block exits.

    If other code discards it, the next `raise_pending_interrupt` raises it again.
    """
    handler, unraisable_hook = signal.getsignal(signal_number), sys.unraisablehook
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    raised = _raised_interrupts.get()
    raised = [] if raised is None else raised

    def record_interrupt(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except (KeyboardInterrupt, SystemExit) as interrupt:
            raised.append(interrupt)
            raise

    def report_other_exceptions(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_value not in raised:
            unraisable_hook(unraisable)

    token = _raised_interrupts.set(raised)
    try:
        sys.unraisablehook = report_other_exceptions
        signal.signal(signal_number, record_interrupt)
        yield
    finally:
        _raised_interrupts.reset(token)
        sys.unraisablehook = unraisable_hook
        signal.signal(signal_number, handler)
        if raised:  # also where an import converted it to another exception
            raise raised[0] from None
