import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

import fastrec
from fastrec import Baseline, Interactions, Ratings, evaluate
from fastrec.evaluation import lists


def test_unknown_pairs_are_counted_once_and_predicted():
    model = Baseline().fit(Ratings([1, 1, 2], [1, 2, 1], [5, 3, 4]))
    test = Ratings([2, 9, 1, 9], [2, 1, 9, 9], [3, 4, 5, 1])
    result = evaluate(model, test)
    errors = model.predict(test.users, test.items) - test.values
    assert result.n_unknown == 3
    assert (result.rmse, result.mae) == pytest.approx(
        ((errors**2).mean() ** 0.5, abs(errors).mean())
    )
    assert evaluate(model, test.to_frame()) == result


def test_times_reach_the_model():
    train, test = fastrec.generate_ratings(50, 30, 900, with_times=True).split(0.2)
    model = fastrec.SGDFactorization(n_factors=2, date_biases=True, date_regularization=5).fit(
        train
    )
    timed, untimed = (
        fastrec.metrics.rmse(model.predict(test.users, test.items, times), test.values)
        for times in (test.times, None)
    )
    assert evaluate(model, test).rmse == timed != untimed


@pytest.mark.parametrize("side", ["item", "user"])
def test_bins_follow_the_training_counts(ratings, side):
    train, test = ratings.split(0.2)
    model = Baseline().fit(train)
    counts = train.to_frame()[side].value_counts()
    is_rare = (test.to_frame()[side].map(counts).fillna(0) < 20).to_numpy()
    frame = evaluate(model, test, by=side, bins=[20]).to_frame()
    assert list(frame["n_ratings"]) == [is_rare.sum(), (~is_rare).sum()]
    assert frame["rmse"][0] == pytest.approx(evaluate(model, test[is_rare]).rmse)


@pytest.mark.parametrize("as_id", [int, "id{}".format])
@pytest.mark.parametrize("k", [5, 1000])
def test_ranking_metrics_equal_a_reference_loop(ratings, as_id, k, monkeypatch):
    monkeypatch.setattr(lists, "_MAX_ITEMS_PER_CHUNK", 200)
    renamed = Ratings([*map(as_id, ratings.users)], [*map(as_id, ratings.items)], ratings.values)
    train, test = renamed.split(0.3)
    model, expected, listed = Baseline().fit(train), [], set()
    for user, rows in test.to_frame().query("rating >= 4").groupby("user"):
        relevant = set(rows["item"])
        ranks = [
            rank for rank, item in enumerate(model.recommend(user, k).items) if item in relevant
        ]
        ideal = sum(1 / np.log2(rank + 2) for rank in range(min(k, len(relevant))))
        gain = sum(1 / np.log2(rank + 2) for rank in ranks)
        precisions = sum((index + 1) / (rank + 1) for index, rank in enumerate(ranks))
        expected.append(
            {
                "precision": len(ranks) / k,
                "recall": len(ranks) / len(relevant),
                "ndcg": gain / ideal,
                "hit_rate": bool(ranks),
                "map": precisions / min(k, len(relevant)),
                "mrr": 1 / (ranks[0] + 1) if ranks else 0,
            }
        )
        listed |= set(model.recommend(user, k).items)
    result = evaluate(model, test, k=k)
    assert result.threshold == 4
    for name in expected[0]:
        assert getattr(result, name) == pytest.approx(np.mean([row[name] for row in expected]))
    assert result.coverage == len(listed) / train.n_items


def test_ndcg_and_map_equal_scikit_learns(ratings):
    train, test = Interactions(ratings.users, ratings.items).split(0.3, by="user")
    model, ndcgs, precisions = fastrec.EASE().fit(train), [], []
    for user in test.user_ids.ids:
        ranked = model.recommend(user, 999)
        is_relevant = np.isin(ranked.items, test.items[test.users == user])
        order = -np.arange(len(is_relevant))
        ndcgs.append(ndcg_score([is_relevant], [order], k=10))
        precisions.append(average_precision_score(is_relevant, order))
    assert evaluate(model, test).ndcg == pytest.approx(np.mean(ndcgs))
    assert evaluate(model, test, k=999).map == pytest.approx(np.mean(precisions))


def test_a_ranking_model_gets_ranking_metrics_and_no_errors(ratings):
    train, test = ratings.split(0.2)
    result = evaluate(fastrec.Popularity().fit(train), test)
    assert (result.k, result.threshold, result.rmse) == (10, 4, None) and 0 < result.ndcg < 1
    with pytest.raises(ValueError, match="need predicted ratings"):
        evaluate(fastrec.Popularity().fit(train), test, by="item")


def test_searches_and_folds_work_on_interactions(ratings):
    events = Interactions(ratings.users, ratings.items, times=np.arange(len(ratings)))
    grid = {"regularization": [0.01, 300]}
    search = fastrec.grid_search(fastrec.EASE(), grid, events, events.folds(2, by="time"))
    assert (search.metric, search.best_params) == ("ndcg", {"regularization": 300})
    assert "rmse_std" not in search.to_frame()
    assert fastrec.cross_validate(fastrec.EASE(), events.to_frame(), 2).rmse_std is None
    with pytest.raises(ValueError, match="needs predicted ratings"):
        fastrec.grid_search(fastrec.EASE(), grid, events, 2, metric="rmse")


def test_equal_ratings_are_reported_as_interactions(ratings):
    ones = Ratings(ratings.users, ratings.items, np.ones(len(ratings)))
    with pytest.warns(UserWarning, match="look like interactions"):
        assert evaluate(Baseline().fit(ones), ones).rmse == 0


def test_a_majority_of_unknown_users_warns(ratings):
    model = Baseline().fit(ratings[ratings.users < 20])
    with pytest.warns(UserWarning, match="% of the test rows have a user that the model does not"):
        evaluate(model, ratings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"k": 5, "threshold": 9}, "No test rating"),
        ({"threshold": 4}, "requires k"),
        ({"by": "movie"}, "item, user"),
    ],
)
def test_invalid_options_are_reported(ratings, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(Baseline().fit(ratings), ratings, **options)


def test_a_model_must_be_fitted(ratings):
    with pytest.raises(ValueError, match="not fitted"):
        evaluate(Baseline(), ratings)
    with pytest.raises(TypeError, match="the class Baseline"):
        evaluate(Baseline, ratings)
