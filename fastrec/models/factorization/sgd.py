"""Matrix factorization by stochastic gradient descent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fastrec.errors import ArgumentValueError, InputTypeError, InputValueError
from fastrec.kernels import BiasTerm, Factorization, Regularization
from fastrec.kernels.factorization.sgd import SGDTrainer
from fastrec.kernels.factorization.sgd_plan import RATE_SCHEDULES, compute_epoch_rate
from fastrec.kernels.sparse.csr import Csr
from fastrec.metrics import rmse
from fastrec.models._core.item_terms import assign_buckets, rescale_attribute
from fastrec.models._core.schema import define_model
from fastrec.models._core.training import Holdout, TrainingSet
from fastrec.models._core.updates import MAX_GROWTH, Update
from fastrec.models.factorization.date_biases import has_dates
from fastrec.models.factorization.factors import FactorModel, ItemFactors
from fastrec.models.factorization.sgd_predictor import SGDPredictor
from fastrec.models.factorization.sgd_updating import continue_descent, fold_in_new_users
from fastrec.utils import validation
from fastrec.utils.progress import track_progress
from fastrec.utils.typing import Float32Array, RandomStateLike

_STEP_FACTOR = 0.2
_N_STD_SAMPLES = 4096  # for the unit of an update, which needs no precision
_MAX_PLANNED_EPOCHS = 30
_NO_BIAS_RIDGE = 1e20
_MIN_EFFECTIVE_PRIOR = 60


@define_model("model.sgd")
class SGDFactorization(FactorModel[SGDPredictor]):
    """The fastest accurate model: biases and factors, learned by SGD on squared error.

    It predicts mean + b_u + b_i + p_u . q_i, in which an unknown id's terms are 0.
    With e the error and a the rate: b += a (e - r b), p_u += a (e q_i - r p_u), and q_i likewise.
    Ratings are standardized internally, so the rate and the penalties suit any scale.

    Parameters
    ----------
    n_factors : int
        The rank, up to 10,000.
    n_epochs : int
        The number of passes over the ratings.
    learning_rate : float, optional
        The first epoch's rate. By default it is chosen to converge within `n_epochs`.
    regularization : float
        The penalty r.
    user_factor_regularization, item_factor_regularization : float, optional
    user_bias_regularization, item_bias_regularization : float, optional
    attribute_regularization : float, optional
        Each overrides r for one term.
    date_regularization : float, optional
        The shrinkage of date biases, as a number of ratings. By default estimated from the data.
    prior_ratings : float
        A term with n ratings has its r multiplied by 1 + prior_ratings / n, which regularizes
        rare users and items more. 0 gives the standard update, as does `biases=False`.
    biases : bool
        Whether to fit the mean and the two biases.
    rate_schedule : {"decay", "constant", "inverse-root", "adagrad", "rmsprop", "step"}
        "decay" falls linearly to 0. "step" divides the rate by 5 once the validation RMSE
        reaches `step_at`.
    step_at : float, optional
        An RMSE. By default the step occurs when the validation RMSE first fails to decrease.
    schedule : {"tiled", "hogwild"}
        "tiled" is reproducible. With "hogwild", threads update without synchronization.
    early_stopping : bool
        Whether to stop when the validation RMSE stops improving, and restore the best epoch.
    patience : int
        The number of epochs without improvement after which early stopping ends the fit.
    validation_size : float
        The fraction held out, and never trained on, for early stopping and "step".
    bucket_by : str, optional
        A numeric item attribute, such as the year, whose buckets each get a bias.
    n_buckets : int
        The number of equal-width buckets of `bucket_by`.
    offsets : sequence of str
        Item attributes, such as review scores. Each is mapped to the rating scale, centered, and
        added with weight 1.
    score_scale : (float, float), optional
        The (lowest, highest) of `offsets`. By default the range of each column.
    date_biases : bool
        Whether to fit, after the factors, biases by era, by item and era, and by user and day,
        minute and second. Requires times.
    random_state : int, Generator, RandomState or None
        Seeds the initial factors, the rating order and the holdout.
    n_threads : int, optional
        The number of threads.

    Attributes
    ----------
    mean_, user_factors_, item_factors_, user_biases_, item_biases_
        The terms of the formula. The arrays are float32, with a row per training id.
    """

    n_factors: int = 64
    n_epochs: int = 20
    learning_rate: float | None = None
    regularization: float = 0.035
    user_factor_regularization: float | None = None
    item_factor_regularization: float | None = None
    user_bias_regularization: float | None = None
    item_bias_regularization: float | None = None
    attribute_regularization: float | None = None
    date_regularization: float | None = None
    prior_ratings: float = 120
    biases: bool = True
    rate_schedule: str = "decay"
    step_at: float | None = None
    schedule: str = "tiled"
    early_stopping: bool = False
    patience: int = 5
    validation_size: float = 0.05
    bucket_by: str | None = None
    n_buckets: int = 36
    offsets: Sequence[str] = ()
    score_scale: tuple[float, float] | None = None
    date_biases: bool = False
    random_state: RandomStateLike = 0

    def uses_attributes(self) -> bool:
        return self.bucket_by is not None or len(self._get_offset_columns()) > 0

    def overrates_rare_items(self) -> bool:
        return not self.biases or self.prior_ratings < _MIN_EFFECTIVE_PRIOR

    def _get_offset_columns(self) -> list[str]:
        if not isinstance(self.offsets, Iterable):
            raise InputTypeError(f"offsets must be names of item attributes, not {self.offsets!r}")
        return [self.offsets] if isinstance(self.offsets, str) else list(self.offsets)

    def uses_times(self) -> bool:
        return validation.check_bool("date_biases", self.date_biases)

    def _get_penalty(self, term: str) -> float:
        name = f"{term}_regularization"
        name = "regularization" if getattr(self, name) is None else name
        return validation.check_number(name, getattr(self, name), 0)

    def _uses_validation(self) -> bool:
        stops_early = validation.check_bool("early_stopping", self.early_stopping)
        return stops_early or self.rate_schedule == "step"

    def _get_base_schedule(self) -> str:
        return "constant" if self.rate_schedule == "step" else self.rate_schedule

    def train(self, training: TrainingSet) -> SGDPredictor:
        validation.check_choice("rate_schedule", self.rate_schedule, (*RATE_SCHEDULES, "step"))
        for name in "n_epochs", "n_buckets", "patience":
            validation.check_integer(name, getattr(self, name), 1)
        if self.date_biases and not has_dates(training.sharded_times):
            raise InputValueError("date_biases needs ratings with times, and these have none")
        if (date_penalty := self.date_regularization) is not None:
            validation.check_number("date_regularization", date_penalty, 0)
        if self.step_at is not None and self.rate_schedule != "step":
            raise ArgumentValueError(f'step_at={self.step_at} requires rate_schedule="step"')
        holdout = None
        if self._uses_validation():
            training, holdout = training.split_holdout(self.validation_size, self.random_state)
            if not len(holdout.values):
                raise InputValueError(f"validation_size={self.validation_size} holds out no rating")
        predictor = self._run_epochs(training, holdout)
        return predictor.add_date_biases(training, date_penalty) if self.date_biases else predictor

    def retrain(self, predictor: SGDPredictor, update: Update) -> SGDPredictor:
        """The attribute terms are held fixed: the rest of the model fits what they leave."""
        start, training = predictor.select_ids(update.users, update.items), update.training
        items, model = start.items, replace(self, bucket_by=None, offsets=(), date_biases=False)
        offsets = sum(items.attribute_biases.values(), np.zeros_like(items.biases))

        def remove_offsets(matrix: Csr) -> Csr:
            return (
                matrix.subtract_offsets(None, offsets, None) if items.attribute_biases else matrix
            )

        training = replace(training, matrix=remove_offsets(training.matrix))
        n_fitted = predictor.n_fitted_ratings or update.histories.training_matrix.nnz
        # Without a prior, rare rows are restrained only by the course of a whole fit.
        if training.matrix.nnz > MAX_GROWTH * n_fitted or self.overrates_rare_items():
            updated = model.train(training)
        else:
            fold_in_new_users(start, update)
            plain_items = ItemFactors(items.factors, items.biases - offsets)
            start = replace(start, items=plain_items, n_fitted_ratings=n_fitted)
            updated = model._continue_fit(start, training, remove_offsets(update.select_changes()))
        biases = updated.items.biases + offsets
        updated = replace(
            updated, items=ItemFactors(updated.items.factors, biases, items.attribute_biases)
        )
        if self.date_biases:
            return updated.add_date_biases(update.training, self.date_regularization)
        return updated

    def _continue_fit(
        self, start: SGDPredictor, training: TrainingSet, changes: Csr
    ) -> SGDPredictor:
        values, seed = training.matrix.values, validation.as_seed(self.random_state) or 0
        model = replace(self, random_state=np.random.default_rng([len(values), seed]))
        unit = float(values[:: len(values) // _N_STD_SAMPLES + 1].std()) or 1

        def build_trainer(
            matrix: Csr, initial: SGDPredictor, totals: Sequence[np.ndarray] | None
        ) -> SGDTrainer:
            subset = replace(training, matrix=matrix)
            return _SGDSession(model, subset, initial, unit, totals).trainer

        return continue_descent(start, training.matrix, changes, build_trainer)

    def _run_epochs(self, training: TrainingSet, holdout: Holdout | None) -> SGDPredictor:
        session, n_epochs = _SGDSession(self, training), int(self.n_epochs)
        history, best, best_epoch = session.history, None, 0
        # (RMSE, unclipped RMSE). The second shows progress while all scores are outside the scale.
        errors: list[tuple[float, float]] = []
        base_rate, has_stepped = session.trainer.learning_rate, False
        with track_progress("SGD", n_epochs) as advance:
            for epoch in range(n_epochs):
                rate = compute_epoch_rate(self._get_base_schedule(), base_rate, epoch, n_epochs)
                history["learning_rate"].append(rate)
                history["train_rmse"].append(session.trainer.run_epoch(rate))
                advance(1)
                if holdout is None:
                    continue
                current = session.build_predictor()
                scores = current.score(holdout.query)
                error = rmse(scores.clip(*training.scale), holdout.values)
                errors.append((error, rmse(scores, holdout.values)))
                history.setdefault("validation_rmse", []).append(error)
                if best is None or errors[-1] < errors[best_epoch]:
                    best, best_epoch = current, epoch
                if self.rate_schedule == "step" and not has_stepped and self._should_step(errors):
                    base_rate, has_stepped = rate * _STEP_FACTOR, True
                if self.early_stopping and epoch - best_epoch >= self.patience:
                    break
        return best if best is not None and self.early_stopping else session.build_predictor()

    def _should_step(self, errors: list[tuple[float, float]]) -> bool:
        if self.step_at is not None:
            return errors[-1][0] <= validation.check_positive("step_at", self.step_at)
        return len(errors) > 1 and errors[-1] >= errors[-2]

    @property
    def history_(self) -> dict[str, list[float]]:
        """By epoch: learning_rate, train_rmse and, if ratings were held out, validation_rmse."""
        return self._predictor.history

    @property
    def best_epoch_(self) -> int:
        """The epoch, from 1, whose factors the model has."""
        if self.early_stopping and "validation_rmse" in self.history_:
            return int(np.argmin(self.history_["validation_rmse"])) + 1
        return len(self.history_["train_rmse"])


class _SGDSession:
    """An `SGDTrainer` with the model's attribute terms, and the conversion to a predictor."""

    def __init__(
        self,
        model: SGDFactorization,
        training: TrainingSet,
        start: SGDPredictor | None = None,
        unit: float | None = None,
        total_counts: Sequence[np.ndarray] | None = None,
    ) -> None:
        """`start` has no attribute terms. The last two arguments are those of `SGDTrainer`."""
        matrix, self.bucket_by = training.matrix, model.bucket_by
        self.history: dict[str, list[float]] = {"learning_rate": [], "train_rmse": []}
        self.offsets: dict[str, Float32Array] = {}
        initial = None
        if start is not None:
            initial = Factorization(
                mean=start.mean,
                user_factors=start.user_factors,
                item_factors=start.items.factors,
                user_biases=start.user_biases,
                item_biases=start.items.biases,
            )
        for name in model._get_offset_columns():
            scores = rescale_attribute(training, name, model.score_scale)
            centered = np.nan_to_num(scores - np.nanmean(scores))
            self.offsets[f"{name} offset"] = centered.astype(np.float32)
        if self.offsets:
            total = np.sum(list(self.offsets.values()), axis=0)
            matrix = matrix.subtract_offsets(None, total, None, model.n_threads)
        terms = []
        if model.bucket_by is not None:
            self.buckets = assign_buckets(training, model.bucket_by, model.n_buckets)
            penalty = model._get_penalty("attribute")
            terms.append(BiasTerm(self.buckets[matrix.indices], penalty, True))
        sides = "user_factor", "item_factor", "user_bias", "item_bias"
        # Without biases the kernel scales by the ratings' root mean square, not their std.
        ratio = 1 if model.biases else training.std / np.hypot(training.mean, training.std)
        penalties = Regularization(*(ratio * model._get_penalty(side) for side in sides))
        # Without biases a row of zeros predicts 0, so rare rows must not shrink toward it.
        prior_ratings = model.prior_ratings if model.biases else 0
        # With validation, n_epochs is only an upper bound, and must not lower the default rate.
        max_epochs = _MAX_PLANNED_EPOCHS if model._uses_validation() else model.n_epochs
        self.trainer = SGDTrainer(
            matrix,
            n_factors=model.n_factors,
            n_epochs=min(model.n_epochs, max_epochs),
            learning_rate=model.learning_rate,
            regularization=penalties,
            prior_ratings=prior_ratings,
            biases=model.biases,
            bias_terms=terms,
            rate_schedule=model._get_base_schedule(),
            schedule=model.schedule,
            initial=initial,
            random_state=validation.as_seed(model.random_state),
            n_threads=model.n_threads,
            mean=None if start is None else start.mean,
            unit=unit,
            total_counts=total_counts,
        )
        units = np.array([self.trainer.scale, 1])
        per_rating = np.array([penalties.user_factors, penalties.user_biases]) * units
        # The lower bound keeps the system of a short history regular if the penalties are 0.
        self.ridges = np.array([per_rating, np.maximum(per_rating * prior_ratings, units)])
        self.ridges[1, 1] += 0 if model.biases else _NO_BIAS_RIDGE

    def build_predictor(self) -> SGDPredictor:
        fit, terms = self.trainer.get_factorization(), dict(self.offsets)
        if self.bucket_by is not None:
            learned = np.append(fit.term_biases[-1], np.float32(0))  # for buckets without ratings
            terms[f"{self.bucket_by} bias"] = learned[self.buckets.clip(max=len(learned) - 1)]
        items = ItemFactors(fit.item_factors, sum(terms.values(), fit.item_biases), terms)
        if not self.trainer.has_biases:  # zeros would predict 0 for an unknown id
            sides = fit.user_factors, fit.item_factors
            for factors, counts in zip(sides, self.trainer.counts, strict=True):
                factors[counts == 0] = np.average(factors, axis=0, weights=counts)
        return SGDPredictor(
            fit.mean,
            fit.user_factors,
            fit.user_biases,
            items,
            (),
            self.ridges,
            self.history,
            n_fitted_ratings=len(self.trainer.ratings),
            n_pending_ratings=0,
        )
