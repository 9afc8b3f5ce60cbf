import pytest

import fastrec


@pytest.fixture(
    scope="module", params=["Popularity", "EASE", "RP3Beta", "ImplicitALS", "Recommender"]
)
def model(request, split):
    return getattr(fastrec, request.param)().fit(fastrec.Interactions(*split.train))


def test_fit_interactions(measure_call, model, split):
    assert len(
        measure_call(lambda: model.clone().fit(fastrec.Interactions(*split.train))).item_ids_
    )


@pytest.mark.parametrize("n_users", [1, 100])
def test_recommend_from_interactions(measure_call, model, n_users):
    assert len(measure_call(model.recommend, model.user_ids_[:n_users]).items) == n_users
