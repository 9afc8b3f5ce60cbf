"""The Sphinx configuration. The source directory is the repository, so links work as on GitHub."""

import inspect
import re
import sys
from dataclasses import is_dataclass
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util.inspect import stringify_signature

import fastrec

SITE_DIRECTORY = Path(__file__).parent
sys.path.insert(0, str(SITE_DIRECTORY))

project, release = "fastrec", fastrec.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs", "docs/**"]
myst_heading_anchors = 4

default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types, with shapes
autosummary_generate = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # which would repeat the description of "users, items" for each name
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fastrec {release}"
html_show_copyright = html_copy_source = False
templates_path = ["templates"]
html_additional_pages = {"index": "redirect.html"}


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """List the pages in the order of the README's table, which must have them all."""
    if page == root_doc:
        pages = re.findall(r"\]\((docs/[\w-]+)\.md\)", source[0].partition("\n## Manual\n")[2])
        entries = [*dict.fromkeys(pages), "docs/site/api/index", "*"]
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", ":glob:", "", *entries, "```\n"])


def format_signature(
    app: Sphinx, kind: str, name: str, value: type, *_: object
) -> tuple[str, None] | None:
    """Show a model's parameters. Autodoc would show the `**params` of its `__new__`."""
    if kind != "class" or not is_dataclass(value):
        return None
    parameters = list(inspect.signature(value.__init__).parameters.values())[1:]
    if any(parameter.name.startswith("_") for parameter in parameters):
        return "", None  # a result type, which users do not construct
    return stringify_signature(inspect.Signature(parameters), show_annotation=False), None


def clean_docstring(
    app: Sphinx, kind: str, name: str, value: object, options: object, lines: list[str]
) -> None:
    # Inherited docstrings refer to labels in Surprise's manual.
    text = re.sub(r":ref:`([^`<]*?)\s*(<[^`]*)?`", r"\1", "\n".join(lines))
    # In formulas, |x| is a norm, not a substitution. Literals are left unchanged.
    text = re.sub(r"``.*?``|`.*?`|(\|)", lambda match: r"\|" if match[1] else match[0], text)
    lines[:] = text.split("\n")


def setup(app: Sphinx) -> None:
    from api_pages import write_api_pages

    write_api_pages(SITE_DIRECTORY / "api")
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-signature", format_signature)
    app.connect("autodoc-process-docstring", clean_docstring)
