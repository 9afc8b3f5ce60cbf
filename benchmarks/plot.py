"""Plot accuracy against time on the contest data, from the results of `benchmarks.compare`."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.comparison.environments import CACHE_DIRECTORY, ROOT

# For each plot: the file, the title, the axis label, and each job's labels (fastrec's, the peer's).
PLOTS = {
    "rmse": (
        "accuracy-and-time.png",
        "Ratings on MovieLens 1M: lower and further left is better",
        "RMSE",
        {
            "sgd-best-contest": ("SGD", "LIBMF"),
            "bayesian-contest": ("Bayesian", "myFM"),
            "ensemble-contest": ("Ensemble()", None),
        },
    ),
    "ndcg": (
        "lists-and-time.png",
        "Top-10 lists on MovieLens 1M: higher and further left is better",
        "NDCG@10",
        {
            "lists-Popularity-contest": ("Popularity()", None),
            "lists-ImplicitALS-contest": ("ImplicitALS()", "implicit's default ALS"),
            "ease-contest": ("EASE", "irspack's EASE"),
            "lists-Recommender-contest": ("Recommender()", None),
        },
    ),
}
SIDES = {"fastrec": ("fastrec", "#1f6fb2", "o"), "peer": ("peers", "#b3541e", "s")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=CACHE_DIRECTORY / "comparison.json")
    parser.add_argument("metric", choices=PLOTS)
    options = parser.parse_args()
    file_name, title, y_label, jobs = PLOTS[options.metric]
    rows = {row["job"]: row for row in json.loads(options.json.read_text())["rows"]}
    if missing := jobs.keys() - rows.keys():
        parser.error(f"{options.json} lacks {', '.join(sorted(missing))}")

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for index, (side, (name, color, marker)) in enumerate(SIDES.items()):
        points = {
            labels[index]: (rows[job][side]["seconds"], rows[job][side][options.metric])
            for job, labels in jobs.items()
            if labels[index]
        }
        axes.scatter(*zip(*points.values(), strict=True), color=color, marker=marker, label=name)
        for label, point in points.items():
            offset, alignment = ((7, -3), "left") if side == "peer" else ((-7, -3), "right")
            axes.annotate(
                label, point, offset, textcoords="offset points", color=color, ha=alignment
            )
    axes.set(xscale="log", xlabel="seconds on 2 cores", ylabel=y_label, title=title)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.25, 0.12)
    axes.grid(alpha=0.25)
    axes.legend()
    figure.savefig(ROOT / "docs" / file_name, dpi=120)


if __name__ == "__main__":
    main()
