from time import perf_counter

from fastrec.cli import specs
from fastrec.cli.inputs import describe_rows
from fastrec.cli.options import Threads
from fastrec.cli.terminal import print_table
lazy from fastrec import evaluate, generate_ratings
lazy from fastrec.utils.progress import track_progress

_DATASET_SIZE = 1_500, 600, 120_000  # users, items, ratings
_LIST_MODELS = "popularity", "rp3beta", "ease", "als", "recommender"
_RATING_MODELS = "baseline", "user-knn", "item-knn", "logistic", "sgd", "bayesian"
_N_SHOWN_USERS, _N_SHOWN_ITEMS = 3, 8
_EPILOG = """
For lists use recommender, the default, which needs no tuning. For ratings alone
use bayesian, or sgd for speed. On your own ratings or events:

  fastrec evaluate data.csv
  fastrec train data.csv --output model.fastrec
  fastrec recommend model.fastrec --user 42"""


def run_command(threads: Threads = None) -> None:
    """Compare the models' lists and errors on generated ratings, in seconds."""
    ratings = generate_ratings(*_DATASET_SIZE)
    print(f"Generated {describe_rows(ratings)}.\n10% are held out.", flush=True)
    (train, test), list_rows, error_rows = ratings.split(0.1), [], []
    with track_progress("Models", len(_LIST_MODELS) + len(_RATING_MODELS)) as advance:
        for name in *_RATING_MODELS, *_LIST_MODELS:
            start_time = perf_counter()
            model = specs.build_model(name, {}, n_threads=threads).fit(train)
            result, seconds = evaluate(model, test), f"{perf_counter() - start_time:.2f}"
            if name in _LIST_MODELS:
                list_rows.append((name, f"{result.ndcg:.4f}", f"{result.hit_rate:.4f}", seconds))
            else:
                error_rows.append((name, f"{result.rmse:.4f}", seconds))
            advance(1)
    print("\nTop-10 lists; higher is better.\n")
    print_table(["model", "NDCG@10", "hit rate", "seconds"], list_rows)
    print(f"\nThe lists of {_LIST_MODELS[-1]}; * marks a held-out item.\n")
    rows = []
    for user in test.user_ids.ids[:_N_SHOWN_USERS].tolist():
        held_out, items = (
            test.items[test.users == user],
            model.recommend(user, _N_SHOWN_ITEMS).items,
        )
        rows.append((user, " ".join(f"{item}{'*' * (item in held_out)}" for item in items)))
    print_table(["user", "items"], rows, text_columns=(1,))
    print("\nPredicted ratings; lower is better.\n")
    print_table(["model", "RMSE", "seconds"], error_rows)
    print(_EPILOG)
