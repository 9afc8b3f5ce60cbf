"""Parses models and grids from text, using the names and types of the models' dataclass fields."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from decimal import Decimal, DecimalException
from types import NoneType
from typing import Literal, TypeAliasType, get_args, get_origin

from fastrec.errors import ArgumentValueError
lazy from fastrec import models
lazy from fastrec.evaluation.search import MAX_CANDIDATES
lazy from fastrec.utils.validation import check_choice

MODELS = {
    "recommender": "Recommender",
    "popularity": "Popularity",
    "ease": "EASE",
    "rp3beta": "RP3Beta",
    "als": "ImplicitALS",
    "baseline": "Baseline",
    "item-mean": "ItemMean",
    "outside-score": "OutsideScore",
    "item-knn": "ItemKNN",
    "user-knn": "UserKNN",
    "sgd": "SGDFactorization",
    "bayesian": "BayesianFactorization",
    "logistic": "ItemLogistic",
    "markov": "MarkovNetwork",
    "ensemble": "Ensemble",
    "best": "Ensemble",
}
DEFAULT_MODEL = "recommender"
STUDY = "study"

_SETTING_SEPARATOR = re.compile(rf"[,:](?=\s*(?:[\w-]+\s*=|{STUDY}\s*(?:,|$)))")
# "+" also separates list elements, because in a grid "," separates the candidates.
_ELEMENT_SEPARATOR = re.compile(r",|(?<!\de)\+")
_RANGE = re.compile(r"([-+.\de]+?)\.\.([-+.\de]+)(?::([-+.\de]+))?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}
# Each type's description and parser, in the order in which they are tried.
_SCALAR_TYPES: dict[type, tuple[str, Callable[[str], object]]] = {
    bool: ("true or false", lambda text: _BOOLEANS[text.lower()]),
    int: ("an integer", int),
    float: ("a number", float),
    str: ("text", str),
}
_SEQUENCE_TYPES = {Sequence, tuple, list}
_OPTION_BY_PARAMETER = {"n_threads": "--threads", "members": "--member"}


def get_model_class(name: str) -> type[models.Model]:
    cls: type[models.Model] = getattr(models, MODELS[check_choice("model", name, MODELS)])
    return cls


def get_model_name(spec: str) -> str:
    return spec.partition(":")[0].strip()


def get_parameter_types(cls: type[models.Model]) -> dict[str, set[object]]:
    """Return the types in the annotation of each parameter that --set can change."""
    settable = (field for field in fields(cls) if field.name not in _OPTION_BY_PARAMETER)
    return {field.name: _flatten_annotation(field.type) for field in settable}


def list_setting_names(model_name: str) -> list[str]:
    cls = get_model_class(model_name)
    return [*get_parameter_types(cls), *[STUDY] * hasattr(cls, STUDY)]


def split_settings(texts: list[str]) -> dict[str, str]:
    """Split ``["a=1,b=x,y"]`` into ``{"a": "1", "b": "x,y"}``."""
    settings: dict[str, str] = {}
    for setting in (setting for text in texts for setting in _SETTING_SEPARATOR.split(text)):
        name, equals, value = map(str.strip, setting.partition("="))
        name = name.replace("-", "_")
        if not equals and name != STUDY:
            raise ArgumentValueError(f"Expected NAME=VALUE, not {setting!r}")
        if name in _OPTION_BY_PARAMETER:
            raise ArgumentValueError(f"{name} is set with {_OPTION_BY_PARAMETER[name]}")
        if name in settings:
            raise ArgumentValueError(f"{name} is set twice: to {settings[name]!r} and to {value!r}")
        settings[name] = value if equals else "true"
    return settings


def build_model(spec: str, shared: dict[str, str], **params: object) -> models.Model:
    """Build the model of ``NAME[:SETTINGS]``. Its own settings override the `shared` ones."""
    model_name, suffix = get_model_name(spec), spec.partition(":")[2].strip()
    cls, settings = get_model_class(model_name), shared | split_settings([suffix] if suffix else [])
    is_study = _parse_scalar(STUDY, settings.pop(STUDY, "false"), {bool})
    if is_study and not hasattr(cls, STUDY):
        supported = ", ".join(name for name in MODELS if STUDY in list_setting_names(name))
        raise ArgumentValueError(f"{model_name} has no study preset; these do: {supported}")
    params |= {name: parse_value(cls, name, text) for name, text in settings.items()}
    constructor: Callable[..., models.Model] = getattr(cls, STUDY) if is_study else cls
    return constructor(**params)


def describe_types(types: set[object]) -> str:
    prefix = "a list, each " if types & _SEQUENCE_TYPES else ""
    return prefix + _describe_scalars(types) + (", or none" if NoneType in types else "")


def parse_value(cls: type[models.Model], name: str, text: str) -> object:
    parameters = get_parameter_types(cls)
    types = parameters[check_choice(f"{cls.__name__} parameter", name, parameters)]
    if NoneType in types and text.lower() == "none":
        return None
    if not types & _SEQUENCE_TYPES:
        return _parse_scalar(name, text, types)
    elements = map(str.strip, _ELEMENT_SEPARATOR.split(text.strip("[]()")))
    return tuple(_parse_scalar(name, element, types) for element in elements if element)


def parse_grid(cls: type[models.Model], texts: list[str]) -> dict[str, list[object]]:
    """Parse each ``NAME=VALUES``, where VALUES is ``a,b,c``, ``1..50`` or ``0..1:0.25``."""
    grid = {}
    for name, values in split_settings(texts).items():
        expanded = (text for value in values.split(",") for text in _expand_range(value.strip()))
        grid[name] = [parse_value(cls, name, text) for text in expanded]
    return grid


def format_value(value: object) -> str:
    """Return the text that `parse_value` parses as `value`."""
    if isinstance(value, list | tuple):
        return "+".join(map(format_value, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _expand_range(text: str) -> list[str]:
    if not (match := _RANGE.fullmatch(text)):
        return [text]
    with suppress(DecimalException):
        first, last, step = map(Decimal, match.groups("1"))
        has_step = match[3] or (first % 1 == 0 and last % 1 == 0)
        if has_step and step > 0 and 0 <= (last - first) / step < MAX_CANDIDATES:
            return [f"{first + index * step:f}" for index in range(int((last - first) / step) + 1)]
    raise ArgumentValueError(
        f"The range {text!r} must be ascending, have under {MAX_CANDIDATES:,} steps, and specify "
        "its step unless that is 1, as in 1..50 or 0..1:0.25"
    )


def _flatten_annotation(annotation: object) -> set[object]:
    """Return the types in `annotation`: ``list[int] | None`` has list, int and NoneType."""
    if isinstance(annotation, TypeAliasType):
        return _flatten_annotation(annotation.__value__)
    if (origin := get_origin(annotation)) is Literal:
        return set(map(type, get_args(annotation)))
    return {origin or annotation}.union(*map(_flatten_annotation, get_args(annotation)))


def _describe_scalars(types: set[object]) -> str:
    return " or ".join(text for scalar, (text, _) in _SCALAR_TYPES.items() if scalar in types)


def _parse_scalar(name: str, text: str, types: set[object]) -> object:
    for scalar, (_, parse_text) in _SCALAR_TYPES.items():
        if scalar in types:
            with suppress(ValueError, KeyError):
                return parse_text(text)
    raise ArgumentValueError(f"{name} must be {_describe_scalars(types)}, not {text!r}")
