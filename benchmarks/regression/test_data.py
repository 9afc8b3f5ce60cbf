import fastrec
from benchmarks.support import datasets, netflix_files


def test_read_csv(measure_call, split, tmp_path):
    datasets.write_csv(split.train, tmp_path / "ratings.csv")
    assert len(measure_call(fastrec.read_ratings, tmp_path / "ratings.csv")) == len(
        split.train.values
    )


def test_read_netflix(measure_call, split, tmp_path):
    netflix_files.write_split(split, tmp_path)
    ratings = measure_call(fastrec.read_ratings, tmp_path / netflix_files.RATINGS)
    assert len(ratings) == len(split.train.values)


def test_arrays_to_matrix(measure_call, split):
    assert measure_call(lambda: fastrec.Ratings(*split.train).to_sparse()).nnz == len(
        split.train.values
    )
