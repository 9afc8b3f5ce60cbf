"""Converts a column to epoch seconds."""

import json
import re
from contextlib import suppress
from datetime import datetime
from itertools import compress

import numpy as np
lazy import duckdb

from fastrec.data.times import MISSING_TIME, SECONDS_PER_DAY, as_times, convert_time
from fastrec.errors import InputValueError
from fastrec.io.database import connect_database, quote_literal
from fastrec.io.reading.options import COLUMNS_OPTION, KNOWN_FORMATS, ReadOptions, name_option
from fastrec.io.reading.table import TextColumn, as_text_or_array
from fastrec.io.reading.values import flag_present, is_number, parse_number, parse_numbers
from fastrec.kernels.ranges import summarize_range
from fastrec.utils.warnings import warn_caller

_MIN_EPOCH, _MAX_EPOCH = 10**8, 73 * 10**8  # the years 1973 to 2201, in seconds
_NUMERIC_FORMATS = KNOWN_FORMATS["numeric_time_formats"]
_SPREADSHEET_EPOCH = 25_569
_CLOCK_FORMATS = KNOWN_FORMATS["clock_formats"]
_CLOCK = re.compile(r"(?i)(\d+ days?,? )?\d+:[\d:.]+\s?([ap]m|Z|[-+][\d:]+)?")  # or a duration
_OPTION = name_option("time_format")


def parse_clock(text: str) -> int:
    """Return the seconds from midnight, less any zone's offset; or `MISSING_TIME`."""
    with suppress(ValueError):
        if match := re.fullmatch(r"(\d\d?)(:\S+?)\s?([AP]M)?", text.upper()):
            hour = int(match[1]) % 12 + 12 * (match[3] == "PM") if match[3] else int(match[1])
            return convert_time(datetime.fromisoformat(f"1970-01-01T{hour:02}{match[2]}"))
    return MISSING_TIME


def looks_like_time(text: str) -> bool:
    """Whether `text` is a plausible epoch time, year or date."""
    if is_number(text):
        ranges = (*_NUMERIC_FORMATS.values(), (_MIN_EPOCH, 2**63))
        return any(low <= parse_number(text, ".,") <= high for low, high in ranges)
    text = re.sub("(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "000", text)
    return sum(map(str.isdigit, text)) > max(3, len(text) / 2 - 1) and not _CLOCK.fullmatch(text)


def are_concurrent(numbers: list[str], dates: list[str]) -> bool:
    """Whether most of the epoch times `numbers` lie in a year that occurs in `dates`."""
    times = as_times([parse_number(number, ".,") for number in numbers]).astype("datetime64[s]")
    years = {*re.findall(r"\d{4}", text := " ".join(dates))} or {*re.findall(r"\d\d", text)}
    return 2 * sum(bool({str(t)[:4], str(t)[2:4]} & years) for t in times) > len(times)


def convert_times(values: object, options: ReadOptions, is_requested: bool) -> np.ndarray | None:
    """Return int64 epoch seconds, or None if the column holds no times and was not requested."""
    column, time_format = as_text_or_array(values, "times"), options.time_format
    if not isinstance(column, TextColumn):
        if column.dtype.kind == "M" or time_format == "epoch":
            return as_times(column)
        if column.dtype.kind in "iuf" and time_format is None:
            return _interpret_numbers(_floor_numbers(column), is_requested)
        column = TextColumn.from_values(column)
    if time_format == "spreadsheet":
        days = parse_numbers(column, options.decimal, "time")
        days = np.where(days == 0, np.nan, days - _SPREADSHEET_EPOCH)
        return column.decode_rows(_floor_numbers(np.rint(days * SECONDS_PER_DAY)))
    if time_format not in (None, "epoch"):
        column.texts = ["" if text == "0" else text for text in column.texts]
        expanded = time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
        return _parse_rows(column, [expanded, expanded.replace("%z", "Z")])
    if column.texts == [""] and isinstance(column.numbers, np.ndarray) and not time_format:
        return _interpret_numbers(column.numbers, is_requested)
    marks = options.decimal or ".,"
    numbers = _floor_numbers(np.array([parse_number(text, marks) for text in column.texts]))
    is_date = flag_present(column.texts) & (numbers == MISSING_TIME)
    has_dates = is_requested or any(map(looks_like_time, compress(column.texts, is_date)))
    if has_dates and (numbers == MISSING_TIME).all() and np.max(column.numbers) == MISSING_TIME:
        return column.decode_rows(_parse_dates(column, is_date))
    rows = np.maximum(column.decode_rows(numbers), column.numbers)
    times = as_times(rows) if time_format else _interpret_numbers(rows, has_dates)
    if times is None or not is_date.any():
        return times
    return np.where(times == MISSING_TIME, column.decode_rows(_parse_dates(column, is_date)), times)


def lacks_clock_times(times: np.ndarray) -> bool:
    return not (times[times != MISSING_TIME] % SECONDS_PER_DAY).any()


def add_clock_times(dates: np.ndarray, values: object) -> np.ndarray:
    column = TextColumn.from_values(values)
    clocks = np.array([*map(parse_clock, column.texts)], np.int64)
    reason = f"<text> is no time of day. To read the dates alone, name them with {COLUMNS_OPTION}."
    column.check_texts(flag_present(column.texts) & (clocks == MISSING_TIME), reason)
    seconds = column.decode_rows(np.where(clocks == MISSING_TIME, 0, clocks))
    return np.where(dates == MISSING_TIME, dates, dates + seconds)


def _floor_numbers(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind == "f":
        numbers = np.where(np.abs(numbers) < 2.0**63, np.floor(numbers), MISSING_TIME)
    return numbers.astype(np.int64)


def _interpret_numbers(numbers: np.ndarray, is_required: bool) -> np.ndarray | None:
    """Convert in place. 0 is missing, as is a number that is no plausible time, with a warning."""
    extremes = summarize_range(numbers)
    if ((extremes >= _MIN_EPOCH) & (extremes <= _MAX_EPOCH)).all():
        return numbers
    numbers[numbers == 0] = MISSING_TIME
    is_present = numbers != MISSING_TIME
    for time_format, (low, high) in _NUMERIC_FORMATS.items():
        if low <= numbers.min(where=is_present, initial=2**62) <= numbers.max() <= high:
            distinct, codes = np.unique(numbers, return_inverse=True)
            column = TextColumn(["" if n < 0 else str(n) for n in distinct.tolist()], codes)
            reason = f"the time <text> could count days. Say spreadsheet or epoch with {_OPTION}."
            column.check_texts((distinct > 0) & (time_format == "spreadsheet"), reason)
            return _parse_rows(column, [time_format])
    for _ in range(3):  # milli-, micro- and nanoseconds
        np.floor_divide(numbers, 1000, out=numbers, where=numbers >= 1000 * _MIN_EPOCH)
    if len(rows := np.flatnonzero(is_present & ((numbers < _MIN_EPOCH) | (numbers > _MAX_EPOCH)))):
        warn_caller(
            f"Ignored {len(rows):,} of the time column's values, such as {numbers[rows[0]]}, which "
            f"are no plausible dates. To keep them as epoch seconds, set {_OPTION} to epoch."
        )
        numbers[rows] = MISSING_TIME
    return numbers if is_required or numbers.max() != MISSING_TIME else None


def _parse_rows(column: TextColumn, formats: list[str]) -> np.ndarray:
    (times,) = _apply_formats(column.texts, [formats])
    reason = f"the time <text> does not fit the format {formats[0]!r}."
    column.check_texts(flag_present(column.texts) & (times == MISSING_TIME), reason)
    return column.decode_rows(times)


def _parse_dates(column: TextColumn, is_date: np.ndarray) -> np.ndarray:
    """Parse ISO dates, and the others by the one known format that fits them all."""
    texts, times = column.texts, np.full(len(is_date), MISSING_TIME)
    for code in np.flatnonzero(is_date).tolist():
        if match := re.fullmatch(r"(\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*?)?)( ?UTC)?", texts[code]):
            with suppress(ValueError):
                times[code] = convert_time(datetime.fromisoformat(match[1]))
    if not (is_other := is_date & (times == MISSING_TIME)).any():
        return times
    formats = [[day + clock for clock in _CLOCK_FORMATS] for day in KNOWN_FORMATS["date_formats"]]
    fits_first = _apply_formats([texts[is_other.argmax()]], formats)[:, 0] != MISSING_TIME
    formats = [*compress(formats, fits_first)] or formats[:1]
    readings = _apply_formats(texts, formats)
    failures = is_other & (readings == MISSING_TIME)
    column.check_texts(
        min(failures, key=np.count_nonzero),
        "the time <text> is neither epoch seconds nor a date in a known format. Give the format "
        f"with {_OPTION}, or leave the column out with {COLUMNS_OPTION}.",
    )
    readings = readings[is_valid := ~failures.any(axis=1)]
    names = " or ".join(alternatives[0] for alternatives in compress(formats, is_valid))
    reason = f"the date <text> is ambiguous: {names}. Say which with {_OPTION}."
    column.check_texts(is_other & (readings != readings[0]).any(axis=0), reason)
    return np.where(is_other, readings[0], times)


def _apply_formats(texts: list[str], formats: list[list[str]]) -> np.ndarray:
    """Return a row of times for each list of formats. DuckDB is far faster than `strptime`."""
    times = (f"epoch(try_strptime(text, [{', '.join(map(quote_literal, f))}]))" for f in formats)
    # %Y also takes the 24 of 01/02/24, and any format takes "epoch".
    columns = (f"if(regexp_matches(text, '[0-9]') AND {t} > -3e10, {t}, 'NaN')" for t in times)
    source = f"""unnest(from_json({quote_literal(json.dumps(texts))}, '["VARCHAR"]')) AS t(text)"""
    try:
        with connect_database(1) as database:
            result = database.sql(f"SELECT {', '.join(columns)} FROM {source}").fetchnumpy()
    except (duckdb.InvalidInputException, UnicodeError) as error:
        raise InputValueError(f"{_OPTION} {formats[0][0]!r} is invalid: {error}") from None
    return _floor_numbers(np.array([*result.values()]))
