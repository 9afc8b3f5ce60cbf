"""Chooses the columns of the users, the items, the ratings and the times, by name or position."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from fastrec.data.times import MISSING_TIME
from fastrec.errors import InputValueError
from fastrec.io.reading.options import COLUMNS_OPTION, KNOWN_FORMATS, ColumnMapping, ReadOptions
from fastrec.io.reading.table import Table, TextColumn
from fastrec.io.reading.times import are_concurrent, looks_like_time, parse_clock
from fastrec.io.reading.values import drop_missing, is_number
from fastrec.utils.validation import build_unknown_name_error, check_choice
from fastrec.utils.warnings import warn_caller

type Indices = dict[str, int]  # by role
type Choice = tuple[Indices, bool]  # and whether the option `columns` names the time's

_WIDE_TABLE_ADVICE = " Reshape a wide table with pandas.melt. If that row is data, use --no-header."
ROLES = KNOWN_FORMATS["column_names"]
_ID_SUFFIXES = tuple(KNOWN_FORMATS["id_suffixes"])
# Each spelling's role, tier and stem.
_MEANINGS: dict[str, tuple[str, int, str]] = {
    spelling: (role, tier, stem)
    for role, tiers in ROLES.items()
    for tier, stems in reversed([*enumerate(tiers)])  # so that the earliest tier wins
    for stem in stems.split()
    for spelling in [stem, f"{stem}s", f"id{stem}", *(stem + suffix for suffix in _ID_SUFFIXES)]
    if spelling == stem or (role in ("user", "item") and len(stem) > 1)
}


def normalize_name(name: str) -> str:
    """`User-ID`, `user_id:token` and `Rating (1-5)` give `userid`, `userid` and `rating`."""
    return re.sub(r"[:(\[].*|[\W_]|^unnamed.*", "", name.lower())


def get_role(name: str) -> str | None:
    return _MEANINGS.get(normalize_name(name), [None])[0]


def is_id_name(name: str) -> bool:
    return get_role(name) in ("user", "item") or normalize_name(name) == "id"


def has_id_suffix(name: str) -> bool:
    return normalize_name(name).endswith(_ID_SUFFIXES)


def is_descriptive_name(name: str) -> bool:
    """Whether `name`, like `title` or `artist`, may be an item's attribute as well as its id."""
    meaning = _MEANINGS.get(normalize_name(name), ())
    return meaning[:2] == ("item", len(ROLES["item"]) - 1) and not has_id_suffix(name)


def find_export(header: Sequence[str]) -> tuple[dict[str, int], list[float] | None]:
    """Return the columns and the "unrated" codes of the site whose export has this header."""
    names = [*map(normalize_name, header)]
    for export in KNOWN_FORMATS["exports"]:
        if set(export["columns"].values()) <= set(names):
            indices = {role: names.index(name) for role, name in export["columns"].items()}
            return indices, export.get("missing_values")
    return {}, None


def find_named_columns(names: Sequence[str], roles: Sequence[str]) -> dict[str, int]:
    """Return the index of the name that stands for each of `roles`. Raise if two could."""
    indices = {role: index for role, index in find_export(names)[0].items() if role in roles}
    for role in (role for role in roles if role not in indices):
        matches = [(normalize_name(name), name) for name in names if get_role(name) == role]
        tier = min((_MEANINGS[word][1] for word, _ in matches), default=0)
        # `movie_id` outranks the `movie` beside it.
        stems = {_MEANINGS[word][2] for word, _ in matches if word != _MEANINGS[word][2]}
        best = [name for word, name in matches if _MEANINGS[word][1] == tier and word not in stems]
        if f"{role}id" in map(normalize_name, best):
            best = [*filter(has_id_suffix, best)]
        if role == "item" and tier and "title" in best[0].lower():  # titles need not be unique
            others = (n for n in names if not (get_role(n) or n.lower().startswith("review")))
            best += filter(has_id_suffix, others)
        if len(best) > 1:
            raise build_ambiguity_error(role, best[0], best[1])
        if best:
            indices[role] = names.index(best[0])
    return indices


def build_ambiguity_error(role: str, first: str, second: str) -> InputValueError:
    return InputValueError(
        f"The columns are ambiguous: both {first!r} and {second!r} could be the {role}. "
        f"Choose with {COLUMNS_OPTION}, as in {role}={first} or {role}={second}."
    )


def choose_columns(table: Table, options: ReadOptions) -> Choice:
    """The role "clock" is a time of day beside a date."""
    header, columns, required = table.header, options.columns, options.required_roles
    numbers = [*map(str, range(table.width))]
    if table.has_blocks:
        return _choose_in_blocks(table, options), False
    if isinstance(columns, dict):
        indices = _apply_mapping(columns, header or numbers, options)
    elif columns is not None:
        indices = _apply_list(columns, table, options)
    elif header in ([], numbers) or (header == ["", *numbers[:-1]] and table.width <= 5):
        indices = _choose_by_position(table, options, first_index=int("" in header))
    else:
        indices = _choose_by_name(table, options)
    if lacking := [role for role in required if role not in indices]:
        advice = f"List the columns in order, as in {','.join(required)}, with _ for one to skip."
        raise InputValueError(f"{COLUMNS_OPTION} names no {' or '.join(lacking)} column. {advice}")
    indices = {role: indices[role] for role in (*options.roles, "time") if role in indices}
    if len(set(indices.values())) < len(indices):
        raise InputValueError(f"{COLUMNS_OPTION} gives one column two roles: {columns}.")
    if isinstance(columns, list) or "time" in (*indices, *map(get_role, columns or ())):
        return indices, columns is not None
    return indices | _choose_times(table, indices), False


def _choose_times(table: Table, indices: Indices) -> Indices:
    """Dates outrank short numbers, such as 1950, which outrank a column only named as a time."""
    names = ["" if i in indices.values() else name for i, name in enumerate(table.header)]
    samples = {i: table.get_sample(i) for i, name in enumerate(names) if get_role(name) == "time"}
    if len(samples) < 2:
        return find_named_columns(names, ["time"])
    has_times = any(looks_like_time(cell) for cells in samples.values() for cell in cells)
    unknown = [index for index in samples if not (has_times and drop_missing(samples[index]))]
    columns = table.read_columns(dict.fromkeys(unknown, "attribute")) if unknown else {}
    whole = samples | {index: TextColumn.from_values(columns[index]).texts for index in unknown}
    times = {i: _select_times(cells) for i, cells in (samples if has_times else whole).items()}
    dated = [i for i in times if not all(re.fullmatch(r"\d{4,5}(\.\d+)?", t) for t in times[i])]
    dated = dated or [index for index in times if times[index]]
    chosen = find_named_columns([n if i in dated else "" for i, n in enumerate(names)], ["time"])
    if not dated:
        return chosen
    _check_durations(chosen["time"], {index: times[index] for index in dated}, names)
    clocks = [index for index, cells in whole.items() if _are_clock_times(cells)]
    return chosen | {"clock": clocks[0]} if clocks else chosen


def _check_durations(index: int, times: dict[int, list[str]], names: list[str]) -> None:
    """Raise if column `index` is named `time`, and its numbers disagree with a column of dates."""
    if normalize_name(names[index]) != "time" or not all(map(is_number, times[index])):
        return
    for other, dates in times.items():
        if not is_number(dates[0]) and not are_concurrent(times[index], dates):
            raise build_ambiguity_error("time", names[index], names[other])


def _select_times(cells: list[str]) -> list[str]:
    """Return the first times, or none if most of the first values are something else."""
    values = [cell for cell in drop_missing(cells) if cell != "0"][:100]
    times = [*filter(looks_like_time, values)]
    return times if 2 * len(times) >= len(values) else []


def _are_clock_times(cells: list[str]) -> bool:
    """Beside a valid time of day, `45:12` shows that both are durations."""
    values = [cell for cell in cells if ":" in cell][:100]
    return bool(values) and MISSING_TIME not in map(parse_clock, values)


def _choose_by_name(table: Table, options: ReadOptions) -> Indices:
    """Unknown names fill the remaining roles if there is just one way to, with a warning."""
    header = table.header
    names = ["" if _is_row_id(table, index) else name for index, name in enumerate(header)]
    indices = find_named_columns(names, options.roles)
    lacking = [role for role in options.required_roles if role not in indices]
    unknown = list_unknown_columns(table)
    if lacking and (len(unknown) != len(lacking) or all(map(is_number, header[1:]))):
        is_wide = len(indices) <= 1 and len(unknown) > 1
        raise InputValueError(
            f"{table.name}: cannot tell which column is the {' and the '.join(lacking)} among "
            f"{', '.join(map(repr, header[:20]))}. Say so with {COLUMNS_OPTION}, as in "
            f"{','.join(f'{role}=NAME' for role in lacking)}." + _WIDE_TABLE_ADVICE * is_wide
        )
    if guessed := dict(zip(lacking, unknown, strict=False)):
        chosen = ", ".join(f"{header[index]!r} as the {role}" for role, index in guessed.items())
        warn_caller(f"{table.name}: took the column {chosen}. To choose, use {COLUMNS_OPTION}.")
    return indices | guessed


def list_unknown_columns(table: Table) -> list[int]:
    """Omit an unnamed column, which is the index that pandas and R write."""
    return [i for i, name in enumerate(table.header) if normalize_name(name) and not get_role(name)]


def _is_row_id(table: Table, index: int) -> bool:
    """Whether the column is named `id` and increases, as a database's primary key does."""
    cells = table.get_sample(index) if normalize_name(table.header[index]) == "id" else [""]
    numbers = [int(cell) for cell in cells if re.fullmatch("0|[1-9][0-9]{0,8}", cell)]
    return len(numbers) == len(cells) and numbers == sorted(set(numbers))


def _choose_by_position(table: Table, options: ReadOptions, first_index: int) -> Indices:
    roles = options.required_roles
    indices, stop = {role: i for i, role in enumerate(roles, first_index)}, first_index + len(roles)
    samples = [drop_missing(table.get_sample(index)) for index in range(table.width)]
    extras = [index for index in range(stop, table.width) if set(samples[index]) - {"0"}]
    time_index = next((i for i in extras if any(map(looks_like_time, samples[i]))), None)
    ratings = samples[stop - 1] if "rating" in roles and stop <= table.width else []
    n_large = sum(bool(re.fullmatch(r"[1-9]\d+[1-9](\.0)?", cell)) for cell in ratings)
    if options.time_format and extras:
        time_index = extras[-1]
    last_index = stop + ("rating" not in roles)
    if table.width < stop or max(extras, default=0) > last_index:
        problem = f"it has {table.width} columns"
    elif n_large > max(len(ratings) / 2, 1):
        problem = f"column {stop} looks like times or ids, such as {ratings[0]}, not ratings"
    elif not (ratings and extras and time_index is None and all(map(is_number, samples[stop]))):
        blanks = [i for i in range(stop, table.width) if i <= last_index and i not in extras]
        time_index = time_index or max(blanks, default=None)  # times may start after the sample
        return indices if time_index is None else indices | {"time": time_index}
    elif set(samples[stop]) <= {"0", "5"}:
        problem = "its ratings seem to have decimal commas, which need quotes in such a file"
    else:
        problem = f"column {stop + 1} holds no times, and may be the ratings"
    example = ",".join([*roles, *"_" * min(table.width - len(roles), 9)])
    raise InputValueError(
        f"{table.name} has no header, and does not look like {','.join(roles)},time: {problem}. "
        f"List its columns in order with {COLUMNS_OPTION}, with _ for one to skip: {example}."
    )


def _choose_in_blocks(table: Table, options: ReadOptions) -> Indices:
    """The Netflix Prize's rows are `user`, `user,date`, `user,rating` or `user,rating,date`."""
    has_ratings = any(table.get_sample(2)) or any(map(is_number, table.get_sample(1)))
    if "rating" in options.required_roles and not has_ratings:
        raise InputValueError(f"{table.name} lists pairs to predict, and holds no ratings.")
    order = enumerate(["user", "rating", "time"] if has_ratings else ["user", "time"])
    indices = {role: i for i, role in order if i < table.width and role in (*options.roles, "time")}
    return indices | {"item": table.width}


def find_column(name: object, header: list[str]) -> int:
    """Return the index of a column that is given by its name or its index."""
    if isinstance(name, int) and str(name) not in header and 0 <= name < len(header):
        return name
    return header.index(check_choice("column", str(name), header))


def _apply_mapping(columns: ColumnMapping, header: list[str], options: ReadOptions) -> Indices:
    """Roles that the mapping omits are found by name."""
    indices = {}
    for key, name in columns.items():
        role = check_choice("column role", get_role(str(key)) or key, ROLES)
        if name not in (None, ""):
            indices[role] = find_column(name, header)
    names = ["" if index in indices.values() else name for index, name in enumerate(header)]
    return indices | find_named_columns(names, [r for r in options.roles if r not in indices])


def _apply_list(columns: list[str], table: Table, options: ReadOptions) -> Indices:
    """`columns` selects names of the header, or else gives the columns' roles in order."""
    header, required = table.header, options.required_roles
    indices = find_named_columns(columns, [*options.roles, "time"])
    if set(columns) <= set(header) or (header and not indices.keys() >= set(required)):
        selected = [header.index(check_choice("column", name, header)) for name in columns]
        # The third column of pairs is as likely their rating as their time.
        lacking = [r for r in (*required, *["time"] * ("rating" in required)) if r not in indices]
        unknown = [index for index, name in enumerate(columns) if not get_role(name)]
        indices |= zip(lacking, (i for i in unknown if i not in indices.values()), strict=False)
        order = [indices[role] for role in (*required, "time") if role in indices]
        is_conflicting = selected != sorted(selected) and order != sorted(order)
        indices = {role: selected[index] for role, index in indices.items()}
    elif len(columns) > table.width:
        raise InputValueError(f"{COLUMNS_OPTION} names {len(columns)} columns of {table.width}.")
    else:
        for name in columns:  # any other name skips a column, but a near miss of a role is a typo
            if not get_role(name) and get_close_matches(name.lower(), ROLES, cutoff=0.75):
                raise build_unknown_name_error("column", name, ROLES)
        named = [*map(get_role, header)]
        is_conflicting = {*required} <= {*named} and any(named[indices[r]] != r for r in required)
    if is_conflicting:
        reason = f"{COLUMNS_OPTION} and the header ({', '.join(header)}) disagree on the order."
        raise InputValueError(f"{reason} Name each role, as in user=NAME,item=NAME,rating=NAME.")
    return indices
