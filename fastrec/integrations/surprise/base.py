"""The base class of the drop-in algorithms: baselines, and vectorized testing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import surprise
from surprise import Prediction, Trainset

from fastrec.errors import InputTypeError
from fastrec.integrations.surprise import predictions
from fastrec.integrations.surprise.conversion import ConvertedTrainset, convert_trainset
from fastrec.integrations.surprise.predictions import InnerIds, Testset
from fastrec.kernels.factorization.biases import fit_sgd_biases
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.biases import fit_biases_by_als
from fastrec.models._core.model import NotFittedError
from fastrec.parallel.threads import resolve_threads
from fastrec.utils.validation import check_choice, check_integer, check_number, check_positive

UNKNOWN_ID_REASON = "User and/or item is unknown."
_BASELINE_OPTIONS = ("method", "n_epochs", "reg_u", "reg_i", "reg", "learning_rate")
_LIBRARY_PREFIXES = ("surprise.", f"{__package__}.")


@dataclass
class Estimates:
    """Unclipped estimates, their details, and the masks of impossible predictions by reason."""

    values: np.ndarray
    details: predictions.Details | None = None
    impossible: dict[str, np.ndarray] = field(default_factory=dict)


class DropIn(surprise.AlgoBase):
    """A mixin that precedes a Surprise class in the MRO, keeping its arguments and `estimate`."""

    bu: np.ndarray
    bi: np.ndarray
    _cached_conversion: ConvertedTrainset | None = None

    def __init__(self, *args: object, n_threads: int | None = None, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self.n_threads = n_threads

    def fit(self, trainset: surprise.Trainset) -> Self:
        """Fit to a trainset.

        Parameters
        ----------
        trainset : surprise.Trainset

        Returns
        -------
        self

        Raises
        ------
        InputError
            If `trainset` is empty or malformed, or an option is invalid or unsupported.
        """
        if not isinstance(trainset, Trainset):
            expected = "a Trainset, such as data.build_full_trainset()"
            raise InputTypeError(f"trainset must be {expected}, not {type(trainset).__name__}")
        resolve_threads(self.n_threads, 0)
        check_option_names("key of bsl_options", self.bsl_options, _BASELINE_OPTIONS)
        self._cached_conversion = convert_trainset(trainset, self._is_by_user)
        surprise.AlgoBase.fit(self, trainset)
        self._fit_terms()
        return self

    def _fit_terms(self) -> None:
        """Fit the model to `self.trainset`, whose ratings are in `_matrix`."""
        raise NotImplementedError

    @property
    def _is_by_user(self) -> bool:
        """Whether the rows of `_matrix` are users."""
        return True

    @property
    def _conversion(self) -> ConvertedTrainset:
        """The converted trainset; computed here if a subclass overrides `fit`."""
        if self._cached_conversion is None or self._cached_conversion.trainset is not self.trainset:
            self._cached_conversion = convert_trainset(self.trainset, self._is_by_user)
        return self._cached_conversion

    @property
    def _matrix(self) -> Csr:
        return self._conversion.matrix

    def _refresh_matrix(self) -> Csr:
        """Convert again, as Surprise's `estimate` reads the trainset's current lists."""
        self._cached_conversion = convert_trainset(self.trainset, self._is_by_user)
        return self._matrix

    def _get_global_mean(self) -> float:
        """Return `trainset.global_mean`, filling its cache without Surprise's Python loop."""
        trainset, rows = self.trainset, self.trainset.ur.values()
        if trainset._global_mean is None and self._matrix.nnz == sum(map(len, rows)):
            trainset._global_mean = self._conversion.mean
        return float(trainset.global_mean)

    def _log_progress(self, message: str) -> None:
        if self.verbose:
            print(message)

    def compute_baselines(self) -> tuple[np.ndarray, np.ndarray]:
        """Fit the biases as `bsl_options` specifies, once per `fit`.

        Returns
        -------
        bu : ndarray of float64, shape (n_users,)
        bi : ndarray of float64, shape (n_items,)
        """
        if self.bu is None:
            method = self.bsl_options.get("method", "als")
            check_choice("baseline method", method, ("als", "sgd"))
            self._log_progress(f"Estimating biases using {method}...")
            self.bu, self.bi = self._fit_als_biases() if method == "als" else self._fit_sgd_biases()
        return self.bu, self.bi

    def _fit_als_biases(self) -> tuple[np.ndarray, np.ndarray]:
        options, mean = self.bsl_options, self._get_global_mean()
        n_epochs = check_integer("n_epochs", options.get("n_epochs", 10))
        reg_u = check_number("reg_u", options.get("reg_u", 15), 0)
        reg_i = check_number("reg_i", options.get("reg_i", 10), 0)
        by_user = self._matrix if self._is_by_user else self._matrix.transpose(self.n_threads)
        biases = fit_biases_by_als(by_user, mean, reg_u, reg_i, n_epochs, self.n_threads)
        return biases.user_biases, biases.item_biases

    def _fit_sgd_biases(self) -> tuple[np.ndarray, np.ndarray]:
        options, mean = self.bsl_options, self._get_global_mean()
        # A transpose would lose the order of each user's ratings.
        ratings = self._conversion if self._is_by_user else convert_trainset(self.trainset, True)
        by_user, _, inverse_order = ratings.reorder_rows()
        n_epochs = check_integer("n_epochs", options.get("n_epochs", 20))
        rate = check_positive("learning_rate", options.get("learning_rate", 0.005))
        regularization = check_number("reg", options.get("reg", 0.02), 0)
        user_biases, item_biases = fit_sgd_biases(by_user, mean, n_epochs, rate, regularization)
        return user_biases[inverse_order], item_biases

    def _estimate_baselines(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        user_terms = (self._get_global_mean() + np.append(self.bu, 0)).take(users)
        return np.asarray(user_terms + np.append(self.bi, 0).take(items))

    def default_prediction(self) -> float:
        """Return the global mean, which is the estimate of an impossible prediction."""
        return self._get_global_mean()

    def _estimate_pairs(self, users: np.ndarray, items: np.ndarray) -> Estimates:
        """Vectorized `estimate` for int32 inner ids, where -1 is unknown."""
        raise NotImplementedError

    def _get_inner_ids(self) -> tuple[InnerIds, InnerIds]:
        if not hasattr(self, "trainset"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted; call fit first")
        return self.trainset._raw2inner_id_users, self.trainset._raw2inner_id_items

    def predict(
        self,
        uid: object,
        iid: object,
        r_ui: object = None,
        clip: bool = True,
        verbose: bool = False,
    ) -> Prediction:
        """Predict one rating.

        Parameters
        ----------
        uid, iid : hashable
            The raw user id and item id.
        r_ui : float, optional
            The true rating, which is copied to the result.
        clip : bool, default True
            Whether to clip the estimate to the rating scale.
        verbose : bool, default False
            Whether to print the prediction.

        Returns
        -------
        surprise.Prediction

        Raises
        ------
        InputError
            If the algorithm is not fitted, or an id is known only in another type: 196 for "196".
        """
        user_ids, item_ids = self._get_inner_ids()
        predictions.check_id_type(user_ids, uid, "user")
        predictions.check_id_type(item_ids, iid, "item")
        return super().predict(uid, iid, r_ui, clip, verbose)

    def test(self, testset: Testset, verbose: bool = False) -> list[Prediction]:
        """Predict every row; vectorized unless `estimate` or `predict` is overridden.

        Parameters
        ----------
        testset : iterable of (raw user id, raw item id, rating)
        verbose : bool, default False
            Whether to print each prediction.

        Returns
        -------
        list of surprise.Prediction

        Raises
        ------
        InputError
            As `predict` does, or if a row does not have three elements.
        """
        if self._has_overrides() or not self._has_fitted_ids():
            return list(super().test(testset, verbose))
        return self._test_vectorized(testset, verbose)

    def _test_vectorized(self, testset: Testset, verbose: bool) -> list[Prediction]:
        rows, codes = predictions.encode_testset(testset, *self._get_inner_ids())
        estimates = self._estimate_pairs(*codes)
        details = estimates.details or predictions.Details(len(rows))
        for reason, mask in estimates.impossible.items():
            if mask.any():
                estimates.values[mask] = self.default_prediction()
                details.assign_templates(mask, [{"was_impossible": True, "reason": reason}])
        low, high = self.trainset.rating_scale
        # Surprise's order of operations; `np.clip` returns the other bound of a reversed scale.
        clipped = np.maximum(np.minimum(estimates.values, high), low)
        return predictions.build_predictions(rows, clipped, details, verbose)

    def _has_fitted_ids(self) -> bool:
        """Whether the id maps are plain dicts of exactly the ids that had ratings in the fit."""
        id_maps, shape = self._get_inner_ids(), self._matrix.shape[:: 1 if self._is_by_user else -1]
        sides = zip(id_maps, (self.trainset.ur, self.trainset.ir), shape, strict=True)
        return all(type(ids) is dict and len(ids) == len(rated) == n for ids, rated, n in sides)

    def _has_overrides(self) -> bool:
        """Whether user code overrides `estimate` or `predict`, which `test` must then call."""
        # Checks the classes' `__module__`, because `functools.wraps` copies that of a function.
        classes = [c for c in type(self).__mro__ if not c.__module__.startswith(_LIBRARY_PREFIXES)]
        return any(vars(owner).keys() & {"estimate", "predict"} for owner in (self, *classes))


def check_option_names(description: str, names: Iterable[str], valid: tuple[str, ...]) -> None:
    for name in names:
        check_choice(description, name, valid)
