"""What `evaluate` and `tune` share: the holdout options and the formatting of metrics."""

from dataclasses import dataclass
from typing import Annotated

from fastrec.cli.inputs import RatingOptions, check_test_scale, get_id_types
from fastrec.cli.options import make_option
from fastrec.cli.usage import parse_time
from fastrec.errors import ArgumentValueError
lazy from fastrec.data import Feedback
lazy from fastrec.evaluation.scoring import METRICS, Evaluation, MetricOptions
lazy from fastrec.evaluation.validation import CrossValidation, Splits
lazy from fastrec.utils.validation import check_integer

_SPLIT_HELP = "Hold out one test set. With --folds, time gives rolling folds."
_RELEVANT_HELP = "The lowest relevant rating; by default 3/4 up the scale."

PlotFile = Annotated[str | None, make_option("FILE", "Plot the results: .png, .svg or .pdf.")]


@dataclass
class HoldoutOptions:
    test: Annotated[str | None, make_option("FILE", "Test on these ratings.")] = None
    folds: Annotated[int | None, make_option("N", "Cross-validate in N folds.")] = None
    split: Annotated[str | None, make_option("random|user|time|last", _SPLIT_HELP)] = None
    test_size: Annotated[float | None, make_option("SIZE", "Its fraction (0.1) or count.")] = None
    cutoff: Annotated[str | None, make_option("TIME", "Test on the rows from this time on.")] = None
    seed: Annotated[int, make_option("N", "The seed of the split or the folds; 0 by default.")] = 0
    jobs: Annotated[int | None, make_option("N", "Concurrent fits; they divide --threads.")] = None
    k: Annotated[int | None, make_option("N", "The list length of ranking metrics.", "--k")] = None
    relevant: Annotated[float | None, make_option("RATING", _RELEVANT_HELP)] = None

    def __post_init__(self) -> None:
        check_integer("--seed", self.seed)
        parse_time("--cutoff", self.cutoff)
        for name, count, minimum in ("--folds", self.folds, 2), ("--jobs", self.jobs, 1):
            if count is not None:
                check_integer(name, count, minimum)
        is_rolling = self.folds is not None and self.split == "time" and self.test_size is None
        n_choices = sum(option is not None for option in (self.test, self.folds, self.cutoff))
        if n_choices + (self.is_split and not is_rolling) > 1:
            raise ArgumentValueError(
                "Choose one of --test, --folds, --cutoff, and --split with --test-size"
            )

    @property
    def is_split(self) -> bool:
        return self.split is not None or self.test_size is not None

    @property
    def uses_data_file(self) -> bool:
        """Whether an option selects test rows from the training file."""
        return self.is_split or self.folds is not None or self.cutoff is not None

    @property
    def metric_options(self) -> MetricOptions:
        return {"k": self.k, "threshold": self.relevant}

    def build_splits(self, rows: Feedback, rating_options: RatingOptions) -> Splits:
        if self.test is not None:
            test = rating_options.read_rows(self.test, get_id_types(rows))
            check_test_scale(test, rows)
            return [(rows, test)]
        if self.folds is not None:
            return rows.folds(self.folds, self.seed, self.split or "random")
        if self.cutoff is not None:
            return [rows.split(cutoff=self.cutoff)]
        size = 0.1 if self.test_size is None else self.test_size
        # 1 is ambiguous (all rows or one) unless it is per user, and `split` rejects the fraction.
        is_count = size.is_integer() and (size > 1 or self.split == "last")
        return [rows.split(int(size) if is_count else size, self.seed, self.split)]


def format_heading(metric: str, k: int | None) -> str:
    name = metric.upper() if len(metric) <= 4 else metric.replace("_", " ")
    return name if metric in ("rmse", "mae") else f"{name}@{k}"


def format_metrics(result: Evaluation) -> dict[str, str]:
    """Return the table cells of `result` by column heading."""
    values = result.to_dict()
    names = (name for name in METRICS if name in values)
    return {format_heading(name, result.k): f"{values[name]:.4f}" for name in names}


def build_json_record(result: Evaluation) -> dict[str, object]:
    folds = result.folds if isinstance(result, CrossValidation) else [result]
    record: dict[str, object] = {**(folds[0] if len(folds) == 1 else result).to_dict()}
    if isinstance(result, CrossValidation) and len(folds) > 1:
        record |= {} if result.rmse_std is None else {"rmse_std": result.rmse_std}
        record["folds"] = [fold.to_dict() for fold in folds]
    return record | ({"bins": result.bins.to_rows()} if result.bins else {})
