"""The public entry point for progress reporting."""

from fastrec.utils.progress import reporting

__all__ = ["reporting"]
