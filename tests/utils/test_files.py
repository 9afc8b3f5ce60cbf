import errno
import os
import subprocess
import sys

import pytest

from fastrec.utils.files import replace_atomically


def test_the_target_is_unchanged_until_the_write_completes(write_file, tmp_path):
    path = write_file("old")
    path.chmod(0o640)
    with replace_atomically(path) as temporary:
        temporary.write_text("new")
        assert (path.read_text(), temporary.suffix) == ("old", ".csv")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_has_default_permissions(write_file, tmp_path):
    with replace_atomically(tmp_path / ("n" * 250)) as temporary:
        temporary.write_text("new")
    assert (tmp_path / ("n" * 250)).stat().st_mode == write_file("").stat().st_mode


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failure_leaves_only_the_old_file(write_file, tmp_path, error):
    path = write_file("old")
    with pytest.raises(type(error)) as caught, replace_atomically(path) as temporary:
        temporary.write_text("ne")
        raise error
    assert getattr(caught.value, "filename", str(path)) == str(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_symlink_is_followed(write_file, tmp_path):
    (tmp_path / "link").symlink_to(write_file("old"))
    with replace_atomically(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "table.csv").read_text() == "new"


@pytest.mark.parametrize(
    ("name", "error"),
    [("absent/file", FileNotFoundError), (".", IsADirectoryError), ("new/", IsADirectoryError)],
)
def test_errors_name_the_target(tmp_path, name, error):
    target = f"{tmp_path}/{name}"
    with pytest.raises(error) as caught, replace_atomically(target):
        pass
    assert caught.value.filename == target


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replace_atomically(tmp_path / "pipe") as temporary:
        assert temporary == tmp_path / "pipe"


def test_redirected_output_is_not_replaced(tmp_path):
    script = (
        "from fastrec.utils.files import replace_atomically\n"
        "with replace_atomically('/dev/stdout') as path: path.write_text('new')"
    )
    with open(tmp_path / "output", "w+") as output:
        subprocess.run([sys.executable, "-c", script], stdout=output, check=True)
        assert output.read() == "new"
