"""Generates the API reference's sources: a page for each public module, class and function."""

import inspect
import shutil
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType

# An object that several modules export gets its page under the first.
PUBLIC_MODULES = [
    "fastrec",
    "fastrec.models",
    "fastrec.data",
    "fastrec.datasets",
    "fastrec.evaluation",
    "fastrec.metrics",
    "fastrec.errors",
    "fastrec.kernels",
    "fastrec.kernels.progress",
    "fastrec.reference",
    "fastrec.integrations.dask",
    "fastrec.integrations.implicit",
    "fastrec.integrations.surprise",
]
MEMBER_TYPES = FunctionType, classmethod, staticmethod, property, cached_property
# Methods that fastrec calls on a model, and users do not.
MODEL_HOOKS = {
    "compact_scorer", "convert_input", "convert_new_rows", "draw_seeds", "fit_scorer",
    "lists_new_items", "overrates_rare_items", "refit_scorer", "retrain", "train",
    "train_predictor", "train_scorer", "uses_attributes", "uses_times",
}  # fmt: skip


def write_api_pages(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    page_by_object: dict[object, str] = {}
    for module_name in PUBLIC_MODULES:
        module = import_module(module_name)
        entries, pages, constants = [], [], []
        for name, value in collect_public_objects(module).items():
            path = f"{module_name}.{name}"
            if not callable(value):
                constants.append(f".. data:: {name}\n   :value: {value!r}\n")
                continue
            if value not in page_by_object:
                page_by_object[value] = path
                pages.append(f"{name} <{path}>")
                write_page(directory, path, format_autodoc(path, value))
            entries.append(f"~{page_by_object[value]}")
        blocks = [
            f".. automodule:: {module_name}\n",
            *constants,
            ".. currentmodule:: None\n",
            format_directive("autosummary::", [":signatures: none"], entries),
            format_directive("toctree::", [":hidden:"], pages),
        ]
        write_page(directory, module_name, "\n".join(blocks))
    contents = format_directive("toctree::", [":maxdepth: 1"], PUBLIC_MODULES)
    write_page(directory, "index", contents, "API reference")


def collect_public_objects(module: ModuleType) -> dict[str, object]:
    """Return `__all__`, or else what the module defines, without other libraries' objects."""
    is_declared = hasattr(module, "__all__")
    names = module.__all__ if is_declared else [name for name in dir(module) if name[0] != "_"]
    objects = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
    if not is_declared:
        return {n: v for n, v in objects.items() if getattr(v, "__module__", "") == module.__name__}
    return {
        name: value
        for name, value in objects.items()
        if not inspect.ismodule(value)
        and (not callable(value) or value.__module__.startswith("fastrec."))
    }


def list_members(cls: type) -> list[str]:
    """Return the methods and properties, also inherited ones. The docstring has the fields."""
    return [
        member.name
        for member in inspect.classify_class_attrs(cls)
        if member.name[0] != "_"
        and member.name not in MODEL_HOOKS
        and isinstance(member.object, MEMBER_TYPES)
    ]


def format_autodoc(path: str, value: object) -> str:
    if not inspect.isclass(value):
        return f".. autofunction:: {path}\n"
    members = ", ".join(list_members(value))
    options = [f":members: {members}", ":undoc-members:"] if members else []
    return format_directive(f"autoclass:: {path}", options, [])


def format_directive(heading: str, options: list[str], body: list[str]) -> str:
    return "\n   ".join([f".. {heading}", *options, "", *body]) + "\n"


def write_page(directory: Path, name: str, body: str, title: str | None = None) -> None:
    title = title or name
    (directory / f"{name}.rst").write_text(f"{title}\n{'=' * len(title)}\n\n{body}")
