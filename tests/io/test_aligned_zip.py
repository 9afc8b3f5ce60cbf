import io
import mmap
from zipfile import ZipFile

import numpy as np
import pytest

from fastrec.io.aligned_zip import ALIGNMENT, read_member, write_members

ARRAYS = {str(length): np.arange(length, dtype=np.uint8) for length in range(1, 70)} | {
    "fortran": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "strided": np.arange(9)[::2],
    "scalar": np.array(1.5),
    "empty": np.empty((0, 3), np.float32),
}


class UnseekableStream(io.BytesIO):
    def tell(self, *_):
        raise io.UnsupportedOperation

    seek = tell


def find_mapped_names(path):
    """Assert that every member has its original content, and return the names of the views."""
    with open(path, "rb") as file, ZipFile(file) as archive:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        arrays = {name: read_member(archive, name, mapping) for name in ARRAYS}
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
    whole = np.frombuffer(mapping, np.uint8)
    names = {name for name, array in arrays.items() if np.shares_memory(array, whole)}
    assert all(arrays[name].ctypes.data % ALIGNMENT == 0 for name in names)
    return names


@pytest.mark.parametrize("stream_type", [io.BytesIO, UnseekableStream])
def test_every_member_is_mapped_and_numpy_reads_it(write_file, stream_type):
    write_members(stream := stream_type(), ARRAYS)
    path = write_file(stream.getvalue(), "arrays.npz")
    assert find_mapped_names(path) == ARRAYS.keys() - {"empty"}
    with np.load(path) as members:
        assert all(np.array_equal(members[name], array) for name, array in ARRAYS.items())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_unaligned_and_compressed_members_are_copied(tmp_path, save):
    save(path := tmp_path / "arrays.npz", **ARRAYS)
    assert len(find_mapped_names(path)) < 10  # a few are aligned by chance
