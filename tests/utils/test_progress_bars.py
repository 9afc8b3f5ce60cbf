"""`show_progress` in a real terminal, a pipe and a Jupyter kernel."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
from jupyter_client.manager import start_new_kernel

SETUP = "import fastrec; ratings = fastrec.generate_ratings(200, 80, 4000)\n"
FIT = "fastrec.BayesianFactorization(n_sweeps=20).fit(ratings)\n"
FIT_WITH_BARS = f"with fastrec.show_progress(): {FIT}"
FAILING_TASK = """
from fastrec.utils.progress import track_progress
with fastrec.show_progress(), track_progress("Failing", 2):
    raise KeyError
"""
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def run_in_terminal(code):
    """Return what `code` writes to stderr, which is a pseudoterminal."""
    leader, follower = os.openpty()
    command, environment = [sys.executable, "-c", SETUP + code], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=follower, env=environment), open(leader, "rb", 0) as file:
        os.close(follower)
        output = b""
        with suppress(OSError):  # how Linux reports the end of the output
            while chunk := file.read(4096):
                output += chunk
    return output.decode()


def test_a_terminal_shows_bars_only_inside_the_block():
    output = run_in_terminal(f"{FIT_WITH_BARS}import os; os.write(2, b'END')\n{FIT}")
    assert "Gibbs sampling" in output and output.endswith("END")
    assert output.rindex(SHOW_CURSOR) > output.rindex(HIDE_CURSOR)


def test_an_error_restores_the_cursor():
    output = run_in_terminal(FAILING_TASK)
    assert output.rindex(HIDE_CURSOR) < output.rindex(SHOW_CURSOR) < output.index("Traceback")


def test_a_pipe_gets_no_output():
    process = subprocess.run([sys.executable, "-c", SETUP + FIT_WITH_BARS], capture_output=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")


@pytest.fixture(scope="module")
def run_cell():
    """Provide a function that runs code in a kernel, and returns its outputs as (type, content)."""
    manager, client = start_new_kernel()

    def execute_code(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
        outputs = [(message["msg_type"], message["content"]) for message in messages]
        return [output for output in outputs if output[0] not in ("status", "execute_input")]

    try:
        execute_code(SETUP)
        execute_code("from fastrec.utils import progress_bars")
        execute_code("progress_bars._NOTEBOOK_REFRESH_SECONDS = 0")  # no frame is skipped
        yield execute_code
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_notebook_updates_one_output_and_clears_it(run_cell):
    assert run_cell(f"model = {FIT}") == []
    outputs = run_cell(FIT_WITH_BARS)
    types, contents = zip(*outputs, strict=True)
    assert types[0] == "display_data" and set(types[1:]) == {"update_display_data"}
    assert len({content["transient"]["display_id"] for content in contents}) == 1
    frames = [content["data"].get("text/html", "") for content in contents]
    assert any("Gibbs sampling" in frame and "50%" in frame for frame in frames)
    assert contents[-1]["data"] == {"text/plain": ""}


def test_an_error_clears_the_notebook_output(run_cell):
    (_, first), (_, last), (_, error) = run_cell(FAILING_TASK)
    assert "Failing" in first["data"]["text/plain"]
    assert (last["data"], error["ename"]) == ({"text/plain": ""}, "KeyError")
