"""Error messages, terminals, pipes and signals."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import fastrec
from fastrec import _kernels
from fastrec.cli.terminal import print_table

FASTREC = [sys.executable, "-m", "fastrec"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def python_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(fastrec.__file__).parents[1]), os.pathsep)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -m sgd -o out", "absent.csv: No such file"),
        ("train ratings.csv -m sgd:learning_rate=10 -o out", "learning_rate"),
        ("update absent test.csv -o out", "absent: No such file"),
        ("predict test.csv m", "not a fastrec model"),
        ("predict m test.csv --interval 0.9", "no intervals"),
        ("recommend m --user ann", "integers"),
        ("recommend m --user 99999999999999999999", "64 bits"),
        ("recommend m --users-file test.csv", "line 1: expected one id"),
        ("similar m --item heat", "integers"),
        ("explain m --user 1 --item heat", "integers"),
    ],
)
def test_invalid_input_is_reported_and_creates_no_file(get_error, line, message):
    before = sorted(os.listdir())
    assert message in get_error(line)
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    "line",
    [
        "train ratings.csv -m sgd -o ./ratings.csv",
        "train ratings.csv -m sgd --item-attributes test.csv:encoding=utf-8 -o test.csv",
        "train ratings.csv -m sgd -o absent/m",
        "train ratings.csv -m sgd -o .",
        "update m test.csv -o test.csv",
        "update m --remove-users-file test.csv -o test.csv",
        "similar m --item 1 -o m",
        "explain m --user 1 --item 1 -o m",
        "predict m test.csv -o test.csv",
        "predict m test.csv -o linked",
        "recommend m --all --titles test.csv -o test.csv",
        "tune train.csv -m sgd -g n_epochs=1,2 --test test.csv -o test.csv",
        "tune train.csv -m sgd -g n_epochs=1,2 -o both.png --plot both.png",
    ],
)
def test_an_invalid_output_is_rejected_before_any_read(get_error, line):
    os.link("m", "linked")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    is_unwritable = line.endswith(("absent/m", " ."))
    assert len(get_error(line, 1 if is_unwritable else 2).splitlines()) == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_file_in_an_input_directory_is_not_overwritten(run_cli, get_error):
    os.mkdir("pairs")
    run_cli("predict m test.csv -o pairs/part.parquet")
    assert "is an input" in get_error("predict m pairs -o pairs/part.parquet", 2)


def test_a_failed_write_preserves_the_old_output(get_error, monkeypatch):
    def raise_disk_full(source, stream):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr("shutil.copyfileobj", raise_disk_full)
    assert "out.csv: No space left" in get_error("predict m test.csv -o out.csv")
    assert Path("out.csv").read_text() == "old"


def test_help_does_not_import_numpy_rich_or_duckdb():
    command = [sys.executable, "-X", "importtime", *FASTREC[1:], "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "recommend" in process.stdout
    assert not loaded & {"numpy", "rich.console", "duckdb"}


def test_info_and_demo(run_cli, monkeypatch):
    assert _kernels.variant in run_cli("info").stdout
    monkeypatch.setattr("fastrec.cli.commands.demo._DATASET_SIZE", (80, 40, 1500))
    demo = run_cli("demo")
    assert "\nbayesian " in demo.stdout
    assert demo.stderr == ""


def run_in_terminal(line):
    leader, follower = os.openpty()
    environment, output = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(
        [*FASTREC, *line.split()], stdout=follower, stderr=follower, env=environment
    ):
        os.close(follower)
        with suppress(OSError):  # Linux raises EIO at the end of a pseudoterminal
            while block := os.read(leader, 4096):
                output += block
    os.close(leader)
    return output.decode()


@posix_only
def test_a_terminal_gets_progress_bars_and_escaped_titles():
    assert "━" in run_in_terminal("train ratings.csv -m sgd -o out")
    Path("titles.csv").write_text("item,title\n0,[red]x[/red] :smile: \x1b]0;y\n")
    output = run_in_terminal("recommend m --user 1 --allow 0 --include-rated --titles titles.csv")
    assert "[red]x[/red] :smile: \\x1b]0;y" in output
    assert "──" in output


@posix_only
def test_a_terminal_gets_text_unless_a_format_is_named(model):
    assert "──" in run_in_terminal("similar m --user 1")
    assert run_in_terminal("similar m --item 1 --format jsonl").startswith('{"query":1,')
    output = run_in_terminal("explain m --user 1 --item 2")
    assert output.splitlines() == repr(model.explain(1, 2)).splitlines()


def test_a_narrow_terminal_truncates_no_number(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["model", "RMSE", "MAE"], [["x" * 50, "0.8841 ±0.0014", "0.6725"]])
    output = capsys.readouterr().out
    assert "0.8841 ±0.0014   0.6725" in output
    assert output.count("x") == 50


def test_a_wide_table_is_split_to_the_terminal_width(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "24")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["model", "RMSE", "MAE", "NDCG"], [["sgd", "0.8841", "0.6725", "0.1979"]], n_keys=1)
    lines = [line for line in capsys.readouterr().out.splitlines() if "sgd" in line]
    assert lines == ["sgd     0.8841   0.6725", "sgd     0.1979"]


@posix_only
@pytest.mark.parametrize("line", ["recommend m --all", "info"])
def test_a_closed_pipe_exits_silently(line):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*FASTREC, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@posix_only
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_exits_silently_and_preserves_the_old_model(signal_number):
    line, old_bytes = "train ratings.csv -m sgd:n_epochs=1000000 -o m", Path("m").read_bytes()
    with subprocess.Popen(
        [*FASTREC, *line.split()],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"ratings" in process.stderr.readline()
        process.send_signal(signal_number)
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal_number
    assert Path("m").read_bytes() == old_bytes


@pytest.mark.parametrize("error_type", [TypeError, ValueError])
def test_a_bug_is_not_reported_as_invalid_input(run_cli, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type("a bug")

    monkeypatch.setattr(fastrec.Baseline, "train", raise_error)
    with pytest.raises(error_type, match="a bug"):
        run_cli("train ratings.csv -m baseline -o out")
