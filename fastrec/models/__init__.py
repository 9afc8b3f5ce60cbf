"""The models, which take the user's own ids."""

from fastrec.models._core.loading import load
from fastrec.models._core.model import Model, NotFittedError
from fastrec.models._core.results import Explanation, RankedLists
from fastrec.models.baseline import Baseline, ItemMean, OutsideScore
from fastrec.models.ensemble.model import Ensemble
from fastrec.models.factorization.bayesian.model import BayesianFactorization
from fastrec.models.factorization.sgd import SGDFactorization
from fastrec.models.logistic.item_logistic import ItemLogistic
from fastrec.models.logistic.markov import MarkovNetwork
from fastrec.models.neighbors.knn import ItemKNN, UserKNN
from fastrec.models.ranking.als import ImplicitALS
from fastrec.models.ranking.base import Popularity
from fastrec.models.ranking.ease import EASE
from fastrec.models.ranking.recommender.model import Recommender
from fastrec.models.ranking.recommender.predictor import Selection
from fastrec.models.ranking.rp3beta import RP3Beta
from fastrec.models.ranking.transitions import ItemTransitions

__all__ = [
    "EASE",
    "Baseline",
    "BayesianFactorization",
    "Ensemble",
    "Explanation",
    "ImplicitALS",
    "ItemKNN",
    "ItemLogistic",
    "ItemMean",
    "ItemTransitions",
    "MarkovNetwork",
    "Model",
    "NotFittedError",
    "OutsideScore",
    "Popularity",
    "RP3Beta",
    "RankedLists",
    "Recommender",
    "SGDFactorization",
    "Selection",
    "UserKNN",
    "load",
]
