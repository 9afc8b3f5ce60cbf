import pytest

from fastrec.utils import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/a/b", {"a/memory.max": "1000", "a/b/memory.max": "max"}),
        ("4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": "1000"}),
        ("4:cpu,memory:/docker/a", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_cgroup_memory_limits_are_read(tmp_path, membership, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.read_cgroup_limits(tmp_path)) == [1000]
