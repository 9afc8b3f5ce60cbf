"""Every model's file: written atomically, and validated when loaded."""

import copy
import io
import json
import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from models.catalog import MODELS, build_ratings, collect_answers, generate_stars, get_fitted_model

import fastrec as fr
from fastrec.io import archive
from fastrec.io.archive import ModelFileError
from fastrec.models._core.schema import SCHEMA_BY_TAG, register_schema

SAVED = Path(__file__).parent / "saved"
NEW_RATINGS = fr.Ratings([1, 1, 101], [7, 12, 17], [5, 1, 2])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastrec"


def test_round_trip(model, path):
    for saved in model, model.fold_in(NEW_RATINGS):
        saved.save(path)
        loaded = fr.load(path)
        assert type(loaded) is type(model) and repr(loaded) == repr(model)
        assert collect_answers(loaded) == collect_answers(saved)
        assert collect_answers(loaded, [1, 101]) == collect_answers(saved, [1, 101])
        assert collect_answers(loaded.fold_in(NEW_RATINGS[1:]), [1]) == collect_answers(
            saved.fold_in(NEW_RATINGS[1:]), [1]
        )
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("n_ratings", [1, 300])
def test_round_trip_of_special_characters_and_of_one_rating(unfitted, path, n_ratings):
    label = '00{} "\N{SNOWMAN}\n\0'.format
    ratings = build_ratings(
        *(column[:n_ratings] for column in generate_stars()), None, label, label
    )
    unfitted.fit(ratings).save(path)
    loaded, pairs = fr.load(path), (ratings.users, ratings.items)
    assert loaded.item_ids_.tolist() == ratings.item_ids.ids.tolist()
    assert np.array_equal(loaded.predict(*pairs), unfitted.predict(*pairs))


def test_save_and_load_expand_the_home_directory(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    get_fitted_model("sgd").save("~/model")
    assert collect_answers(fr.load("~/model")) == collect_answers(get_fitted_model("sgd"))


@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("*/*.fastrec")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
@pytest.mark.parametrize("mmap", [False, True])
def test_files_of_every_version_load(file, path, mmap):
    expected = json.loads((file.parent / "expected.json").read_text())
    pairs, model = (expected["users"], expected["items"], expected["time"]), fr.load(file, mmap)
    assert model.predict(*pairs) == pytest.approx(expected[file.stem], abs=1e-4)
    model.save(path)
    assert collect_answers(fr.load(path, mmap)) == collect_answers(model)
    history = fr.Ratings([1, 1], [7, 12], [5, 2])  # as folded in before the file was saved
    assert model.fold_in(history).predict(*pairs) == pytest.approx(expected[file.stem], abs=1e-4)


def test_the_schema_is_that_of_the_format_version():
    expected = json.loads((SAVED / f"v{archive.FORMAT_VERSION}/schema.json").read_text())
    actual = {
        tag: sorted(schema.keys)
        for tag, schema in SCHEMA_BY_TAG.items()
        if schema.record_type.__module__.startswith("fastrec.")
    }
    assert actual == expected


def test_a_schema_needs_a_new_tag_and_every_field():
    @dataclass
    class Record:
        value: int

    with pytest.raises(ValueError, match=r"tag 'csr'.*already registered"):
        register_schema("csr", "value")(Record)
    with pytest.raises(ValueError, match=r"must cover the fields \['value'\]"):
        register_schema("record", "renamed_value")(Record)


def test_every_model_has_a_file_of_this_version():
    assert {file.stem for file in SAVED.glob(f"v{archive.FORMAT_VERSION}/*.fastrec")} >= {*MODELS}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and file size limits")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_killed", [True, False])
def test_a_kill_or_a_full_disk_leaves_the_old_file(path, is_killed):
    import resource

    get_fitted_model("baseline").save(path)
    old, model = path.read_bytes(), get_fitted_model("item-knn")

    def save_past_the_limit():
        def kill(*_):
            os.kill(os.getpid(), signal.SIGKILL)

        signal.signal(signal.SIGXFSZ, kill if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        with pytest.raises(OSError, match=path.name):
            model.save(path)

    child = multiprocessing.get_context("fork").Process(target=save_past_the_limit)
    child.start()
    child.join()
    assert child.exitcode == (-signal.SIGKILL if is_killed else 0)
    assert path.read_bytes() == old
    assert is_killed or os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("mmap", [False, True])
def test_truncated_and_corrupt_files(model, path, mmap):
    model.save(path)
    content, expected = path.read_bytes(), collect_answers(model)
    for length in 0, 3, len(content) // 2, len(content) - 1:
        path.write_bytes(content[:length])
        with pytest.raises(ModelFileError, match=path.name):
            fr.load(path, mmap)
    for index in np.random.default_rng(0).integers(len(content), size=12):
        path.write_bytes(content[:index] + bytes([content[index] ^ 4]) + content[index + 1 :])
        try:
            loaded = fr.load(path, mmap)
        except ModelFileError:
            continue
        assert collect_answers(loaded) == expected  # the bit was in a field that ZIP does not use


def rewrite_zip(path, header=None, **changes):
    """Change members as another tool would, so that the file is still a valid ZIP."""
    with np.load(path) as members:
        members = dict(members) | changes
    if header:
        text = header(members["header"].tobytes().decode())
        members["header"] = np.frombuffer(text.encode(), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, **members)
    path.write_bytes(buffer.getvalue())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": lambda text: text.replace('"version": ', '"version": 9')}, "newer fastrec"),
        ({"header": lambda text: text.replace('"fastrec"', '"other"')}, "not fastrec's"),
        ({"header": lambda text: text.replace('"mean": 3', '"mean": 2')}, "has changed"),
        ({"header": lambda text: text[:-9]}, "damaged"),
        ({"0": np.arange(90)}, "has changed"),
        ({"0": np.array([print], object)}, "damaged"),
    ],
)
@pytest.mark.parametrize("mmap", [False, True])
def test_an_altered_file_is_refused(path, changes, message, mmap):
    get_fitted_model("sgd").save(path)
    rewrite_zip(path)
    assert collect_answers(fr.load(path, mmap)) == collect_answers(get_fitted_model("sgd"))
    rewrite_zip(path, **changes)
    with pytest.raises(ModelFileError, match=message):
        fr.load(path, mmap)


def test_other_files_are_rejected(path):
    with pytest.raises(FileNotFoundError):
        fr.load(path)
    path.write_text("user,item,rating\n1,2,3\n")
    with pytest.raises(ModelFileError, match="not a fastrec model"):
        fr.load(path)
    for content in [1, 2], {"record": "Popen", "fields": {}}:
        archive.write_archive(path, content, [], is_private=False)
        with pytest.raises(ModelFileError, match="not a fastrec model"):
            fr.load(path)


def is_rejected(content, arrays, monkeypatch):
    """Load this as if its checksum were right. A model that loads must work."""
    monkeypatch.setattr(
        archive, "read_archive", lambda *_: (archive.FORMAT_VERSION, content, arrays)
    )
    try:
        model = fr.load("altered")
    except ModelFileError:
        return True
    folded = model.fold_in(fr.Ratings([2], model.item_ids_[:1], [3]))
    assert np.isfinite(folded.predict(folded.user_ids_, model.item_ids_[0], 10**9)).all()
    return False


def test_wrong_shapes_types_and_indices_never_reach_a_kernel(name, monkeypatch):
    _, content, arrays = archive.read_archive(SAVED / f"v{archive.FORMAT_VERSION}/{name}.fastrec")
    assert not is_rejected(content, arrays, monkeypatch)
    for index, array in enumerate(arrays):
        if not array.size:
            continue

        def is_array_rejected(replacement, index=index):
            return is_rejected(
                content, [*arrays[:index], replacement, *arrays[index + 1 :]], monkeypatch
            )

        assert is_array_rejected(array[None]) and is_array_rejected(array.astype(np.complex64)), (
            index
        )
        is_array_rejected(array[:-1])  # a few arrays may have any length
        if array.dtype.kind == "f":
            assert is_array_rejected(array * np.nan), index
        elif array.dtype == np.int32:
            assert is_array_rejected(array + np.int32(10**6)) and is_array_rejected(
                array - np.int32(10**6)
            ), index


def iterate_key_paths(value, prefix=()):
    """The path to every entry of the header, but not into long lists or models' parameters."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*prefix, key)
            if key not in ("history", "texts", "models", "selection"):
                yield from iterate_key_paths(value[key], (*prefix, key))


def test_header_fields_of_the_wrong_type_are_refused(name, monkeypatch):
    _, content, arrays = archive.read_archive(SAVED / f"v{archive.FORMAT_VERSION}/{name}.fastrec")
    for key_path in iterate_key_paths(content[1], (1,)):
        altered = container = copy.deepcopy(content)
        for key in key_path[:-1]:
            container = container[key]
        container[key_path[-1]] = [[None]]
        assert is_rejected(altered, arrays, monkeypatch), key_path
