"""Chosen rows are written unchanged, in the format that they came in."""

import gzip
import lzma
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leansvm.files import read, write_rows
from leansvm.files.excerpts import excerpt_paths
from leansvm.files.libsvm_text import align

LINES = [b"+1 1:1.50 3:2e0", b"-1\t2:1  # caf\xe9", b"  3.0 qid:4 1:.5", b"7"]
FILLERS = [b"", b" \t", b"# 1 1:1"]


def idx_bytes(array, code):
    return (
        bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )


@given(
    lines=st.lists(st.sampled_from(LINES + FILLERS), max_size=12),
    end=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    start=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    step=st.integers(1, 3),
)
def test_lines_of_text_are_copied_as_written(tmp_path_factory, lines, end, start, step):
    folder, lines = tmp_path_factory.mktemp("text"), [LINES[0], *lines, b""]
    (folder / "in").write_bytes(gzip.compress(start + end.join(lines)))
    data = read(folder / "in")
    rows = np.arange(len(data.y))[::step]
    write_rows(data, rows, folder / "out")
    wanted = [line + end for line in lines if line in LINES][::step]
    assert (folder / "out").read_bytes() == b"".join(wanted)
    assert np.array_equal(read(folder / "out").y, data.y[rows])


def test_rows_of_a_subset_are_found_in_the_source(tmp_path):
    (tmp_path / "in").write_bytes(b"\n".join(LINES))
    write_rows(read(tmp_path / "in").take(np.array([1, 3])), [1, 0], tmp_path / "out.xz")
    assert lzma.decompress((tmp_path / "out.xz").read_bytes()) == b"7\n" + LINES[1] + b"\n"


def test_losing_feature_zero_gets_a_warning(tmp_path):
    (tmp_path / "in").write_text("1 0:1 1:1\n2 1:2\n")
    with pytest.warns(UserWarning, match="--first-index 0"):
        write_rows(read(tmp_path / "in"), [1], tmp_path / "out")


@pytest.mark.parametrize(("kind", "code"), [(">u1", 8), (">i2", 11), (">f4", 13)])
def test_idx_keeps_its_shape_and_type(tmp_path, kind, code):
    images, labels = np.arange(30).reshape(5, 2, 3).astype(kind), np.arange(5, dtype="u1")
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx_bytes(images, code))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx_bytes(labels, 8))
    data, rows = read(tmp_path), [1, 4]
    write_rows(data, rows, tmp_path / "kept")
    assert (tmp_path / "kept/train-images-idx3-ubyte").read_bytes() == idx_bytes(images[rows], code)
    for name in ("kept", "few-images-idx3-ubyte.gz", "few.npz"):
        write_rows(data, rows, tmp_path / name)
        written = read(tmp_path / name)
        assert np.array_equal(written.X, data.X[rows]) and written.y.tolist() == rows
    with pytest.raises(ValueError, match="give a folder"):
        write_rows(data, rows, tmp_path / "kept.txt")


def test_npz_keeps_its_shape_and_type(tmp_path):
    X, y = np.arange(24, dtype=np.int16).reshape(4, 2, 3), np.array([b"a", b"b", b"c", b"d"])
    np.savez(tmp_path / "in.npz", X=X, y=y)
    write_rows(read(tmp_path / "in.npz"), [0, 3], tmp_path / "out")
    with np.load(tmp_path / "out") as written:
        assert np.array_equal(written["X"], X[[0, 3]]) and written["X"].dtype == X.dtype
        assert written["y"].tolist() == [b"a", b"d"]


@pytest.mark.parametrize("source", ["digits", "gaussian"])
@pytest.mark.parametrize("name", ["out.bz2", "out.npz"])
def test_built_in_rows_read_back_exactly(tmp_path, source, name):
    data = read(source)
    write_rows(data, [0, 5, 6], tmp_path / name)
    written = read(tmp_path / name)
    X = written.X if name == "out.npz" else written.X.toarray()
    assert np.array_equal(X, data.X[[0, 5, 6]]) and np.array_equal(written.y, data.y[[0, 5, 6]])


def test_a_pipe_cannot_be_copied_from():
    reader, writer = os.pipe()
    os.write(writer, b"1 1:1\n")
    os.close(writer)
    data = read(f"/dev/fd/{reader}")
    with pytest.raises(ValueError, match="only once"):
        excerpt_paths(data, Path("out"))
    os.close(reader)


def test_a_rare_last_column_that_chosen_rows_lack_is_not_a_wrong_width(tmp_path):
    (tmp_path / "test").write_text("1 1:1 2:1\n" * 9 + "1 1:1 2:1 3:1\n")
    with pytest.warns(UserWarning, match="ignored 1 of 21 values"):
        assert align(read(tmp_path / "test"), 2, 1).X.shape == (10, 2)
