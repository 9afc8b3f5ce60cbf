"""Measure study 1, on neighborhoods, factors and ensembles, beside the study's own figures."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table, search_parameters, split_last_tenth

import fastrec
from fastrec import Ensemble, ItemKNN, OutsideScore, Ratings, SGDFactorization, UserKNN
from fastrec.models import Model

TableRows = Iterator[list[str]]

SCORE_SCALE = 0, 10
NEIGHBOR_COUNTS = 10, 25, 50
FACTOR_COUNTS = 50, 250, 750, 2000
REGULARIZATIONS = [0.01, 0.02, 0.04, 0.08]
BASE_SGD = SGDFactorization(
    n_factors=50,
    prior_ratings=0,
    learning_rate=0.02,
    rate_schedule="step",
    n_epochs=250,
    early_stopping=True,
    patience=5,
    validation_size=0.02,
)

# Every RMSE below is the study's, in the order of the table's columns.
NEIGHBORHOODS = {
    "user-user, no biases": (UserKNN.study(baseline="none"), (0.9887, 0.9471, 0.9497)),
    "item-item, no biases": (ItemKNN.study(baseline="none"), (0.8988, 0.8830, 0.8982)),
    "item-item, biases": (ItemKNN.study(), (0.8434, 0.8414, 0.8548)),
    "item-item, gender biases": (ItemKNN.study(group_by="gender"), (0.8449, 0.8409, 0.8471)),
}
FACTOR_RMSES = {
    "plain": (0.9421, 0.9974, 0.9491, 0.9713),
    "regularized": (0.8821, 0.8968, 0.8927, 0.8910),
    "+ biases": (0.8323, 0.8394, 0.8393, 0.8389),
    "+ year": (0.8402, 0.8389, 0.8388, 0.8392),
    "+ outside scores": (0.8392, 0.8358, 0.8356, 0.8352),
}
ENSEMBLE_RMSES = {
    (50,): 0.8325,
    (50, 250): 0.8304,
    (50, 250, 750): 0.8284,
    (50, 250, 350, 750): 0.8301,
    (50, 250, 350, 750, 2000): 0.8337,
    (50, 250, 750, 2000): 0.8280,
}
VOTE_RMSE = 0.8398
BASIC_PREDICTORS = {
    "IMDb": (OutsideScore(column="imdb", score_scale=SCORE_SCALE), 1.1049),
    "Rotten Tomatoes": (OutsideScore(column="rotten_tomatoes", score_scale=SCORE_SCALE), 1.2568),
    "item mean": (fastrec.ItemMean(), 0.9432),
}
SCHEDULES: dict[str, dict[str, Any]] = {
    "constant, 0.005": {"rate_schedule": "constant", "learning_rate": 0.005},
    "0.04 / sqrt(epoch)": {"rate_schedule": "inverse-root", "learning_rate": 0.04},
    "0.005, then 0.001 from an RMSE of 0.845": {"learning_rate": 0.005, "step_at": 0.845},
}


def read_contest(directory: Path) -> Ratings:
    ratings = fastrec.read_ratings(directory / "ratings.csv")
    users = fastrec.read_attributes(directory / "users.csv", "user,gender,age,profession")
    movies = fastrec.read_attributes(directory / "movies.csv", "movie,year,title")
    # The file's year 0 means unknown. As a number, it would put all real years in two buckets.
    years = movies.column("year")
    year_table = {"movie": movies.ids.ids, "year": np.where(years == 0, np.nan, years)}
    return ratings.with_attributes(users=users, items=[year_table, directory / "scores.csv"])


def build_factor_variants(train: Ratings) -> dict[str, Model]:
    """Return the models of the factor table; each extends the previous one."""
    grid = {"regularization": REGULARIZATIONS}
    plain = BASE_SGD.clone(biases=False, regularization=0.0)
    regularized = plain.clone(**search_parameters(plain, grid, train))
    biased = BASE_SGD.clone(**search_parameters(BASE_SGD, grid, train))
    with_year = biased.clone(bucket_by="year", n_buckets=36)
    with_year = with_year.clone(
        **search_parameters(with_year, {"attribute_regularization": REGULARIZATIONS}, train)
    )
    with_scores = with_year.clone(offsets=("imdb", "rotten_tomatoes"), score_scale=SCORE_SCALE)
    return dict(
        zip(FACTOR_RMSES, (plain, regularized, biased, with_year, with_scores), strict=True)
    )


def format_comparison(rmse: float, study_rmse: float) -> str:
    return f"{rmse:.4f} ({study_rmse:.4f})"


@dataclass
class Study:
    train: Ratings
    test: Ratings

    def evaluate_model(self, model: Model) -> Any:
        return fastrec.evaluate(model.clone().fit(self.train), self.test)

    def measure_neighborhoods(self) -> TableRows:
        for name, (model, study_rmses) in NEIGHBORHOODS.items():
            fitted = model.clone().fit(self.train)
            # `adjusted` keeps the similarities.
            models = (fitted.adjusted(n_neighbors=count) for count in NEIGHBOR_COUNTS)
            errors = (fastrec.evaluate(adjusted_model, self.test).rmse for adjusted_model in models)
            yield [name, *map(format_comparison, errors, study_rmses, strict=False)]

    def measure_factors(self, variants: dict[str, Model]) -> TableRows:
        for name, model in variants.items():
            errors = (
                self.evaluate_model(model.clone(n_factors=count)).rmse for count in FACTOR_COUNTS
            )
            penalty = model.get_params()["regularization"]
            yield [
                name,
                f"{penalty:g}",
                *map(format_comparison, errors, FACTOR_RMSES[name], strict=False),
            ]

    def measure_ensembles(self, biased: Model) -> TableRows:
        # These rows fit 77 factor models, so each runs the study's fastest schedule for 14 epochs.
        factors = biased.clone(
            n_factors=250, rate_schedule="inverse-root", n_epochs=14, early_stopping=False
        )
        grid = {"learning_rate": [0.04, 0.06, 0.08]}
        factors = factors.clone(**search_parameters(factors, grid, self.train))
        for counts, study_rmse in ENSEMBLE_RMSES.items():
            members = [ItemKNN.study(), *(factors.clone(n_factors=count) for count in counts)]
            evolution_rmse = self.evaluate_model(Ensemble(members, combiner="evolution")).rmse
            least_squares_rmse = self.evaluate_model(Ensemble(members)).rmse
            name = " + ".join(f"{count:,}" for count in counts)
            yield [name, format_comparison(evolution_rmse, study_rmse), f"{least_squares_rmse:.4f}"]
        vote = Ensemble([ItemKNN.study(), factors.clone(n_factors=2000)], combiner="vote")
        yield [
            "2,000, by the vote",
            format_comparison(self.evaluate_model(vote).rmse, VOTE_RMSE),
            "-",
        ]

    def measure_basic_predictors(self) -> TableRows:
        for name, (model, study_rmse) in BASIC_PREDICTORS.items():
            result = self.evaluate_model(model)
            yield [name, format_comparison(result.rmse, study_rmse), f"{result.mae:.4f}"]

    def measure_schedules(self, factors: Model) -> TableRows:
        for name, parameters in SCHEDULES.items():
            model = factors.clone(**parameters).fit(self.train)
            result = fastrec.evaluate(model, self.test)
            yield [name, f"{result.rmse:.4f}", f"{result.mae:.4f}", str(model.best_epoch_)]

    def measure_extensions(self, factors: Model) -> TableRows:
        adagrad = factors.clone(rate_schedule="adagrad", learning_rate=None)
        yield format_error_row("+ biases, 50 factors, AdaGrad", self.evaluate_model(adagrad))
        folds = fastrec.cross_validate(factors, self.train, folds=5)
        yield format_error_row("+ biases, 50 factors, 5 folds of the training rows", folds)
        for model in ItemKNN(), SGDFactorization(), fastrec.BayesianFactorization(), Ensemble():
            yield format_error_row(f"`{type(model).__name__}()`", self.evaluate_model(model))
        members = [ItemKNN(), *(SGDFactorization(n_factors=count) for count in (50, 250, 750))]
        name = "N = 25 with 50, 250, 750, all else at its default"
        yield format_error_row(name, self.evaluate_model(Ensemble(members)))


def format_error_row(name: str, result: Any) -> list[str]:
    return [name, f"{result.rmse:.4f}", f"{result.mae:.4f}"]


def print_report(study: Study) -> None:
    print(f"{len(study.train):,} ratings to train on and {len(study.test):,} to test on.")
    print("Figures are RMSE unless headed otherwise, with the study's in parentheses.")
    header = ["method", *(f"N = {count}" for count in NEIGHBOR_COUNTS)]
    print_table("Neighborhoods", header, study.measure_neighborhoods())
    variants = build_factor_variants(study.train)
    header = ["method", "penalty", *(f"{count:,} factors" for count in FACTOR_COUNTS)]
    print_table("Latent factors", header, study.measure_factors(variants))
    biased = variants["+ biases"]
    header = ["N = 25, with these factor counts", "the study's combiner", "least squares"]
    print_table("Ensembles", header, study.measure_ensembles(biased))
    print_table("Basic predictors", ["method", "RMSE", "MAE"], study.measure_basic_predictors())
    header = ["+ biases, 50 factors", "RMSE", "MAE", "best epoch"]
    print_table("Rate schedules", header, study.measure_schedules(biased))
    print_table("Beyond the study", ["method", "RMSE", "MAE"], study.measure_extensions(biased))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", type=Path, help="contains ratings.csv, users.csv, movies.csv and scores.csv"
    )
    try:
        ratings = read_contest(parser.parse_args().directory)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    print_report(Study(*split_last_tenth(ratings)))


if __name__ == "__main__":
    main()
