"""The workloads: how each one's rows are prepared, its settings, and its peers."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler, normalize

from leansvm.files import gaussian, read

TEST_ROWS = 20_000


class Data(NamedTuple):
    """Training and test rows, dense or CSR. Two classes are labelled -1 and 1."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def head(self, rows: int | None) -> Data:
        """Keep about this many training and test rows, spread evenly in case they are sorted."""
        if rows is None:
            return self
        return Data(*(part[:: max(1, part.shape[0] // rows)][:rows].copy() for part in self))


class Workload(NamedTuple):
    suite: str
    prepare: Callable[[Path], Data]
    parameters: dict[str, Any]
    peers: tuple[str, ...] = ()  # the likely fastest first, so that the others stop early
    in_mean: bool = False


def load(name: str, folder: Path | str) -> Data:
    """Prepare a workload from a folder that holds ``mnist/``, ``libsvm/`` and ``tables/``."""
    return WORKLOADS[name].prepare(Path(folder))


_read = cache(read)  # several workloads share a file


def _signs(positive: np.ndarray) -> np.ndarray:
    return np.where(positive, 1, -1)


def libsvm_rows(folder: Path, train: str, test: str | None = None, dense: bool = True) -> Data:
    """Read LIBSVM text. Without a test file, the training rows stand in for test rows."""
    files = [_read(folder / "libsvm" / name) for name in (train, test or train)]
    width = max(file.X.shape[1] for file in files)
    classes = np.unique(files[0].y)
    parts = []
    for file in files:
        X = sparse.csr_matrix(file.X, dtype=float, copy=True)
        X.resize(X.shape[0], width)
        # scikit-learn's solvers take only 32-bit indices, which this constructor chooses.
        X = X.toarray() if dense else sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
        parts += [X, _signs(file.y == classes[1]) if len(classes) == 2 else file.y]
    return Data(*parts)


def _split(X: np.ndarray, y: np.ndarray, rows: int | None) -> Data:
    """Train on the first shuffled rows and test on the next; if none are left, on a sample."""
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:rows], order[rows:][:TEST_ROWS]
    scale = StandardScaler().fit(X[train]).transform
    return Data(scale(X[train]), y[train], scale(X[test]), y[test])


def _shuffled(folder: Path, file: str, rows: int | None, positive: int) -> Data:
    X, y, _, _ = libsvm_rows(folder, file)
    return _split(X, _signs(y == positive), rows)


def _housing(folder: Path) -> Data:
    table = np.loadtxt(folder / "tables" / "cal_housing.data", delimiter=",")
    return _split(table[:, :-1], table[:, -1] / 100_000, rows=16_512)


def _mnist(folder: Path, digits: tuple[int, int] | None = None, scale: float = 255.0) -> Data:
    train = _read(folder / "mnist")
    parts = []
    for X, y in (train.X, train.y), (train.test.X, train.test.y):
        if digits:
            chosen = np.isin(y, digits)
            X, y = X[chosen], _signs(y[chosen] == digits[1])
        parts += [X.astype(float) / scale, y]
    return Data(*parts)


def _parity(folder: Path) -> Data:
    X, y, X_test, y_test = _mnist(folder)
    return Data(X, _signs(y % 2 == 1), X_test, _signs(y_test % 2 == 1))


def _mnist_components(folder: Path) -> Data:
    X, y, X_test, y_test = _mnist(folder)
    reduce = PCA(50, svd_solver="covariance_eigh").fit(X).transform
    return Data(reduce(X), y, reduce(X_test), y_test)


def _embeddings(folder: Path, rows: int, flipped: float = 0.0, parity: bool = True) -> Data:
    """Digits through a random layer and a rotation, at length 1."""
    X, y, X_test, y_test = _mnist(folder)
    random = np.random.default_rng(0)
    layer, (rotation, _) = (
        random.normal(size=(784, 512)),
        np.linalg.qr(random.normal(size=(512, 512))),
    )
    own, test = (
        normalize(((part - X.mean(axis=0)) @ layer).clip(0) @ rotation).astype(np.float32)
        for part in (X[:rows], X_test)
    )
    if not parity:
        return Data(own, y[:rows], test, y_test)
    flips = random.random(rows) < flipped
    return Data(own, _signs((y[:rows] % 2 == 1) != flips), test, _signs(y_test % 2 == 1))


def _many_classes(folder: Path) -> Data:
    random, y = np.random.default_rng(0), np.arange(5200) % 1000
    X = random.normal(size=(1000, 20))[y] + random.normal(size=(len(y), 20))
    return Data(X[:5000], y[:5000], X[5000:], y[5000:])


def _hashed(folder: Path) -> Data:
    """Each row has 20 of its class's 200 words, and 20 of any."""
    random, y = np.random.default_rng(0), np.arange(3000) % 20
    own = random.integers(2**24, size=(20, 200))[
        y[:, None], random.random((3000, 200)).argsort()[:, :20]
    ]
    words = np.sort(np.hstack([own, random.integers(2**24, size=own.shape)]))
    X = sparse.csr_matrix((np.ones(words.size), words.ravel(), 40 * np.arange(3001)), (3000, 2**24))
    return Data(X[:2000], y[:2000], X[2000:], y[2000:])


def _unscaled_covtype(folder: Path) -> Data:
    X, y, _, _ = libsvm_rows(folder, "covtype.gz")
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [500_000])
    return Data(X[train], _signs(y[train] == 2), X[test], _signs(y[test] == 2))


def _word_pairs(folder: Path, lengths: bool = False) -> Data:
    """Fortunes as TF-IDF of words and their pairs, with their topics or their lengths."""
    data = _read(folder / "text" / "fortunes.csv.gz")
    texts = data.X.columns["text"].tolist()
    X = sparse.csr_matrix(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(texts)
    )
    y = np.log([len(text) for text in texts]) if lengths else data.y
    return Data(X, y, X, y)


def _gauss(folder: Path, rows: int) -> Data:
    return Data(*gaussian(rows, seed=0), *gaussian(TEST_ROWS, seed=1))


_a9a = partial(libsvm_rows, train="a9a.gz", test="a9a.t.gz")
_cod_rna = partial(_shuffled, file="cod-rna_std.gz", rows=50_000, positive=1)
_covtype = partial(_shuffled, file="covtype.gz", positive=2)
_ijcnn1 = partial(libsvm_rows, train="ijcnn1.bz2", test="ijcnn1.t.bz2")
_letter = partial(libsvm_rows, train="letter.scale.gz", test="letter.scale.t.gz")
_raw_mnist = partial(_mnist, scale=1.0)
_reuters = partial(libsvm_rows, train="reuters.bz2", test="reuters.t.bz2", dense=False)
_sector = partial(libsvm_rows, train="sector.scale.bz2", test="sector.t.scale.bz2", dense=False)
_sparse_a9a = partial(_a9a, dense=False)
_svmguide1 = partial(libsvm_rows, train="svmguide1", test="svmguide1.t")
_usps = partial(libsvm_rows, train="usps.gz", test="usps.t.gz")

INTELEX = ("intelex-float32", "intelex-float64")
LIBSVM = ("libsvm", "scikit-learn")
SVC_PEERS = (*INTELEX, *LIBSVM)
HIGHS = ("highs-simplex", "highs-default", "highs-ipm")
HIGHS_WHEN_TALL = HIGHS[::-1]


def _kernel(
    prepare: Callable, in_mean: bool = True, peers: tuple[str, ...] = SVC_PEERS, **parameters: float
) -> Workload:
    return Workload("kernel", prepare, parameters, peers, in_mean)


def _linear(prepare: Callable, C: float, peer: str = "liblinear") -> Workload:
    return Workload("linear", prepare, {"kernel": "linear", "C": C}, (peer,))


def _drop_in(prepare: Callable, estimator: str = "LinearSVC", **parameters: Any) -> Workload:
    return Workload("drop-in", prepare, {"estimator": estimator} | parameters, ("scikit-learn",))


def _l1(prepare: Callable, alpha: float, peers: tuple[str, ...] = HIGHS) -> Workload:
    return Workload("l1", prepare, {"alpha": alpha}, peers)


def _family(prepare: Callable, peers: tuple[str, ...] = (), **parameters: Any) -> Workload:
    return Workload("family", prepare, parameters, peers)


WORKLOADS = {
    "mnist": _kernel(_mnist, C=10),
    "mnist-parity": _kernel(_parity, C=10),
    "a9a": _kernel(_a9a, C=1),
    "ijcnn1": _kernel(_ijcnn1, C=32, gamma=2),
    "cod-rna": _kernel(_cod_rna, C=10),
    "covtype-50k": _kernel(partial(_covtype, rows=50_000), C=10, gamma=0.1),
    "gauss-50k": _kernel(partial(_gauss, rows=50_000), C=1),
    "letter": _kernel(_letter, C=16, gamma=4),
    "reuters": _kernel(_reuters, C=10),
    "dense512": _kernel(partial(_embeddings, rows=30_000), False, C=10),
    "dense512-noisy": _kernel(partial(_embeddings, rows=12_000, flipped=0.1), False, C=10),
    "dense512-classes": _kernel(partial(_embeddings, rows=5000, parity=False), False, C=10),
    "many-classes": _kernel(_many_classes, False, SVC_PEERS[::-1], C=10),
    "hashed": _kernel(_hashed, False, SVC_PEERS[::-1], C=10),
    "heart_scale": _kernel(partial(libsvm_rows, train="heart_scale"), False, C=1),
    "svmguide1": _kernel(_svmguide1, False, C=1),
    "linear-a9a": _linear(_sparse_a9a, C=1),
    "linear-reuters": _linear(_reuters, C=1),
    "linear-mnist-4v9": _linear(partial(_mnist, digits=(4, 9)), C=0.1),
    "linear-covtype-500k": _linear(partial(_covtype, rows=500_000), C=1, peer="liblinear-1000"),
    "linearsvc-mnist": _drop_in(_mnist, C=0.1),
    "linearsvc-usps": _drop_in(_usps),
    "linearsvc-covtype-500k": _drop_in(partial(_covtype, rows=500_000)),
    "linearsvc-covtype-unscaled": _drop_in(_unscaled_covtype),
    "linearsvc-sector": _drop_in(_sector),
    "linearsvc-fortunes": _drop_in(_word_pairs),
    "linearsvc-a9a": _drop_in(_sparse_a9a),
    "linearsvc-reuters": _drop_in(_reuters),
    "linearsvr-cal_housing": _drop_in(_housing, "LinearSVR"),
    "linearsvr-fortunes": _drop_in(partial(_word_pairs, lengths=True), "LinearSVR"),
    "l1-mnist-1v7": _l1(partial(_raw_mnist, digits=(1, 7)), 0.03, (*HIGHS, "cvxpy")),
    "l1-mnist-4v9": _l1(partial(_raw_mnist, digits=(4, 9)), 0.03),
    "l1-gauss-1m": _l1(partial(_gauss, rows=1_000_000), 0.001, HIGHS_WHEN_TALL),
    "l1-a9a": _l1(_sparse_a9a, 0.001),
    "l1-reuters": _l1(_reuters, 0.001),
    "l1-leu": _l1(partial(libsvm_rows, train="leu.gz"), 0.01),
    "nusvc-cod-rna": _family(_cod_rna, SVC_PEERS, estimator="NuSVC", nu=0.2),
    "svr-cal_housing": _family(_housing, SVC_PEERS, estimator="SVR", C=10),
    "nusvr-cal_housing": _family(_housing, SVC_PEERS, estimator="NuSVR", C=10, nu=0.5),
    "one-class-cod-rna": _family(_cod_rna, LIBSVM, estimator="OneClassSVM", nu=0.1),
    "ovr-mnist-pca50": _family(_mnist_components, INTELEX, multi_class="ovr", C=10, gamma="knn"),
    "ovr-sector": _family(_sector, multi_class="ovr", kernel="linear", C=1),
    "probability-svmguide1": _family(_svmguide1, ("scikit-learn",), probability=True, C=1),
    "probability-a9a": _family(_a9a, probability=True, C=1),
    "probability-usps": _family(_usps, ("scikit-learn",), probability=True, C=10),
    "probability-letter": _family(_letter, probability=True, C=16, gamma=4),
    "search-usps": _family(
        _usps,
        INTELEX[:1],
        estimator="SVCCV",
        Cs=[0.1, 1, 10, 100, 1000],
        gammas=[0.002, 0.008, 0.032],
    ),
    "memory-mnist": Workload("memory", _mnist, {"C": 10}),
    "covtype-all": Workload("memory", partial(_covtype, rows=None), {"C": 10, "gamma": 0.1}),
    "startup-ijcnn1": Workload("startup", _ijcnn1, {"C": 32, "gamma": 2}),
}
