"""Conversions of the records of earlier file format versions to the current one."""

from fastrec.models._core.schema import SCHEMA_BY_TAG, Fields, Migration
from fastrec.models._core.user_attributes import encode_attributes

_VERSION_1_NETWORK_KEYS = {
    "spread": "std",
    "user_logs": "user_log_histograms",
    "item_logs": "item_log_histograms",
    "strengths": "potential_weights",
}
# By version 1's record name: the current tag, and the keys that were renamed.
_VERSION_1_RECORDS: dict[str, tuple[str, dict[str, str]]] = {
    "Baseline": ("model.baseline", {}),
    "BayesianFactorization": ("model.bayesian", {}),
    "Biases": ("predictor.biases", {"user_strength": "user_regularization"}),
    "Blend": ("predictor.blend", {"spread": "std"}),
    "CalibratedRule": ("predictor.logistic_calibrated", {"spreads": "user_stds"}),
    "Centering": ("centering", {"kind": "method"}),
    "Classifiers": ("classifiers", {"unit": "feature_scale", "rows": "row_indices"}),
    "Cohort": ("user_segment", {}),
    "Csr": ("csr", {}),
    "DateBias": ("date_bias", {"seconds": "period_seconds"}),
    "DescendedFactors": ("predictor.sgd", {"dates": "date_biases"}),
    "Encoding": ("attribute_encoding", {}),
    "Ensemble": ("model.ensemble", {}),
    "Fitted": ("model_state", {"cohorts": "segments", "scale": "rating_scale"}),
    "GroupBiases": ("group_biases", {}),
    "ItemKNN": ("model.item_knn", {}),
    "ItemLogistic": ("model.item_logistic", {}),
    "ItemMean": ("model.item_mean", {}),
    "ItemNeighborhood": ("predictor.item_knn", {"reach": "options"}),
    "ItemSide": ("item_factors", {"parts": "attribute_biases"}),
    "MarkovNetwork": ("model.markov_network", {}),
    "Measure": ("similarity_metric", {}),
    "Network": ("predictor.markov", _VERSION_1_NETWORK_KEYS),
    "OutsideScore": ("model.outside_score", {}),
    "Posterior": ("predictor.bayesian", {"dates": "date_biases"}),
    "Reach": ("neighborhood_options", {}),
    "SGDFactorization": ("model.sgd", {}),
    "Similarities": ("similarities", {"measure": "metric"}),
    "StudyRule": ("predictor.logistic_study", {}),
    "Uncertainty": ("uncertainty", {"noise": "noise_variance"}),
    "UserKNN": ("model.user_knn", {}),
    "UserNeighborhood": ("predictor.user_knn", {"reach": "options", "origins": "training_codes"}),
    "UserPrior": ("user_prior", {}),
    "Vote": ("predictor.vote", {}),
}


def _migrate_version_1(name: str, fields: Fields) -> tuple[str, Fields]:
    tag, renamed_keys = _VERSION_1_RECORDS[name]
    fields = {renamed_keys.get(key, key): value for key, value in fields.items()}
    if name == "Encoding":  # the first edge was the column's minimum, and separates nothing
        fields["thresholds"] = fields.pop("edges")[1:]
    elif name == "Posterior":  # it did not hold the items' attributes
        fields["item_attributes"] = SCHEMA_BY_TAG["encoded_attributes"].record_type([], {})
        fields["n_sampled_ratings"] = 0
    elif name == "DescendedFactors":
        fields |= {"n_fitted_ratings": 0, "n_pending_ratings": 0}
    elif name == "Similarities":
        fields |= {"is_dense": fields["dense"] is not None}
        fields["saved"] = fields.pop("dense")
    elif name == "Fitted":
        values = fields["segments"][0].ratings.values
        fields["has_declared_scale"] = fields["rating_scale"] != (values.min(), values.max())
    elif name == "Cohort":  # it held the raw attribute values
        encoders = fields["predictor"].get_user_encoders()
        fields["attribute_codes"] = encode_attributes(encoders, fields.pop("attributes"))
        fields |= {"rating_counts": fields["ratings"].counts, "times": None}
    return tag, fields


MIGRATION_BY_VERSION: dict[int, Migration] = {1: _migrate_version_1}
