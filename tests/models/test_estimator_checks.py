"""scikit-learn's own estimator checks."""

import pytest
from models.catalog import RANKING_MODELS
from sklearn.utils import estimator_checks

import fastrec as fr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checks repeat pairs

INAPPLICABLE_CHECKS = {
    "check_complex_data": "its X has 1 column",
    "check_estimator_sparse_array": "X holds ids, so it is never sparse when y is given",
    "check_estimator_sparse_matrix": "X holds ids, so it is never sparse when y is given",
    "check_estimator_sparse_tag": "X holds ids, so it is never sparse when y is given",
    "check_estimators_empty_data_messages": "it expects scikit-learn's wording for 0 columns",
    "check_estimators_nan_inf": "its X has 3 columns of fractions, which are not ids",
    "check_estimators_unfitted": "raising scikit-learn's NotFittedError would make it a dependency",
    "check_fit2d_1feature": "it expects scikit-learn's wording for 1 column",
    "check_fit2d_predict1d": "it expects scikit-learn's wording for a 1-D X",
    "check_n_features_in_after_fitting": "it expects scikit-learn's wording for 1 column",
    "check_positive_only_tag_during_fit": "its X has fractions, which are not ids",
    "check_regressors_train": "it needs R² > 0.5 on a linear function of other columns",
    "check_supervised_y_2d": "it expects scikit-learn's DataConversionWarning",
}
PROBABILITY_CHECKS = {"check_regressors_no_decision_function": "predict_proba is a feature"}
PARAMETER_CHECKS = [
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_get_params_invariance",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_set_params",
    "check_valid_tag_types",
]
MODELS = [
    fr.Baseline(),
    fr.ItemMean(),
    fr.ItemKNN(),
    fr.UserKNN(),
    fr.SGDFactorization(n_factors=2, n_epochs=2),
    fr.BayesianFactorization(n_factors=2, n_sweeps=4),
    fr.ItemLogistic(),
    fr.Ensemble([fr.Baseline(), fr.ItemKNN()]),
]


@pytest.fixture(autouse=True)
def use_two_columns(monkeypatch):
    """Most checks generate 3 to 10 features, and no tag requests exactly 2."""
    apply_tags = estimator_checks._enforce_estimator_tags_X

    def select_two_columns(*args, **kwargs):
        result = apply_tags(*args, **kwargs)
        return tuple(X[:, :2] for X in result) if isinstance(result, tuple) else result[:, :2]

    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", select_two_columns)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_regressor_passes_the_applicable_checks(model):
    expected = INAPPLICABLE_CHECKS | (PROBABILITY_CHECKS if hasattr(model, "predict_proba") else {})
    results = estimator_checks.check_estimator(model, expected_failed_checks=expected, on_skip=None)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == expected.keys()


@pytest.mark.parametrize("model", RANKING_MODELS.values(), ids=RANKING_MODELS)
@pytest.mark.parametrize("check_name", PARAMETER_CHECKS)
def test_a_ranking_model_passes_the_parameter_checks(model, check_name):
    """The other checks pass y, which a ranking model rejects. Each check raises on failure."""
    getattr(estimator_checks, check_name)(type(model).__name__, model)
