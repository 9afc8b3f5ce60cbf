"""The model file: a ZIP of NumPy arrays and a JSON header. It contains no executable code."""

import json
import mmap
import os
import zlib
from zipfile import ZipFile

import numpy as np

from fastrec.errors import InputValueError
from fastrec.io.aligned_zip import read_member, write_members
from fastrec.utils.files import replace_atomically
from fastrec.utils.typing import StrPath

FORMAT = "fastrec"
FORMAT_VERSION = 2


class ModelFileError(InputValueError):
    """A file is not a model that this version can load."""


def write_archive(
    path: StrPath, content: object, arrays: list[np.ndarray], is_private: bool
) -> None:
    """Replace `path` atomically. `content` is JSON data that refers to `arrays` by index."""
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "arrays": len(arrays),
        "checksum": _compute_checksum(content, arrays),
        "content": content,
    }
    members = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    members |= {str(index): array for index, array in enumerate(arrays)}
    mode = 0o600 if is_private else 0o666
    with replace_atomically(path, mode) as temporary_path, open(temporary_path, "wb") as file:
        write_members(file, members)


def read_archive(path: StrPath, is_mapped: bool = False) -> tuple[int, object, list[np.ndarray]]:
    """Return the format version, the content and the arrays."""
    with open(os.path.expanduser(path), "rb") as file:
        mapping = None
        if is_mapped and os.fstat(file.fileno()).st_size:  # an empty file cannot be mapped
            # Copy-on-write, because some kernels reject read-only buffers. The arrays own it.
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False)
        try:
            with ZipFile(file) as members:
                header = json.loads(read_member(members, "header").tobytes())
                version = int(header["version"]) if header["format"] == FORMAT else 0
                if 1 <= version <= FORMAT_VERSION:
                    names = map(str, range(header["arrays"]))
                    arrays = [read_member(members, name, mapping) for name in names]
                    if header["checksum"] != _compute_checksum(header["content"], arrays):
                        raise InputValueError("checksum mismatch: it has changed since saving")
                    return version, header["content"], arrays
        except MemoryError:
            raise
        except Exception as error:  # zipfile, NumPy and json raise many types for corrupt data
            raise build_damage_error(path, error) from error
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{os.fspath(path)} has format version {version}, from a newer fastrec; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade fastrec to load it."
        )
    raise build_damage_error(path, "its header is not fastrec's")


def _compute_checksum(content: object, arrays: list[np.ndarray]) -> int:
    """Return a CRC-32 of the whole model; ZIP's checksums cover only individual members."""
    layout = [(array.dtype.str, array.shape) for array in arrays]
    checksum = zlib.crc32(json.dumps([content, layout], sort_keys=True).encode())
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def build_damage_error(path: StrPath, cause: object) -> ModelFileError:
    return ModelFileError(f"{os.fspath(path)} is not a fastrec model, or is damaged: {cause}")
