"""A KeyboardInterrupt that other code discards still stops the call."""

import signal
import sys
import weakref
from contextlib import nullcontext, suppress

import pytest

import fastrec
from fastrec.utils import progress
from fastrec.utils.files import replace_atomically
from fastrec.utils.interrupts import preserve_interrupts


def interrupt_in_bare_except():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def interrupt_in_weakref_callback():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)


def interrupt_as_import_error():
    interrupt_in_bare_except()
    raise ImportError("initialization failed")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "interrupt",
    [interrupt_in_bare_except, interrupt_in_weakref_callback, interrupt_as_import_error],
)
def test_a_discarded_interrupt_stops_a_fit_at_its_next_epoch(interrupt):
    model, epochs, hook = fastrec.SGDFactorization(), [], sys.unraisablehook
    ratings = fastrec.generate_ratings(20, 10, 100)

    def report_epoch(amount):
        epochs.append(amount)
        interrupt()

    with progress.reporting(lambda *_: nullcontext(report_epoch)), pytest.raises(KeyboardInterrupt):
        model.fit(ratings)
    assert len(epochs) == 1 and not hasattr(model, "item_ids_")
    assert (signal.getsignal(signal.SIGINT), sys.unraisablehook) == (
        signal.default_int_handler,
        hook,
    )
    assert model.fit(ratings) is model


def test_a_discarded_interrupt_prevents_file_replacement(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with (
        pytest.raises(KeyboardInterrupt),
        preserve_interrupts(),
        replace_atomically(path) as temporary,
    ):
        temporary.write_text("new")
        interrupt_in_bare_except()
    assert path.read_text() == "old"
