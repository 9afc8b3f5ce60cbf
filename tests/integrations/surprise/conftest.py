import pytest

import fastrec


@pytest.fixture(scope="module")
def rows():
    ratings = fastrec.generate_ratings(80, 60, 1800)
    users, items = map(str, ratings.users), map(str, ratings.items)
    return list(zip(users, items, ratings.values.tolist(), strict=True))


@pytest.fixture(scope="module")
def split(rows):
    from surprise_pairs import build_trainset  # a skip at the top would stop the collection

    unknown = [("new", rows[0][1], 3.0), (rows[0][0], "new", 3.0), ("new", "new", None)]
    return build_trainset(rows[300:]), rows[:300] + rows[-20:] + unknown
