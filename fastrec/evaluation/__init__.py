"""Model evaluation, cross-validation and parameter search."""

from fastrec.evaluation.scoring import Evaluation, evaluate
from fastrec.evaluation.search import SearchResult, grid_search
from fastrec.evaluation.validation import CrossValidation, FoldEvaluation, cross_validate

__all__ = [
    "CrossValidation",
    "Evaluation",
    "FoldEvaluation",
    "SearchResult",
    "cross_validate",
    "evaluate",
    "grid_search",
]
