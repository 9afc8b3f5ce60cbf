"""The fitted Bayesian model: mean factors, a prior for new users, and predictive variances."""

from dataclasses import replace

import numpy as np

from fastrec.kernels.factorization.gibbs import Prior
from fastrec.kernels.products import sum_squared_residuals
from fastrec.kernels.ranking.linear import multiply_sparse
from fastrec.kernels.sparse.csr import Csr
from fastrec.models._core.predictor import Histories, Query
from fastrec.models._core.schema import define_record
from fastrec.models._core.user_attributes import AttributeCodes
from fastrec.models.factorization.bayesian import encoding
from fastrec.models.factorization.factors import FactorPredictor
from fastrec.utils.typing import Float32Array, Float64Array, Int32Array
from fastrec.utils.validation import check_array, check_positive

_PRIOR_DOF = 15  # degrees of freedom of the prior on a user's noise variance


@define_record("uncertainty")
class Uncertainty:
    """A row of n ratings adds sum(v / (1 + n v / noise_variance)), over v in `variances`."""

    noise_variance: float
    variances: Float64Array

    def compute_row_variances(self, counts: np.ndarray) -> np.ndarray:
        distinct, indices = np.unique(counts, return_inverse=True)
        divisors = 1 + distinct[:, None] * (self.variances / self.noise_variance)
        return np.asarray((self.variances / divisors).sum(axis=1)[indices], np.float32)

    def estimate_noise_ratios(self, squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Estimate each user's noise variance / `noise_variance` from squared residuals."""
        dof = np.maximum(counts * (1 - self.compute_row_variances(counts) / self.noise_variance), 0)
        ratios = (squares / self.noise_variance + _PRIOR_DOF) / (dof + _PRIOR_DOF)
        return np.asarray(ratios, np.float32)


@define_record("user_prior")
class UserPrior:
    """The Gaussian prior on a user's factors and bias.

    Its mean is the sum of `item_weights` over the rated items, divided by sqrt(count), plus
    `weights` times the log count and the attribute features. With no rating, it is `cold_weights`
    times the attribute features.
    """

    precision: Float32Array
    encodings: list[encoding.AttributeEncoding]
    item_weights: Float32Array
    weights: Float32Array
    cold_weights: Float32Array

    def compute_means(self, matrix: Csr, codes: AttributeCodes) -> np.ndarray:
        counts = matrix.counts[:, None]
        attribute_features = encoding.EncodedAttributes(self.encodings, codes).build_features(
            len(counts)
        )
        features = np.hstack([np.log(counts.clip(1)), attribute_features])
        means = multiply_sparse(matrix.fill_ones(), self.item_weights, 1) / np.sqrt(counts.clip(1))
        means += np.einsum("uf,fk->uk", features, self.weights)
        cold_means = np.einsum("uf,fk->uk", attribute_features, self.cold_weights)
        return np.asarray(np.where(counts > 0, means, cold_means))


@define_record("predictor.bayesian")
class PosteriorPredictor(FactorPredictor):
    prior: UserPrior
    uncertainty: Uncertainty
    user_variances: Float32Array
    item_variances: Float32Array
    user_noise_ratios: Float32Array
    item_attributes: encoding.EncodedAttributes
    n_sampled_ratings: int  # in the last chain, or 0 if unknown

    def compute_stds(self, query: Query) -> Float32Array:
        """Return the predictive standard deviation of each pair's rating."""
        variances = self.uncertainty.noise_variance + self.user_variances[query.users]
        variances = variances + self.item_variances[query.items]
        return np.sqrt(variances * self.user_noise_ratios[query.users])

    def get_user_encoders(self) -> list[encoding.AttributeEncoding]:
        return self.prior.encodings

    def fold_in(self, histories: Histories) -> PosteriorPredictor:
        """Compute each user's posterior mean, conditional on the item factors."""
        matrix, training_matrix = histories.matrix, histories.training_matrix
        shifts = self.prior.compute_means(matrix, histories.attribute_codes)
        if training_matrix.nnz:
            before = self.prior.compute_means(training_matrix, histories.training_attribute_codes)
            shifts -= before * (training_matrix.counts > 0)[:, None]
        precision, noise_precision = self.prior.precision, 1 / self.uncertainty.noise_variance
        prior = Prior(precision, np.einsum("uk,kl->ul", shifts, precision), noise_precision)
        folded, n_threads = self.select_training_users(histories), histories.n_threads
        steps = self.items.solver.solve_means(folded.compute_targets(histories), prior, n_threads)
        # Without ratings the step is the shift, which a solve in float32 would only approximate.
        steps[matrix.counts == 0] = shifts[matrix.counts == 0]
        folded = folded.add_steps(steps[:, :-1], steps[:, -1])
        return (
            folded if histories.is_for_lists else folded.estimate_user_variances(matrix, n_threads)
        )

    def select_ids(self, users: Int32Array, items: Int32Array | None) -> PosteriorPredictor:
        selected = replace(
            super().select_ids(users, items),
            user_variances=self.user_variances[users],
            user_noise_ratios=self.user_noise_ratios[users],
        )
        if items is None:
            return selected
        prior = replace(self.prior, item_weights=self.prior.item_weights[items])
        variances, attributes = (
            self.item_variances[items],
            self.item_attributes.take_rows(items, {}),
        )
        return replace(selected, prior=prior, item_variances=variances, item_attributes=attributes)

    def estimate_user_variances(self, ratings: Csr, n_threads: int | None) -> PosteriorPredictor:
        squares, counts = sum_squared_residuals(ratings, *self._sides, n_threads), ratings.counts
        variances = self.uncertainty.compute_row_variances(counts)
        ratios = self.uncertainty.estimate_noise_ratios(squares, counts)
        return replace(self, user_variances=variances, user_noise_ratios=ratios)

    def check_arrays(self, n_users: int, n_items: int) -> None:
        super().check_arrays(n_users, n_items)
        size, prior = self.user_factors.shape[1] + 1, self.prior
        width = 1 + sum(attribute.width for attribute in prior.encodings)
        for attribute in prior.encodings:
            check_array("thresholds", attribute.thresholds, np.float64, None)
        check_positive("noise_variance", self.uncertainty.noise_variance)
        check_array("variances", self.uncertainty.variances, np.float64, None)
        check_array("precision", prior.precision, np.float32, size, size)
        check_array("item_weights", prior.item_weights, np.float32, n_items, size)
        check_array("weights", prior.weights, np.float32, 1 + width, size)
        check_array("cold_weights", prior.cold_weights, np.float32, width, size)
        check_array("user_variances", self.user_variances, np.float32, n_users)
        check_array("user_noise_ratios", self.user_noise_ratios, np.float32, n_users)
        check_array("item_variances", self.item_variances, np.float32, n_items)
        self.item_attributes.check_arrays(n_items)
