"""Each picture shows what the model and the numbers really are."""

import io
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leansvm import L1SVC, SVC, SVCCV, SVR, OneClassSVM, report
from leansvm.files import gaussian
from leansvm.report.plots.outcomes import confusion
from leansvm.selection import SupportSelector
from leansvm.selection.curves import Point

X, Y = gaussian(150)
WINE, KINDS = load_wine(return_X_y=True)
WINE = StandardScaler().fit_transform(WINE)
ODD = ["_hidden", "$a_$ and $\\frac$", "猫と犬", "<b>&amp;</b>"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def dots(ax, kind):
    found = [each.get_offsets().data for each in ax.collections if each.get_gid() == kind]
    return np.concatenate([np.empty((0, 2)), *found])


def contours(ax, kind):
    paths = [p for each in ax.collections if each.get_gid() == kind for p in each.get_paths()]
    return np.concatenate([path.vertices for path in paths])


def heights(ax, kind):
    return [line.get_ydata()[0] for line in ax.lines if line.get_gid() == kind]


def texts(artists):
    return [artist.get_text() for artist in artists]


def as_set(points):
    return set(map(tuple, points))


def test_the_plane_shows_the_true_boundary_margins_and_support_vectors_in_raw_units(ax):
    raw = X * [1000, 0.01] + [5, 7]
    model = make_pipeline(StandardScaler(), SVC()).fit(raw, Y)
    report.plot_boundary(model, raw, Y, kept=[3, 4], feature_names=["grams", "km"], ax=ax)
    peer = make_pipeline(StandardScaler(), svm.SVC()).fit(raw, Y)
    assert peer.decision_function(contours(ax, "boundary")) == pytest.approx(0, abs=0.01)
    on_margins = peer.decision_function(contours(ax, "margin"))
    assert set(on_margins.round(1)) == {-1, 1}
    assert as_set(dots(ax, "rows")) == as_set(raw)
    assert as_set(dots(ax, "support")) == as_set(raw[model[-1].support_])
    assert as_set(dots(ax, "kept")) == as_set(raw[[3, 4]])
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("grams", "km", "")


def test_calibration_moves_the_boundary_but_not_the_margins(ax):
    rows = (Y > 0) | (np.arange(len(Y)) < 30)
    model = SVC(kernel="linear", probability=True).fit(X[rows], Y[rows])
    report.plot_boundary(model, X[rows], Y[rows], ax=ax)
    assert model.predict_proba(contours(ax, "boundary")) == pytest.approx(0.5, abs=1e-6)
    raw = contours(ax, "margin") @ model.coef_[0] + model.intercept_
    assert abs(raw) == pytest.approx(1)
    assert model.calibration_ is not None


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_a_plane_of_many_classes_has_lines_only_where_the_answer_changes(ax, scheme):
    rows, labels = make_blobs(120, centers=4, random_state=4)
    model = make_pipeline(PCA(2), SVC(multi_class=scheme))
    wide = np.column_stack([rows, rows[:, 0] * 0.1])
    report.plot_boundary(model.fit(wide, labels), wide, labels, ax=ax)
    points, step = contours(ax, "boundary"), np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) / 100
    around = [model[-1].predict(points + step * [a, b]) for a in (-1, 0, 1) for b in (-1, 0, 1)]
    assert np.ptp(around, axis=0).all()
    assert len(contours(ax, "margin")) and ax.get_xlabel() == "Principal component 1"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_projection_says_so_and_puts_each_row_at_its_score(ax, form):
    model = SVC(gamma=0.1).fit(form(WINE), KINDS)
    report.plot_boundary(model, form(WINE), KINDS, classes=[2, 1], ax=ax)
    pair = KINDS > 0
    peer = svm.SVC(gamma=0.1, tol=1e-8).fit(WINE[pair], KINDS[pair])
    scores = -peer.decision_function(WINE[pair])
    assert np.sort(dots(ax, "rows")[:, 1]) == pytest.approx(np.sort(scores), abs=0.01)
    assert np.sort(dots(ax, "support")[:, 1]) == pytest.approx(
        np.sort(scores[peer.support_]), abs=0.01
    )
    assert ax.get_title() == "Projection of 13 features: 1 against 2"
    assert (heights(ax, "boundary"), heights(ax, "margin")) == ([0], [-1, 1])


def test_an_l1_model_shows_a_class_against_the_rest(ax):
    model = L1SVC(0.02).fit(WINE, KINDS)
    report.plot_boundary(model, WINE, KINDS, classes=[1, 0], ax=ax)
    alone = L1SVC(0.02).fit(WINE, KINDS == 1)
    scores = alone.decision_function(WINE)
    assert np.sort(dots(ax, "rows")[:, 1]) == pytest.approx(np.sort(scores))
    assert np.sort(dots(ax, "support")[:, 1]) == pytest.approx(np.sort(scores[alone.support_]))
    assert ax.get_title().endswith("1 against the rest")


def test_one_feature_is_its_own_axis(ax):
    report.plot_boundary(SVC().fit(X[:, :1], Y), X[:, :1].tolist(), Y.tolist(), ax=ax)
    assert set(dots(ax, "rows")[:, 0]) == set(X[:, 0])


def test_an_outlier_detector_has_no_margins(ax):
    report.plot_boundary(OneClassSVM(nu=0.1).fit(WINE), WINE, ax=ax)
    assert (heights(ax, "boundary"), heights(ax, "margin")) == ([0], [])


def test_a_selector_brings_its_kept_rows(ax):
    selector = SupportSelector(SVC()).fit(X, Y)
    report.plot_boundary(selector, X, Y, ax=ax)
    assert as_set(dots(ax, "kept")) == as_set(X[selector.sample_indices_])
    assert as_set(dots(ax, "support")) == as_set(selector.estimator_.support_vectors_)


def test_as_many_other_rows_are_not_taken_for_support_vectors(ax):
    report.plot_boundary(SVC().fit(X, Y), gaussian(150, seed=1)[0], Y, ax=ax)
    assert not len(dots(ax, "support"))


def test_a_million_rows_are_sampled_without_losing_a_rare_class_or_a_kept_row(ax):
    rows, labels = gaussian(1_000_000)
    labels[7] = 5
    model = SVC(kernel="linear").fit(rows[:50], labels[:50])
    report.plot_boundary(model, rows, labels, kept=[999_999], ax=ax)
    assert len(dots(ax, "rows")) < 2100 and as_set(rows[[7, -1]]) <= as_set(dots(ax, "rows"))
    assert "of 1,000,000 rows" in ax.get_label()


def test_hundreds_of_classes_show_one_boundary_and_the_worst_confusions(ax):
    rows, labels = make_blobs(300, centers=100, random_state=0)
    report.plot_boundary(SVC().fit(rows, labels), rows, labels, ax=ax)
    assert len(dots(ax, "rows")) == 6 and "one of 4,950 boundaries" in ax.get_label()
    ax.clear()
    labels = np.repeat(np.arange(1000), 3)
    report.plot_confusion(labels, np.where(labels == 777, 123, labels), ax=ax)
    names = texts(ax.get_yticklabels())
    assert len(names) == 15 and {"123", "777", "(others)"} <= set(names)
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells[names.index("123"), names.index("777")] == "3"


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("bcde")), min_size=1))
@pytest.mark.filterwarnings("ignore:A single label")
def test_confusion_counts_match_scikit_learn(pairs):
    y, predicted = zip(*pairs, strict=True)
    assert confusion(y, predicted)[1].tolist() == confusion_matrix(y, predicted).tolist()


def test_labels_and_names_stay_text_without_warnings():
    rows, codes = make_blobs(60, centers=4, random_state=0)
    labels, figure = np.array(ODD)[codes], Figure()
    axes = figure.subplots(2, 2).ravel()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = SVC(kernel="linear").fit(rows, labels)
        report.plot_boundary(model, rows, labels, feature_names=ODD[1:3], ax=axes[0])
        report.plot_confusion(labels, labels, ax=axes[1])
        report.plot_weights(model, rows, feature_names=ODD[1:3], ax=axes[2])
        report.plot_images(np.tile(rows, 2), labels, (2, 2), ax=axes[3])
        figure.savefig(io.BytesIO(), format="png")
    assert texts(axes[0].get_legend().get_texts())[:4] == sorted(ODD)
    assert texts(axes[1].get_xticklabels()) == texts(axes[3].get_yticklabels()) == sorted(ODD)
    assert set(texts(axes[2].get_yticklabels())) == set(ODD[1:3])


@settings(max_examples=10)
@given(st.lists(st.text(max_size=300), min_size=2, max_size=2))
def test_any_names_can_be_drawn(names):
    page = report.Page(*names)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with page.picture(names[0]) as ax:
            report.plot_confusion([f"a{names[0]}", "b"], ["b", f"c{names[1]}"], ax=ax)
    assert all(len(name) <= 18 and name.isprintable() for name in texts(ax.get_xticklabels()))


def test_images_are_the_rows_themselves(ax):
    digits, labels = load_digits(return_X_y=True)
    report.plot_images(digits[[1, 0, 10]], labels[[1, 0, 10]], (8, 8), ax=ax)
    sheet = ax.images[0].get_array()[:, :, 0]
    for row, tile in (0, sheet[:8, :8]), (10, sheet[:8, 9:17]), (1, sheet[9:17, :8]):
        assert np.corrcoef(tile.ravel(), digits[row])[0, 1] == pytest.approx(-1)
    report.plot_images(digits, labels, (4, 4, 4), ax=ax)
    assert "160 of 1,797" in ax.get_label()


def test_weights_are_those_that_the_model_uses(ax):
    model = L1SVC(0.05).fit(WINE, KINDS == 0)
    report.plot_weights(model, WINE, ax=ax)
    widths = [bar.get_width() for bar in ax.patches]
    shown = dict(zip(texts(ax.get_yticklabels()), widths, strict=True))
    assert shown == {f"Feature {k}": w for k, w in enumerate(model.coef_[0]) if w}


def test_curves_hold_their_points_and_the_spread(ax):
    curves = {"_mine": [Point(5, 0.9)], "random": [Point(50, 0.8, 0.01), Point(5, 0.6, 0.1)]}
    report.plot_rows_kept(curves, 0.95, ax=ax)
    assert ax.lines[1].get_xydata().tolist() == [[5, 0.6], [50, 0.8]]
    assert as_set(ax.collections[0].get_paths()[0].vertices.round(2)) == {
        *[(5, 0.5), (5, 0.7), (50, 0.79), (50, 0.81)]
    }
    assert texts(ax.get_legend().get_texts()) == ["_mine", "random", "all rows"]


def test_points_without_bytes_or_a_model_are_left_out(ax):
    points = [{"bytes": size, "accuracy": a} for size, a in [(0, 0.5), (10, None), (99, 0.8)]]
    report.plot_bytes_sent({"stream": points, "none": []}, 0.9, 5000, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[99, 0.8]]
    assert ax.lines[-1].get_xydata().tolist() == [[5000, 0.9]]


def test_sweeps_keep_each_value_with_its_figures(ax):
    report.plot_sweep([1, 0], [0.8, 0.9], [10, 400], ax=ax)
    assert texts(ax.get_xticklabels()) == ["0", "1"]
    assert ax.lines[0].get_ydata().tolist() == [0.9, 0.8]
    assert [bar.get_height() for bar in ax.figure.axes[1].patches] == [400, 10]


def test_a_flat_sweep_looks_flat_and_clears_the_frame(ax):
    report.plot_sweep([0, 1], [0.9203, 0.9206], [10, 400], ax=ax)
    low, high = ax.get_ylim()
    assert high - low == pytest.approx(0.02) and high - 0.05 * (high - low) > 0.9206


def test_the_map_puts_each_score_in_its_cell_and_frames_the_best(ax):
    search = SVCCV(Cs=[10, 0.01], gammas=[50, "scale", 0.1]).fit(X, Y)
    report.plot_grid(search.cv_results_, ax=ax)
    Cs, gammas = [0.01, 10], [0.1, 50, "scale"]
    assert texts(ax.get_xticklabels()) == list(map(str, gammas))
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    results = search.cv_results_
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        assert cells[gammas.index(setting["gamma"]), Cs.index(setting["C"])] == f"{score:.1%}"
    best = search.best_params_
    assert tuple(ax.patches[0].get_center()) == (gammas.index(best["gamma"]), Cs.index(best["C"]))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: report.plot_boundary(SVC(), X, Y, ax=ax), "fitted SVM classifier"),
        (lambda ax: report.plot_boundary(SVR().fit(X, Y), X, Y, ax=ax), "fitted SVM classifier"),
        (lambda ax: report.plot_boundary(SVC().fit(X, Y), X, ax=ax), "a label in y"),
        (lambda ax: report.plot_boundary(SVC().fit(X, Y), X, Y + 1, ax=ax), "not a class"),
        (lambda ax: report.plot_boundary(SVC().fit(X, Y), X, Y, classes=[1, 2]), "two classes"),
        (lambda ax: report.plot_weights(SVC().fit(X, Y), X, ax=ax), "linear model"),
        (lambda ax: report.plot_images(X, Y, (8, 8), ax=ax), "no images of shape"),
        (lambda ax: report.plot_confusion([1, 2], [1], ax=ax), "2 true values and 1"),
        (lambda ax: report.plot_confusion([1, 2], ["1", "2"], ax=ax), "numbers with text"),
        (lambda ax: report.plot_sweep([1], [], [], ax=ax), "equally long"),
    ],
)
def test_bad_input_is_named(ax, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(ax)


def test_only_a_call_without_axes_brings_in_pyplot():
    script = """if True:
        import sys, matplotlib
        from leansvm.report import Page, plot_confusion
        before, page = [*dict.items(matplotlib.rcParams)], Page("a", "b")
        with page.picture("c") as ax:
            plot_confusion([1, 2], [1, 1], ax=ax)
        assert "matplotlib.pyplot" not in sys.modules
        assert before == [*dict.items(matplotlib.rcParams)]
        matplotlib.use("agg")
        assert plot_confusion([1, 2], [1, 1]).figure.number == 1
    """
    subprocess.run([sys.executable, "-c", script], check=True)
