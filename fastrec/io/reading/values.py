"""Converts columns to ids, ratings and attributes."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse, islice

import numpy as np

from fastrec.data.arrays import as_floats
from fastrec.data.ids import IdMap, rank_texts
from fastrec.io.reading.options import name_option
from fastrec.io.reading.table import TextColumn, as_text_or_array
from fastrec.utils.warnings import warn_caller

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "\\n", "-", "?"}
_FAILED_FORMULAS = {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?"}
_NOT_FINITE = {"inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity", *_FAILED_FORMULAS}
_SUMMARY_LABEL = re.compile(r"(?i:(grand |sub)?totals?|sum|average|mean|all):?|#[A-Za-z][a-z]+.*")
_ID_TYPES = name_option("id_types")
DECIMAL_ADVICE = f"Name the decimal mark with {name_option('decimal')}."
PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_FORMATTED_INTEGER = re.compile(r"[1-9]\d{0,2}([,.\s]\d{3})+|[\uff10-\uff19]+")
_SCIENTIFIC = re.compile(r"-?[0-9](?:[.,]([0-9]+))?[eE]\+([0-9]{1,3})")
# R writes round integers so. With more digits, the number may have been rounded.
_R_INTEGER = re.compile(r"-?[1-9](e\+(0[5-9]|1[0-4])|\.[0-9]{1,3}e\+0[7-9])")
# Full-width digits and signs, the typographic minus and thin spaces.
_NON_ASCII = "".join(map(chr, range(0xFF0B, 0xFF1A))) + "\u2212\xa0\u2009\u202f"
_TO_ASCII = str.maketrans(_NON_ASCII, "+,-./0123456789-   ")
# By decimal mark. Thousands may be set apart.
_NUMBER_PATTERNS = {
    mark: re.compile(
        f"[-+]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
        f"|[1-9][0-9]{{0,2}}([{other} '\u2019][0-9]{{3}})+([{mark}][0-9]*)?)"
    )
    for mark, other in (".,", ",.")
}


def drop_missing(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if text.lower() not in _MISSING]


def flag_present(texts: list[str]) -> np.ndarray:
    return np.array([text.lower() not in _MISSING for text in texts], bool)


def is_number(text: str) -> bool:
    return not math.isnan(parse_number(text, ".,"))


def parse_number(text: str, marks: str) -> float:
    """Return the value of `text` under the first of the decimal `marks` that fits, or NaN."""
    text = text if text.isascii() else text.translate(_TO_ASCII)
    for mark in marks:
        if _NUMBER_PATTERNS[mark].fullmatch(text):
            return float(re.sub(f"[^-+0-9eE{mark}]", "", text).replace(",", "."))
    return math.nan


def convert_ids(values: object, id_type: type | None, role: str) -> tuple[IdMap, np.ndarray]:
    """Return the id map and the codes. Typed ids keep their type, unless `id_type` is another."""
    name = role if role == "id" else f"{role} id"
    if isinstance(values, TextColumn):
        column, problem = values, "in row <row> is missing" if values.is_typed else "is empty"
        column.check_texts([not text for text in column.texts], f"the {name} {problem}.")
    else:
        id_map, codes = IdMap.encode(values, "attribute" if role == "id" else role)
        if id_map.id_type is str and id_type is None:
            _check_text_ids(TextColumn(id_map.ids.tolist(), codes), name)
        if id_type in (None, id_map.id_type):
            return id_map, codes
        column = TextColumn([*map(str, id_map.ids.tolist())], codes)
    keeps_text = id_type is str or (id_type is None and column.is_typed)
    integers = None if keeps_text else _parse_integers(column, id_type is int, name)
    if integers is None and id_type is None:
        _check_text_ids(column, name)
    id_map, ranks = rank_texts(column.texts) if integers is None else IdMap.encode(integers)
    return id_map, column.decode_in_place(ranks)


def _parse_integers(column: TextColumn, is_required: bool, name: str) -> np.ndarray | None:
    """Return integers if `is_required`, or if each would be written back the same; else None."""
    if "e+" in "".join(texts := column.texts):
        texts = [f"{float(text):.0f}" if _R_INTEGER.fullmatch(text) else text for text in texts]
    with suppress(ValueError, OverflowError):
        if [*map(str, integers := [*map(int, texts)])] == texts:
            return np.array(integers, np.int64)
    if all(map(_is_exact_scientific, texts)):  # as numpy.savetxt writes
        return np.array([parse_number(text, ".") for text in texts]).astype(np.int64)
    if is_required:
        reason = f"the {name}s must be integers (int), but <text> is not."
        column.check_texts([not _is_whole_number(text) for text in texts], reason)
        return np.array([int(text.partition(".")[0]) for text in texts], np.int64)
    words = (text for text in texts if not PLAIN_INTEGER.fullmatch(text.removesuffix(".0")))
    if all(
        w.lower() in _MISSING or w in _FAILED_FORMULAS or _FORMATTED_INTEGER.fullmatch(w)
        for w in words
    ):
        example = min(filterfalse(PLAIN_INTEGER.fullmatch, texts))
        advice = f"For integers, export plain digits or use {_ID_TYPES}."
        warn_caller(f"The {name}s, such as {example!r}, are kept as text. {advice}")
    return None


def _is_whole_number(text: str) -> bool:
    match = re.fullmatch(r"([-+]?0*[0-9]{1,19})(\.0)?", text)
    return match is not None and -(2**63) <= int(match[1]) < 2**63


def _is_exact_scientific(text: str) -> bool:
    if not (match := _SCIENTIFIC.fullmatch(text)):
        return False
    return int(match[2]) <= min(len(match[1] or ""), 14) and parse_number(text, ".").is_integer()


def _check_text_ids(column: TextColumn, name: str) -> None:
    texts, codes, advice = column.texts, column.codes, f"or keep it as an id with {_ID_TYPES} str."
    if "+" in "".join(texts):
        reason = f"the {name} <text> was rounded, as by a spreadsheet. Export it as text, {advice}"
        column.check_texts([bool(_SCIENTIFIC.fullmatch(text)) for text in texts], reason)
    # Among integer ids, any label is suspect. Among text ids, only a total at either end is.
    labels = [*islice(filterfalse(str.isdecimal, texts), 5)]
    if len(labels) in (5, len(texts)) or not all(map(_SUMMARY_LABEL.fullmatch, labels)):
        ends = [code for code in (*codes[:1], *codes[-3:]) if "total" in texts[code].lower()]
        labels = [texts[code] for code in ends if np.count_nonzero(codes == code) == 1 < len(codes)]
    if labels := [*filter(_SUMMARY_LABEL.fullmatch, labels)]:
        reason = f"<text> looks like a row of totals or a comment. Delete it, {advice}"
        column.check_texts([text in labels for text in texts], reason)


def convert_numbers(values: object, decimal: str | None, role: str) -> np.ndarray:
    """Return float32 ratings or weights, with NaN for missing ones."""
    if not isinstance(column := as_text_or_array(values, f"{role}s"), TextColumn):
        return as_floats(column, f"{role}s", np.float32)
    numbers = parse_numbers(column, decimal, role)
    column.check_texts(abs(numbers) > np.finfo(np.float32).max, f"the {role} <text> is too large.")
    return column.decode_in_place(numbers.astype(np.float32))


def convert_attribute(values: object, decimal: str | None) -> object:
    """Text gives numbers, unless one has a postcode's leading zero or too many digits."""
    if not isinstance(values, TextColumn):
        return values
    texts, null_texts = values.texts, {""} if values.is_typed else {"", "NULL", "\\N"}
    present = drop_missing(text for text in texts if text not in _NOT_FINITE)
    if not (values.is_typed or any(re.fullmatch("0[0-9]+|[0-9]{16,}", text) for text in present)):
        if not (words := [text for text in present if not is_number(text)]):
            values.texts = ["" if text in _NOT_FINITE else text for text in texts]
            return values.decode_rows(parse_numbers(values, decimal, "value"))
        if len(words) <= len(present) / 4:
            warn_caller(f"An attribute of mostly numbers is read as text: it holds {words[0]!r}.")
    # In a column of text, "NA" may be Namibia and "None" a title.
    return values.decode_rows(np.array([None if t in null_texts else t for t in texts], object))


def parse_numbers(column: TextColumn, decimal: str | None, name: str) -> np.ndarray:
    """Return each text's float64 value, or NaN. The column as a whole settles its decimal mark."""
    texts = column.texts
    if decimal != "," and re.fullmatch(r"(?:-?[0-9]++(?:\.[0-9]++)?,)*+", ",".join(texts) + ","):
        with suppress(ValueError):  # a text holds a comma itself
            return np.array(texts, np.float64)
    readings = [np.array([parse_number(text, mark) for text in texts]) for mark in decimal or ".,"]
    point, comma = readings[0], readings[-1]
    numbers = np.where(np.isnan(point), comma, point)
    is_present = flag_present(texts)
    column.check_texts(np.isnan(numbers) & is_present, f"the {name} <text> is not a number.")
    has_points, has_commas = ((np.isnan(other) & is_present).any() for other in (comma, point))
    contains_comma = np.array(["," in text for text in texts], bool)
    is_unsettled = np.where(contains_comma, has_points == has_commas, has_commas)
    for code in np.flatnonzero(((point < comma) | (point > comma)) & is_unsettled):
        reason = f"the {name} <text> could be {point[code]:g} or {comma[code]:g}."
        column.check_texts(np.arange(len(texts)) == code, f"{reason} {DECIMAL_ADVICE}")
    return comma if has_commas and not has_points else numbers
