"""Adapts a fastrec model to Surprise's algorithm interface."""

from typing import Self, cast

import numpy as np
from surprise import AlgoBase, Prediction, Trainset

from fastrec.data import Ratings
from fastrec.data.ids import as_ids
from fastrec.errors import InputTypeError
from fastrec.integrations.surprise import conversion, predictions
from fastrec.models._core.model import Model
from fastrec.utils.typing import Id


class FastrecAlgorithm(AlgoBase):
    """A Surprise algorithm that fits a copy of a fastrec model.

    An unknown id gets the model's own fallback, so no prediction is impossible.

    Parameters
    ----------
    model : Model
        The model to copy.
    **params
        Parameters to change in the copy.

    Attributes
    ----------
    model : Model
        The copy. It uses the raw ids, so ``algorithm.model.recommend(user)`` works.
    """

    def __init__(self, model: Model, **params: object) -> None:
        if not isinstance(model, Model):
            raise InputTypeError(f"model must be a fastrec model, such as ItemKNN(), not {model!r}")
        super().__init__()
        self.model = model.clone(**params)

    def fit(self, trainset: Trainset) -> Self:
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
        matrix = conversion.convert_trainset(trainset, True).matrix
        users = as_ids([trainset.to_raw_uid(user) for user in trainset.all_users()], "user")
        items = as_ids([trainset.to_raw_iid(item) for item in trainset.all_items()], "item")
        users, items = users[matrix.expand_row_indices()], items[matrix.indices]
        ratings = Ratings(users, items, matrix.values, rating_scale=trainset.rating_scale)
        self.model = self.model.clone().fit(ratings)
        super().fit(trainset)
        return self

    def predict(
        self, uid: Id, iid: Id, r_ui: object = None, clip: bool = True, verbose: bool = False
    ) -> Prediction:
        """Predict one rating. The parameters are those of `surprise.AlgoBase.predict`."""
        value = self.model.predict(uid, iid) if clip else self.model.explain(uid, iid).score
        rows: predictions.QueryRows = [(uid, iid, r_ui)]
        return predictions.build_predictions(rows, np.array([value]), None, verbose)[0]

    def test(self, testset: predictions.Testset, verbose: bool = False) -> list[Prediction]:
        """Predict every row at once. The parameters are those of `surprise.AlgoBase.test`."""
        rows, _ = predictions.encode_testset(testset, {}, {})
        users, items = (cast(list[Id], [row[column] for row in rows]) for column in (0, 1))
        return predictions.build_predictions(rows, self.model.predict(users, items), None, verbose)
