"""Resolves paths, globs, directories, archives and streams to uncompressed files of one format."""

import fnmatch
import glob
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import IO, NamedTuple, TypeIs
lazy import csv
lazy import io
lazy import tempfile
lazy import zipfile
lazy from compression import bz2, gzip, lzma, zstd
lazy from urllib.parse import unquote

lazy import python_calamine

from fastrec.errors import InputError, InputValueError, MissingDependencyError
from fastrec.io.reading.options import KNOWN_FORMATS
from fastrec.utils.files import expand_path
from fastrec.utils.typing import StrPath

_MAGIC_BYTES = re.compile(
    rb"(?P<Parquet>PAR1\x15)|(?P<Feather>ARROW1\0)|(?P<Arrow>\xff{4})|(?P<zip>PK(\03\04|\05\06))"
    rb"|(?P<xls>\xd0\xcf\x11\xe0)|(?P<gzip>\x1f\x8b)|(?P<xz>\xfd7zXZ\0)|(?P<bzip2>BZh[1-9]1AY&SY)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<tar>(?s:.){257}ustar[\0 ])"
    rb'|(?P<JSON>(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*(\[[\s\0]*)?\{[\s\0]*")'
)
_IGNORED_NAME = re.compile("|".join(map(fnmatch.translate, KNOWN_FORMATS["ignored_names"])), re.I)
_TABLE_FORMATS = KNOWN_FORMATS["table_formats"]
TEXT_FORMATS = "text", "workbook"


class File(NamedTuple):
    """A file that can be read more than once, and its name for messages."""

    name: str
    path: Path
    member: Path  # below the directory, the glob or the zip that was named; else empty
    temporary_directory: str
    format: str | None = None  # once it is uncompressed
    line_offset: int = 0  # the lines that a copy of a part of the file omits

    def parse_partition(self) -> dict[str, str]:
        """Return the keys and values of directories such as `year=2024` in `member`."""
        pairs = (name.split("=", 1) for name in self.member.parent.parts if "=" in name)
        return {unquote(k): unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "") for k, v in pairs}


type Paths = StrPath | Sequence[StrPath | File]


def is_path(source: object) -> TypeIs[Paths]:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | PathLike | File) for path in paths)


def detect_format(path: Path) -> str:
    with open(path, "rb") as stream:
        match = _MAGIC_BYTES.match(stream.read(512))
    return str(match.lastgroup) if match else "text"


def list_input_paths(name: StrPath) -> dict[Path, Path]:
    """Map the files that a path, a glob or a directory stands for to their `File.member`."""
    if name == "":
        raise InputValueError("The path is empty.")
    root = path = expand_path(name)
    matches = [path] if path.exists() else [*map(Path, glob.glob(str(path), recursive=True))]
    if matches in ([], [path]) and not path.is_dir():
        return {path: Path()}
    while not root.is_dir():
        root = root.parent
    matches += [p for match in matches for p in match.rglob("*", recurse_symlinks=True)]
    members = [*{match.relative_to(root) for match in matches if not match.is_dir()}]
    parents = {d for m in members if m.suffix == ".parquet" for d in (root / m).absolute().parents}
    logs = [log for parent in parents for pattern in _TABLE_FORMATS for log in parent.glob(pattern)]
    return {root / member: member for member in _select_members(str(path), members, logs)}


@contextmanager
def open_files(source: Paths, decimal: str = ".") -> Iterator[list[File]]:
    """Yield the files of `source`. Streams and compressed files are copied to temporary ones."""
    with tempfile.TemporaryDirectory() as directory:
        files = []
        for name in [source] if isinstance(source, str | PathLike) else source:
            if isinstance(name, File):
                files += _unpack_file(name, decimal)
            elif name == "-":
                copy = copy_to_temporary(sys.stdin.buffer if sys.stdin else io.BytesIO(), directory)
                if not copy.stat().st_size:
                    raise InputValueError("Standard input (-) is empty, closed or already read.")
                files += _unpack_file(File("standard input", copy, Path(), directory), decimal)
            else:
                for path, member in list_input_paths(name).items():
                    with nullcontext() if path.is_file() else open(path, "rb") as pipe:
                        copy = copy_to_temporary(pipe, directory) if pipe else path.absolute()
                    files += _unpack_file(File(str(path), copy, member, directory), decimal)
        first, *others = files = [file for file in files if file.path.stat().st_size] or files
        for other in (file for file in others if file.format != first.format):
            formats = f"{first.name} is {first.format}, but {other.name} is {other.format}"
            raise InputValueError(f"{formats}. Name only the files to read.")
        yield files


@contextmanager
def create_temporary(directory: str) -> Iterator[IO[bytes]]:
    try:
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            yield file
    except OSError as error:  # else a full disk here would seem to be the output's
        reason = f"{error.strerror}; reading needs a temporary directory, which TMPDIR can name"
        raise OSError(error.errno, reason, directory) if error.errno else error from None


def copy_to_temporary(stream: IO[bytes], directory: str) -> Path:
    with create_temporary(directory) as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
    return Path(copy.name)


def require_package(package: str, extra: str, file_name: str) -> None:
    if find_spec(package) is None:
        message = f"Reading {file_name} needs fastrec's {extra} extra: pip install {package}"
        raise MissingDependencyError(message)


def _get_sort_key(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in path.parts]


def match_path(path: Path, patterns: list[str]) -> bool:
    return any(path.match(pattern, case_sensitive=False) for pattern in patterns)


def _select_members(container: str, paths: list[Path], logs: Sequence[Path] = ()) -> list[Path]:
    """Drop hidden files, markers such as _SUCCESS, and a release's files about other things."""
    entries = {*logs, *paths, *(parent for path in paths for parent in path.parents)}
    for pattern, table_format in _TABLE_FORMATS.items():
        if any(entry.match(pattern) for entry in entries):
            raise InputValueError(
                f"{container} is a {table_format} table, whose files include removed rows. Load it "
                "with its own library, and pass the frame to `Ratings.from_frame`."
            )
    paths = [p for p in paths if not any(_IGNORED_NAME.match(n) for n in p.parts if "=" not in n)]
    for release in KNOWN_FORMATS["releases"]:
        if all(any(match_path(path, [marker]) for path in paths) for marker in release["markers"]):
            paths = [path for path in paths if not match_path(path, release["companions"])]
    if not paths:
        raise InputValueError(f"{container} holds no file to read.")
    return sorted(paths, key=_get_sort_key)


def _unpack_file(file: File, decimal: str) -> list[File]:
    name, path, _, directory, *_ = file
    file_format = file.format or detect_format(path)
    if file_format in (*TEXT_FORMATS, "Parquet", "Feather", "Arrow", "JSON"):
        return [file._replace(format=file_format)]
    if file_format == "tar":
        raise InputValueError(f"{name} is a tar archive. Unpack it, and name its directory.")
    try:
        if module := {"gzip": gzip, "xz": lzma, "bzip2": bz2, "zstd": zstd}.get(file_format):
            # DuckDB would verify neither gzip's checksum nor the end of a zstd stream.
            with module.open(path) as stream:
                copy = copy_to_temporary(stream, directory)
            return _unpack_file(file._replace(path=copy), decimal)
        with zipfile.ZipFile(path) if file_format == "zip" else nullcontext() as archive:
            if archive is None or {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                return [file._replace(path=_convert_workbook(file, decimal), format="workbook")]
            members = {Path(m.filename): m for m in archive.infolist() if not m.is_dir()}
            files = []
            for member in _select_members(name, [*members]):
                copy = copy_to_temporary(archive.open(members[member]), directory)
                part = File(f"{name}/{member}", copy, file.member.parent / member, directory)
                files += _unpack_file(part, decimal)
            return files
    except Exception as error:  # each decompressor has its own types
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
            raise
        label = "zip or workbook" if file_format in ("zip", "xls") else f"{file_format} file"
        raise InputValueError(f"{name} is a cut off or damaged {label}: {error}") from None


def _convert_workbook(file: File, decimal: str) -> Path:
    """Write the only sheet as CSV, so that titles, totals and types follow the rules for text."""
    require_package("python_calamine", "excel", file.name)
    workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(file.path.read_bytes()))
    sheets = [workbook.get_sheet_by_name(n, load_merged_cells=False) for n in workbook.sheet_names]
    if len(sheets := [sheet for sheet in sheets if sheet.start is not None]) != 1:
        names = [sheet.name for sheet in sheets]
        raise InputValueError(f"{file.name} must have one sheet with data, but has {names}.")
    # A spreadsheet keeps 15 digits, so a longer id is written as the rounded number that it is.
    csv.writer(text := io.StringIO()).writerows(
        [f"{cell:.15g}".replace(".", decimal) if type(cell) is float else cell for cell in row]
        for row in sheets[0].iter_rows()
    )
    return copy_to_temporary(io.BytesIO(text.getvalue().encode()), file.temporary_directory)
