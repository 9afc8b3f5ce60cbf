"""Markdown tables, and the description of the machine printed below them."""

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(titles)
    print_row(["---"] * len(titles))


def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{memory / 1e9:.0f} GB, {platform.system()}, Python {platform.python_version()}"
    )
