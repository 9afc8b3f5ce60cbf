"""Write a tiny file of each model, with its predictions, for every later version to load.

Run `python tests/models/write_saved.py` for a new format version, and keep the older directories.
"""

import json
import sys
from pathlib import Path

import fastrec
from fastrec.io.archive import FORMAT_VERSION
from fastrec.models._core.schema import SCHEMA_BY_TAG


def main():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from models.catalog import MODELS, build_all_pairs, build_ratings, generate_stars

    directory = Path(__file__).parent / "saved" / f"v{FORMAT_VERSION}"
    directory.mkdir(parents=True, exist_ok=True)
    users, items, values = generate_stars(18, 6, 72)
    pairs = [side.tolist() for side in build_all_pairs([1, *users[:2]], items[:8])]
    expected = {}
    for name, model in MODELS.items():
        model = model.clone().fit(build_ratings(users, items, values))
        model = model.fold_in(fastrec.Ratings([1, 1], [7, 12], [5, 2]))
        model.save(directory / f"{name}.fastrec")
        expected[name] = model.predict(*pairs, 10**9).astype(float).round(5).tolist()
    entries = {"users": pairs[0], "items": pairs[1], "time": 10**9, **expected}
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in entries.items())
    (directory / "expected.json").write_text(f"{{\n{lines}\n}}\n")
    keys = {tag: sorted(schema.keys) for tag, schema in sorted(SCHEMA_BY_TAG.items())}
    lines = ",\n".join(f' "{tag}": {json.dumps(value)}' for tag, value in keys.items())
    (directory / "schema.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
