"""ZIP files of .npy members whose data is aligned, so that it can be memory-mapped."""

import math
import mmap
import struct
from collections.abc import Mapping
from typing import IO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

# A .npy header is padded to a multiple of this too, so an aligned member has aligned data.
ALIGNMENT = 64

# Layouts from the ZIP specification, PKWARE's APPNOTE.TXT.
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra fields
_ALIGNMENT_FIELD, _ALIGNMENT_FIELD_ID = struct.Struct("<HHH"), 0xA11E  # id, size, alignment
_ZIP64_FIELD_SIZE, _ZIP64_DESCRIPTOR_SIZE = 20, 24
_HAS_DESCRIPTOR = 1 << 3


def write_members(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    """Write each array as an uncompressed member. `file` is empty, and may be a pipe."""
    header_offset = 0
    with ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            info = ZipInfo(f"{name}.npy")
            header_size = _LOCAL_HEADER.size + len(info.filename.encode()) + _ZIP64_FIELD_SIZE
            padding = -(header_offset + header_size + _ALIGNMENT_FIELD.size) % ALIGNMENT
            field = _ALIGNMENT_FIELD.pack(_ALIGNMENT_FIELD_ID, 2 + padding, ALIGNMENT)
            info.extra = field + bytes(padding)
            header_size += len(info.extra)
            with archive.open(info, "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
            # A pipe has no tell(), and there a descriptor follows each member.
            header_offset += header_size + info.compress_size
            header_offset += _ZIP64_DESCRIPTOR_SIZE if info.flag_bits & _HAS_DESCRIPTOR else 0


def read_member(archive: ZipFile, name: str, mapping: mmap.mmap | None = None) -> np.ndarray:
    """Return a view of `mapping`, which maps the whole file, or else a copy in memory.

    A member that is compressed or unaligned is always copied. ZIP's checksum is not verified for
    a view.
    """
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        is_stored = info.compress_type == ZIP_STORED
        if mapping is not None and is_stored and npy.read_magic(member) == (1, 0):
            shape, is_fortran, dtype = npy.read_array_header_1_0(member)
            lengths = _LOCAL_HEADER.unpack_from(mapping, info.header_offset)
            start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            if (data_offset := start + member.tell()) % ALIGNMENT == 0:
                data = memoryview(mapping)[data_offset : start + info.file_size]
                array = np.frombuffer(data, dtype, math.prod(shape))
                return array.reshape(shape, order="F" if is_fortran else "C")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
