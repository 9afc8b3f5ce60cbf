"""implicit's ALS model, fitted by fastrec's kernel: import from here instead of `implicit.als`."""

import logging
from collections.abc import Callable
from time import perf_counter

import numpy as np

from fastrec.errors import ArgumentValueError, MissingDependencyError
from fastrec.kernels.factorization.als import ALSTrainer, draw_initial_items
from fastrec.kernels.sparse.conversion import as_csr
from fastrec.utils.typing import SparseMatrix
from fastrec.utils.validation import check_integer, check_number

try:
    from implicit.cpu import als
    from implicit.utils import check_random_state
    from tqdm.auto import tqdm
except ImportError as error:
    raise MissingDependencyError("implicit is missing: pip install implicit") from error

__all__ = ["AlternatingLeastSquares"]

_MIN_REGULARIZATION = 1e-6  # implicit allows 0
_MAX_PLAIN_CONFIDENCE = 40
_EXACT_STEPS = 30  # of conjugate gradients, for `use_cg=False`
_logger = logging.getLogger("implicit")


class AlternatingLeastSquares(als.AlternatingLeastSquares):
    """`implicit.cpu.als.AlternatingLeastSquares`, with the same objective and a faster `fit`.

    It has that class's parameters, attributes and other methods. Factors are computed in float32,
    and converted to `dtype`. `use_gpu` must be False.
    """

    user_factors: np.ndarray | None
    item_factors: np.ndarray | None

    def __init__(self, *args: object, use_gpu: bool = False, **kwargs: object) -> None:
        if use_gpu:
            raise ArgumentValueError("use_gpu must be False; for a GPU, use implicit.als itself")
        super().__init__(*args, **kwargs)

    def fit(
        self,
        user_items: SparseMatrix,
        show_progress: bool = True,
        callback: Callable[[int, float, float | None], object] | None = None,
    ) -> None:
        """Fit the factors, starting from `user_factors` and `item_factors` where they are set.

        Parameters
        ----------
        user_items : sparse matrix or array of shape (n_users, n_items)
            The confidences, before `alpha`. A negative value is a dislike of that confidence.
        show_progress : bool
            Whether to show a progress bar.
        callback : callable, optional
            Called after each iteration with its index, its seconds, and the loss or None.

        Raises
        ------
        InputError
            If a value is not finite, or a parameter or the factors' shape is invalid.
        """
        n_threads, callback = self.num_threads or None, callback or self.fit_callback
        check_number("alpha", self.alpha)
        matrix = as_csr(user_items, n_threads, "user_items", sums_repeats=True)
        rng, n_factors = (
            check_random_state(self.random_state),
            check_integer("factors", self.factors, 1),
        )
        users, items = self.user_factors, self.item_factors
        if users is None:
            users = np.zeros((matrix.shape[0], n_factors), np.float32)
        if items is None:
            # Popular items dominate the leading directions, so this starts nearer to them.
            counts = matrix.count_by_column(n_threads)[:, None]
            items = draw_initial_items(len(counts), n_factors, rng) * np.sqrt(
                counts / max(counts.mean(), 1e-9), dtype=np.float32
            )
        regularization = max(
            check_number("regularization", self.regularization, 0), _MIN_REGULARIZATION
        )
        n_steps = self._count_steps(np.abs(matrix.values) * self.alpha)
        trainer = ALSTrainer(
            matrix, n_factors, regularization, self.alpha, n_steps, (users, items), 0, n_threads
        )
        loss = None
        with tqdm(
            range(check_integer("iterations", self.iterations)), disable=not show_progress
        ) as progress:
            for iteration in progress:
                start_time = perf_counter()
                trainer.run_epoch()
                if callback or self.calculate_training_loss:
                    self._set_factors(trainer)
                if self.calculate_training_loss:
                    confidences = matrix.to_scipy() * np.float32(self.alpha)
                    loss = als.calculate_loss(
                        confidences,
                        self.user_factors,
                        self.item_factors,
                        self.regularization,
                        self.num_threads,
                    )
                    progress.set_postfix({"loss": loss})
                    _logger.info("loss %.4f", loss)
                if callback:
                    callback(iteration, perf_counter() - start_time, loss)
        self._set_factors(trainer)

    def _count_steps(self, confidences: np.ndarray) -> int:
        """The preconditioner is exact if all confidences are 1, and weakens as they grow."""
        if (confidences == 1).all():
            return 1
        if not self.use_cg:
            return _EXACT_STEPS
        extra_steps = 2 * np.log10(confidences.mean(dtype=float) / _MAX_PLAIN_CONFIDENCE + 1e-30)
        return max(int(self.cg_steps) - 1, 1) + max(int(np.ceil(extra_steps)), 0)

    def _set_factors(self, trainer: ALSTrainer) -> None:
        users, items = trainer.get_factors()
        # Equal norms minimize the penalty, which a small one would take many iterations to do.
        norms = [float(np.einsum("ij,ij->", side, side, dtype=float)) for side in (users, items)]
        if all(norms):
            users *= (norms[1] / norms[0]) ** 0.25
            items *= (norms[0] / norms[1]) ** 0.25
        self.user_factors, self.item_factors = (
            side.astype(self.dtype, copy=False) for side in (users, items)
        )
        self._item_norms = self._user_norms = self._YtY = self._XtX = None
