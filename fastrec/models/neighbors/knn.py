"""The item-based and the user-based k-nearest-neighbor models."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from fastrec.kernels.neighbors.similarity import compute_dense_similarity
from fastrec.kernels.neighbors.similarity_engine import SimilarityMetric
from fastrec.models._core.biases import fit_biases
from fastrec.models._core.model import Model
from fastrec.models._core.predictor import Predictor
from fastrec.models._core.schema import define_model
from fastrec.models._core.training import TrainingSet
from fastrec.models.neighbors import predictors
from fastrec.utils.memory import get_memory_limit
from fastrec.utils.typing import Float32Array
from fastrec.utils.validation import check_choice, check_number


@dataclass(kw_only=True, eq=False, repr=False)
class _KNN(Model[predictors.KNNPredictor]):
    n_neighbors: int | None = 25
    threshold: float = 0.0
    damping: float = 0.05
    similarity: str = "pearson"
    similarity_on: str = "residuals"
    common_raters: bool = False
    min_support: int = 1
    shrinkage: float = 100.0
    baseline: str = "regularized"
    group_by: str | None = None
    memory_budget: float = 2e9

    adjustable: ClassVar[frozenset[str]] = frozenset({"n_neighbors", "threshold", "damping"})
    _is_item_based: ClassVar[bool]

    @classmethod
    def study(cls, n_neighbors: int | None = 25, **params: object) -> Self:
        """Configure a model as in the study: mean biases, Pearson on the ratings, no shrinkage.

        Parameters
        ----------
        n_neighbors : int or None
            The neighborhood size; None uses all neighbors.
        **params
            Other parameters, which override the study's.

        Returns
        -------
        ItemKNN or UserKNN
            An unfitted model.
        """
        recipe = {"baseline": "means", "similarity_on": "ratings", "shrinkage": 0.0, "damping": 0.0}
        return cls(n_neighbors=n_neighbors).set_params(**recipe | params)

    def uses_attributes(self) -> bool:
        return self.group_by is not None

    def overrates_rare_items(self) -> bool:
        return self.baseline != "regularized"

    def _build_options(self) -> predictors.NeighborhoodOptions:
        return predictors.NeighborhoodOptions(self.n_neighbors, self.threshold, self.damping)

    def _get_budget(self) -> float:
        return min(check_number("memory_budget", self.memory_budget, 0), get_memory_limit() / 2)

    def train(self, training: TrainingSet) -> predictors.KNNPredictor:
        metric = SimilarityMetric(
            self.similarity, self.common_raters, self.min_support, self.shrinkage
        )
        options = self._build_options()
        check_choice("similarity_on", self.similarity_on, ("residuals", "ratings"))
        on_residuals = self.similarity_on == "residuals"
        budget = self._get_budget()
        baseline = fit_biases(training, self.baseline, self.group_by)
        residuals = baseline.compute_residuals(training.matrix, self.n_threads)
        if self._is_item_based:
            source = residuals if on_residuals else training.matrix
        else:
            residuals = residuals.transpose(self.n_threads)
            source = residuals if on_residuals else training.by_item
        similarities = predictors.Similarities.fit(
            source, metric, on_residuals, budget, self.n_threads
        )
        cls = predictors.ItemKNNPredictor if self._is_item_based else predictors.UserKNNPredictor
        return cls(baseline, residuals, similarities, options)

    def _adjust_predictor(self, predictor: Predictor) -> Predictor:
        assert isinstance(predictor, predictors.KNNPredictor)
        return replace(predictor, options=self._build_options())

    @property
    def similarity_(self) -> Float32Array | None:
        """The square similarity matrix, in id order; None if it exceeds `memory_budget`."""
        similarities = self._predictor.similarities
        if similarities.dense is not None:
            return similarities.dense[:-1, :-1]
        if 4 * similarities.source.n_columns**2 > self._get_budget():
            return None
        return compute_dense_similarity(similarities.source, similarities.metric, self.n_threads)[
            :-1, :-1
        ]


@define_model("model.item_knn")
class ItemKNN(_KNN):
    """Predicts from the user's own ratings of the most similar items.

    b(u,i) + sum(s(i,j) (r(u,j) - b(u,j))) / (sum(s(i,j)) + damping).

    The sums run over the items j most similar to i among those that u rated. With no neighbor,
    as for an unknown id, the prediction is the baseline b. `ItemKNN.study()` is the study's setup.

    Parameters
    ----------
    n_neighbors : int or None
        The neighborhood size; None uses all neighbors.
    threshold : float
        Only similarities above it are used.
    damping : float
        Shrinks the prediction toward the baseline if the similarities have a small sum.
    similarity : {"pearson", "cosine", "msd"}
        The similarity metric.
    similarity_on : {"residuals", "ratings"}
        Whether to compare the baseline's residuals or the ratings.
    common_raters : bool
    min_support : int
    shrinkage : float
        These three are as in `kernels.pearson_similarity`.
    baseline : {"regularized", "means", "none"}
        The `method` of `Baseline`; "none" uses no biases.
    group_by : str, optional
        A user attribute, within whose groups the item biases are fitted.
    memory_budget : float
        The maximum size of the similarity matrix, in bytes. Above it, or if the ratings are too
        few to justify the matrix, each call computes the rows that it needs, with the same results.
    n_threads : int, optional
        The number of threads.
    """

    _is_item_based = True


@define_model("model.user_knn")
class UserKNN(_KNN):
    """Predicts from the ratings of the most similar users who rated the item.

    It is `ItemKNN` with the roles swapped, and has the same parameters.
    """

    n_neighbors: int | None = 50

    _is_item_based = False

    def overrates_rare_items(self) -> bool:
        return True  # an item's only rater is its whole neighborhood
