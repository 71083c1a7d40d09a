"""Seeded changes to files. Each is refused with a ValueError, or gives a model that works."""

import io
import json
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from leansvm import SVC, SVR, OneClassSVM, describe, load, save
from leansvm.files import read
from leansvm.formats import archive as model_file
from leansvm.formats.saving import opened

FOLDER = Path(__file__).with_name("format_1")
VALUES = [None, True, -1, 0, 3, 10**9, 10**30, 0.5, "", "rbf", [], [1], {"float": "nan"}]
VALUES += [{"array": 0}, {"array": 2}, {"tuple": []}, {"dict": []}, {"objects": [None]}]


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def changed_array(array, random):
    spoilt = array.copy()
    if array.size and array.dtype.kind in "if":
        spoilt.flat[random.integers(array.size)] = random.choice([-1, 0, 10**9])
    options = [spoilt, spoilt, array[:-1], array[:0], array.T, array[None], array.astype(str)]
    options += [array.astype(array.dtype.newbyteorder()), np.array(1)]
    if array.dtype.kind in "if":
        options += [array.astype(kind) for kind in (bool, np.uint8, np.float32, complex)]
    return options[random.integers(len(options))]


def changed_model(content, random):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if random.random() < 0.6:
        description = json.loads(members["model.json"])
        options = list(places(description["model"]))
        node, key = options[random.integers(len(options))]
        node[key] = VALUES[random.integers(len(VALUES))]
        if random.random() < 0.1:
            del node[key]
        members["model.json"] = json.dumps(description)
    else:
        name = f"{random.integers(len(members) - 1)}.npy"
        np.save(stream := io.BytesIO(), changed_array(np.load(io.BytesIO(members[name])), random))
        members[name] = stream.getvalue()
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for member in members.items():
            archive.writestr(*member)
        archive.comment = bytes(64)
    return stream.getvalue()[:-64] + model_file._checksum(stream.getbuffer())


def use(path, rows):
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        model = load(path)
        describe(model)
        for method in "predict", "decision_function", "predict_proba":
            if hasattr(model, method):
                getattr(model, method)(rows)
        return True
    return False


@pytest.mark.parametrize(
    "name", sorted({path.name for path in FOLDER.glob("*.leansvm")} - {"shop.leansvm"})
)
def test_a_changed_model_file_with_a_renewed_checksum(name, tmp_path, count=150):
    rows, path = opened(FOLDER / name).metadata["rows"], tmp_path / "model"
    usable = 0
    for seed in range(count):
        path.write_bytes(changed_model((FOLDER / name).read_bytes(), np.random.default_rng(seed)))
        usable += use(path, rows)
    assert 0 < usable < count


def changed_text(text, random):
    words = ["", " ", "\n", ":", "-", "0", "9" * 12, "1e999", "nan", "0:1", ",", "#", "qid:", "\0"]
    for _ in range(random.integers(1, 4)):
        start = random.integers(len(text))
        text = (
            text[:start] + words[random.integers(len(words))] + text[start + random.integers(4) :]
        )
    return text


@pytest.mark.parametrize(
    "model", [SVC(), SVR(kernel="poly"), OneClassSVM(kernel="linear")], ids=str
)
def test_a_changed_libsvm_model(model, tmp_path, count=150):
    rows = np.random.default_rng(0).integers(3, size=(6, 3))
    save(model.fit(rows, np.arange(6) % 3), path := tmp_path / "model", format="libsvm")
    text, usable = path.read_text(), 0
    for seed in range(count):
        path.write_text(changed_text(text, np.random.default_rng(seed)))
        usable += use(path, rows)
    assert 0 < usable < count


@pytest.mark.parametrize(
    "text",
    ["1 1:0.5 3:-2\n-1\n2 qid:1 2:100 # c\n" * 2, "1 0:1 1:2 2:1 3:0\n2 0:2 1:1 2:2\n1 0:3 3:2\n"],
)
def test_changed_libsvm_text(text, tmp_path, count=150):
    path, usable = tmp_path / "rows", 0
    for seed in range(count):
        path.write_text(changed_text(text, np.random.default_rng(seed)))
        try:
            data = read(path)
        except ValueError as error:
            assert str(path) in str(error)
            continue
        if data.format == "libsvm":
            data.X.check_format(full_check=True)
            assert np.isfinite(data.X.data).all()
            usable += 1
    assert 0 < usable < count
