import bz2
import gzip
import hashlib
import io
import lzma

import numpy as np
import pooch
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from leansvm.files import built_in, gaussian, read
from leansvm.files.libsvm_text import align

TEXT = b"1 1:0.5 3:-2\n-1\n-1 2:100\n"
ROWS = [[0.5, 0, -2], [0, 0, 0], [0, 100, 0]]
IMAGES = np.arange(24, dtype=np.uint8).reshape(3, 2, 4)
LABELS = np.array([7, 1, 7], dtype=np.uint8)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "data"

    def write(content):
        path.write_bytes(content)
        return path

    return write


def idx(array, code=8):
    header = bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def npz(**named):
    buffer = io.BytesIO()
    np.savez(buffer, **named)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.rstrip(),
        TEXT.replace(b"\n", b"\r\n"),
        TEXT.replace(b"\n", b"\r"),
        TEXT.replace(b" ", b"\t"),
        TEXT.replace(b"\n", b"  \n\n "),
        b"\xef\xbb\xbf" + TEXT,
        b"# caf\xe9\n+1 qid:4 1:.5 3:-2 # 9:9\n-1.0\n-1 2:1E2\n",
        b"1 0:0.5 2:-2\n-1\n-1 1:100\n",
    ],
)
def test_libsvm_text_as_people_save_it(write, content):
    data = read(write(content))
    assert data.X.toarray().tolist() == ROWS
    assert data.y.tolist() == [1, -1, -1]
    assert data.y.dtype.kind == "i"


def test_libsvm_text_without_labels(write):
    data = read(write(b"# new rows\n1:0.5 3:-2\n 2:100\n"))
    assert data.y is None
    assert data.X.toarray().tolist() == [ROWS[0], ROWS[2]]


@given(
    arrays(float, (4, 5), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from([0, 1]),
)
def test_libsvm_values_come_back_exactly(write, X, first):
    lines = (
        " ".join(["3", *(f"{i}:{value!r}" for i, value in enumerate(row, first) if value)])
        for row in X.tolist()
    )
    data = read(write("\n".join(lines).encode()))
    assert np.array_equal(align(data, 5, first).X.toarray(), X)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1 1:abc", "found '1:abc'"),
        (b"1 1:2 7", "found '7'"),
        (b"1 1:0,5", "found '1:0,5'"),
        (b"1 -3:1", "found '-3:1'"),
        (b"cat 1:1", "number as the label"),
        (b"1:1 2:1", "number as the label"),
        (b"1 2:1 2:1", "must increase"),
        (b"1 1:nan", "value is NaN"),
        (b"1 1:1e999", "infinite"),
        (b"nan 1:1", "label is NaN"),
        (b"1 2000000000:1", "limit of 10,000,000"),
        (b"1 99999999999999999999:1", "limit of 10,000,000"),
        (b"5.1,3.5,setosa", "as on the other lines"),
        (b"1 2 3", "as on the other lines"),
    ],
)
@pytest.mark.parametrize("rest", [b"", b"\n1 1:1\n"])
def test_a_bad_line_is_named(write, line, cause, rest):
    with pytest.raises(ValueError, match=f"line 6: .*{cause}"):
        read(write(b"# comment\n\n" + TEXT + line + rest))


@given(st.binary(max_size=30) | st.text("0123 :.-#\n\re\x0c", max_size=30).map(str.encode))
def test_any_bytes_are_read_or_refused_by_name(write, content):
    path = write(content)
    try:
        assert read(path).X.shape[0] > 0
    except ValueError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("content", [TEXT, npz(X=ROWS), idx(np.array(ROWS), code=14)])
def test_compression_is_found_by_content_and_truncation_is_named(write, compress, content):
    X = read(write(compress(content))).X
    assert np.array_equal(X.toarray() if content == TEXT else X, ROWS)
    with pytest.raises(ValueError, match="truncated"):
        read(write(compress(content)[:-9]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"# nothing\n\n", "empty"),
        (TEXT.decode().encode("utf-16"), "UTF-8"),
        (npz(data=ROWS), "named X and y, but holds data"),
        (npz(X=[1, 2]), "rows of numbers"),
        (npz(X=np.zeros((0, 3))), "empty"),
        (npz(X=ROWS, y=[1, 2]), "3 rows, but labels of shape"),
        (npz(X=[[1], [np.nan]]), "row 2: a value is NaN"),
        (npz(X=ROWS, y=np.array(["a", "b", None])), "of str"),
        (npz(X=ROWS)[:-30], "truncated"),
        (idx(IMAGES)[:-1], "header promises 40"),
        (idx(LABELS), "holds labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_name_the_cause(write, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(write(content))


def test_npz_keeps_types_and_flattens_images(write):
    data = read(write(npz(X=IMAGES, y=[[b"a"], [b"b"], [b"a"]])))
    assert (data.X.shape, data.X.dtype) == ((3, 8), np.uint8)
    assert data.y.tolist() == ["a", "b", "a"]


def test_idx_folder_and_single_file(tmp_path):
    (tmp_path / "train-images.idx3-ubyte").write_bytes(idx(IMAGES))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS)))
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx(IMAGES[:2]))
    data = read(tmp_path)
    assert np.array_equal(data.X, IMAGES.reshape(3, 8))
    assert data.y.tolist() == [7, 1, 7]
    assert (data.test.X.shape, data.test.y) == ((2, 8), None)
    assert len(data.files) == 3
    assert read(tmp_path / "train-images.idx3-ubyte").y.tolist() == [7, 1, 7]

    (tmp_path / "other-images-idx3-ubyte").write_bytes(idx(IMAGES))
    with pytest.raises(ValueError, match="holds both"):
        read(tmp_path)


def test_new_words_are_ignored_but_a_new_column_is_refused(write):
    words = read(write(b"1 3:1 20:1 50:1 120:1\n1 7:2 9:1\n"))
    with pytest.warns(UserWarning, match="ignored 1 of 6 values"):
        X = align(words, 100, 1).X
    assert X.shape == (2, 100)
    assert [row.indices.tolist() for row in X] == [[2, 19, 49], [6, 8]]
    with pytest.raises(ValueError, match="wrong width: it uses feature 6"):
        align(read(write(b"1 1:1 2:1 3:1 4:1 5:1 6:1\n")), 5, 1)
    with pytest.warns(UserWarning, match="table of 2 features"):
        align(read(write(b"1 1:1 2:1\n" * 10)), 5, 1)


def test_gaussian_has_the_stated_best_accuracy():
    X, y = gaussian(100_000, seed=3)
    assert np.mean(np.sign(X[:, 0] - X[:, 1]) == y) == pytest.approx(0.921, abs=0.003)
    assert np.array_equal(X, gaussian(100_000, seed=3)[0])


def test_mnist_is_downloaded_once_and_checksummed(tmp_path, monkeypatch):
    files = {name: idx(IMAGES if "images" in name else LABELS) for name in built_in.MNIST_CHECKSUMS}
    checksums = {name: "md5:" + hashlib.md5(content).hexdigest() for name, content in files.items()}
    served = {}

    def download(url, destination, _):
        name = url.rpartition("/")[2]
        if name not in served:
            raise ConnectionError
        with open(destination, "wb") as stream:
            stream.write(served.pop(name))

    retrieve = pooch.retrieve
    monkeypatch.setattr(pooch, "retrieve", lambda *a, **k: retrieve(*a, **k, downloader=download))
    monkeypatch.setattr(built_in, "MNIST_CHECKSUMS", checksums)
    monkeypatch.setenv("LEANSVM_DATA", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)

    with pytest.raises(OSError, match="offline, give the path of a folder"):
        read("mnist")
    served.update(dict.fromkeys(files, b"a login page"))
    with pytest.raises(OSError, match="wrong checksum"):
        read("mnist")
    served.update(files)
    assert read("mnist").test.y.tolist() == [7, 1, 7]
    assert not served
    assert read("mnist").X.shape == (3, 8)


def test_real_files(real_data):
    mnist = read(real_data / "mnist")
    assert (mnist.X.shape, mnist.test.X.shape) == ((60000, 784), (10000, 784))
    assert mnist.y[:5].tolist() == [5, 0, 4, 1, 9]
    w8a = read(real_data / "libsvm" / "w8a.gz")
    assert w8a.X.shape == (49749, 300)
    assert np.sum(w8a.X.getnnz(axis=1) == 0) == 4203
