import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

from leansvm.estimators.scaling import METHODS, AutoScaler
from leansvm.files import read


def word_counts():
    rates = 8 / np.arange(1, 2001)
    return sparse.csr_matrix(np.random.default_rng(0).poisson(rates, (200, 2000)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_follows_scikit_learn_conventions():
    check_estimator(AutoScaler())


@pytest.mark.parametrize(
    "store",
    [
        lambda X: X,
        lambda X: X / 8 - 1,
        lambda X: 16 - X,
        lambda X: X.astype(np.uint8),
        sparse.csr_matrix,
    ],
)
def test_pixels_share_one_factor(store):
    X = store(load_digits().data)
    scaler = AutoScaler().fit(X)
    assert set(scaler.scale_) == {abs(X).max()}
    assert not scaler.offset_.any()


def test_bytes_become_float32():
    assert AutoScaler().fit_transform(np.eye(3, dtype=np.uint8)).dtype == np.float32


@pytest.mark.parametrize("method", METHODS)
def test_text_stays_sparse(method):
    X = word_counts()
    assert AutoScaler(method).fit_transform(X).nnz == X.nnz


def test_rare_words_share_one_factor_and_a_large_column_does_not_drown_them():
    lengths = np.linspace(1e4, 1e5, 200)[:, None]
    scaled = AutoScaler().fit_transform(sparse.hstack([word_counts(), lengths]))
    factors = AutoScaler().fit(word_counts()).scale_
    assert set(factors[10:]) == {factors.min()}
    assert scaled[:, -1].max() <= scaled[:, :-1].max() == 1


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_indicators", [1, 50, 150])
def test_mixed_units_are_standardised_but_indicators_and_constants_are_not(store, n_indicators):
    random = np.random.default_rng(0)
    measured = random.normal([5e4, 0, 2000], [1e4, 1e-3, 10], (300, 3))
    indicators = random.random((300, n_indicators)) < 0.1
    scaled = AutoScaler().fit_transform(store(np.c_[measured, np.full(300, 0.1), indicators]))
    assert np.allclose(scaled[:, :3].mean(axis=0), 0)
    assert np.allclose(scaled[:, :3].std(axis=0), 1)
    assert np.allclose(scaled[:, 3], 0)
    assert np.array_equal(scaled[:, 4:], indicators)


@given(
    arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 60)), elements=st.integers(-2, 300)),
    st.sampled_from(METHODS),
)
def test_storage_does_not_change_the_result_and_the_input_is_untouched(X, method):
    original, rows = X.copy(), sparse.csr_array(X)
    from_dense, from_sparse = (
        AutoScaler(method).fit_transform(X),
        AutoScaler(method).fit_transform(rows),
    )
    assert np.allclose(from_dense, sparse.csr_array(from_sparse).toarray())
    assert np.array_equal(X, original)
    assert np.array_equal(rows.toarray(), original)


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="auto, none, standard, max"):
        AutoScaler("unit").fit([[1]])


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("mnist/t10k-images-idx3-ubyte.gz", "max"),
        ("libsvm/usps.t.gz", "max"),
        ("libsvm/reuters.t.bz2", "max"),
        ("libsvm/svmguide1", "standard"),
    ],
)
def test_real_data_gets_the_fitting_method(real_data, name, method):
    scaler = AutoScaler().fit(read(real_data / name).X)
    assert scaler.method_ == method
    assert (len(set(scaler.scale_)) == 1) == (method == "max")
