"""The tasks, probabilities, tuning and model formats of `train`, `predict` and `inspect`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_wine, make_friedman1
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from leansvm import L1SVC, SVC, SVCCV, SVR, load, save
from leansvm.estimators.fitting.folds import Splitter
from leansvm.estimators.pipelines import tune
from leansvm.estimators.targets import StandardTargets
from leansvm.workflows.steps import evaluation

X, Y = load_wine(return_X_y=True)
ROWS, PRICES = make_friedman1(300, 5, noise=0.1, random_state=0)
PRICES = 1e6 + 1e4 * PRICES


@pytest.fixture
def prices(run):
    np.savez("prices.npz", X=ROWS[:200], y=PRICES[:200])
    np.savez("new.npz", X=ROWS[200:], y=PRICES[200:])


@pytest.mark.parametrize(
    ("options", "name"), [("", "SVR"), ("--epsilon 0.05", "SVR"), ("--nu 0.4", "NuSVR")]
)
def test_regression_answers_in_the_units_of_the_targets(run, prices, options, name):
    facts = run(f"train prices.npz --task regress --test new.npz {options} -o m --json").json
    result = run("predict m new.npz")
    predicted = np.array(result.out.split(), float)
    assert np.array_equal(predicted, load("m").predict(ROWS[200:]))
    assert facts["r2"] == pytest.approx(r2_score(PRICES[200:], predicted))
    assert facts["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - PRICES[200:]) ** 2)))
    assert facts["r2"] > 0.8
    assert f"R^2: {facts['r2']:.4f}" in result.err
    assert facts["estimator"] == name
    assert name in run("inspect m").out


def test_a_constant_target_has_no_r2(run):
    np.savez("flat.npz", X=X, y=np.full(len(X), 0.1))
    facts = run("train flat.npz --task regress -o m --json").json
    assert (facts["r2"], facts["n_support"]) == (None, 0)
    assert run("predict m flat.npz --json").json["rmse"] < 1e-12


def test_standard_targets_is_a_scikit_learn_regressor():
    check_estimator(StandardTargets(SVR(tol=1e-10)), on_skip=None)


def test_outliers_need_no_labels(run):
    rows = np.random.default_rng(0).normal(size=(400, 2))
    np.savez("rows.npz", X=rows)
    np.savez("new.npz", X=[[0.3, 0.3], [9, 9]])
    assert run("train rows.npz --task outliers --json").json["flagged"] == pytest.approx(0.05, 0.5)
    facts = run("train rows.npz --task outliers --nu 0.3 -o m --json").json
    assert facts["flagged"] == pytest.approx(0.3, 0.1)
    assert run("predict m new.npz") == (0, "1\n-1\n", "Flagged: 50.00% of 2 rows\n")
    assert "nu=0.3" in run("inspect m").out


def test_classifier_options_reach_the_estimator(run):
    facts = run("train wine --nu 0.2 --multi-class ovr --gamma knn -o m --json").json
    model = load("m")[-1]
    assert (facts["estimator"], model.nu, model.gamma) == ("NuSVC", 0.2, "knn")
    assert facts["accuracy"] > 0.95
    assert "NuSVC, one-vs-rest" in run("inspect m").out


def test_probabilities_stand_under_labels_that_a_spreadsheet_will_not_run(run):
    np.savez("named.npz", X=X, y=np.array(["=1+1", "-1", 'a,"b"'])[Y])
    run("train named.npz --proba -o m")
    head, *rows = csv.reader(io.StringIO(run("predict m named.npz --proba").out))
    assert head == ["-1", "'=1+1", 'a,"b"']
    assert np.array_equal(np.array(rows, float), load("m").predict_proba(X))
    facts = run("predict m named.npz --proba --json").json
    assert facts["classes"][1] == "=1+1"
    assert facts["labels"] == load("m").predict(X).tolist()

    run("train wine -o plain")
    assert "train it with --probability" in run("predict plain wine --proba").err


def test_a_class_of_two_rows_can_be_calibrated_and_tuned(run):
    np.savez("rare.npz", X=X[:61], y=Y[:61])
    facts = run("train rare.npz --probability --tune --gamma scale --json").json
    assert facts["n_evaluated"] == 59


def test_a_saved_search_predicts_and_is_described(run):
    save(make_pipeline(StandardScaler(), SVCCV([3], [0.1], probability=True)).fit(X, Y), "m")
    assert run("inspect m --json").json["C"] == 3
    assert run("predict m wine --proba --json").json["accuracy"] > 0.98


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --task regress --probability", "takes no --probability"),
        ("train --task regress --classes 1", "no --classes"),
        ("train --task regress --nu 0.5 --epsilon 0", "takes no --epsilon"),
        ("train --task outliers -C 1", "takes no -C"),
        ("train --task outliers --tune", "no labels"),
        ("train --task outliers --multi-class ovr", "takes no --multi-class"),
        ("train --epsilon 0.1", "takes no --epsilon"),
        ("train --nu 0.5 -C 1", "takes no -C"),
        ("train --nu 0", "--nu must"),
        ("train --l1 0.1 --nu 0.5", "takes no --nu"),
        ("train --l1 0.1 --proba", "takes no --probability"),
        ("train --l1 0 --tune", "above 0"),
        ("train --degree 2", "--kernel rbf takes no --degree"),
        ("train --kernel linear --gamma 1", "takes no --gamma"),
        ("train --pca 2,x", "--pca"),
        ("train --tune-rows 100", "without --tune"),
        ("train --format libsvm", "needs -o"),
        ("train --format libsvm -o m --pca 2", "--pca"),
        ("train --format libsvm -o m --proba", "--probability"),
        ("train --format libsvm -o m --multi-class ovr", "ovr"),
        ("select --pca 2,3", "one size"),
        ("compare --pca 2,3", "one size"),
    ],
)
def test_contradictions_are_refused_before_the_data_is_read(run, command, cause):
    code, _, err = run(command + " missing")
    assert (code, err.count("\n")) == (1, 1)
    assert cause in err


def test_select_takes_the_classifier_options_only(run):
    facts = run("select wine --budget 12 --multi-class ovr --gamma knn --repeats 2 --json").json
    assert facts["accuracy"] > 0.8
    for option in ("--task regress", "--nu 0.5", "--tune", "--probability"):
        assert run(f"select wine {option}").code == run(f"compare wine {option}").code == 2


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(gamma=0.1, tol=1e-6), {"svc__C": [0.1, 1, 10, 100]}),
        (L1SVC(0.01), {"l1svc__alpha": [0.1, 0.03, 0.01, 0.003, 0.001, 0.0003]}),
    ],
)
def test_tuning_agrees_with_a_search_that_refits_the_pipeline_in_each_fold(estimator, grid):
    pipeline = make_pipeline(StandardScaler(), PCA(), estimator)
    splits = Splitter(Y).folds()
    tuning = tune(pipeline, X, Y, fixed=["gamma"], pca_sizes=[1, 3])
    for candidate in tuning.candidates:
        search = GridSearchCV(pipeline.set_params(pca__n_components=candidate.pca), grid, cv=splits)
        assert candidate.score == pytest.approx(search.fit(X, Y).best_score_)
    assert tuning.pipeline["pca"].n_components == tuning.best.pca == 3


def test_a_sample_keeps_rare_classes():
    labels = np.repeat([0, 1, 2], [900, 97, 3])
    assert np.bincount(labels[Splitter(labels).sample(100)]).tolist() == [90, 10, 3]


def test_what_the_user_gives_stays_fixed(run):
    run("train wine --test wine --tune --kernel poly -C 7 --gamma 0.25 -o m")
    assert (load("m")[-1].C, load("m")[-1].gamma) == (7, 0.25)
    facts = run("train wine --test wine --tune --kernel poly --degree 5 --tune-rows 50 --json").json
    assert (facts["degree"], facts["n_rows"], facts["tuning"]["n_rows"]) == (5, 178, 50)


def test_a_list_of_sizes_without_tune_changes_nothing_else(run):
    facts = run("train wine --pca 5,1 --json").json
    assert [each["pca"] for each in facts["tuning"]["candidates"]] == [1, 5]
    assert (facts["pca"], facts["C"]) == (5, 1)
    assert run("train wine --pca 1,5").out.count("s a fit") == 2


def test_the_reported_accuracy_comes_from_rows_that_the_search_never_saw(run, monkeypatch):
    searched = []

    def spy(pipeline, rows, *arguments, **options):
        searched.append(rows.shape[0])
        return tune(pipeline, rows, *arguments, **options)

    monkeypatch.setattr(evaluation.models, "tune", spy)
    assert run("train wine --tune --l1 0.01 --json").json["evaluation"] == "cross-validated"
    assert searched == [142, 142, 142, 143, 143, 178]
    monkeypatch.setattr(evaluation, "MAX_NESTED", 100)
    assert run("train wine --tune --l1 0.01 --json").json["n_evaluated"] == 178 - searched[-2]


def test_tuning_improves_regression(run, prices):
    command = "train prices.npz --task regress --test new.npz --json"
    assert run(command + " --tune").json["r2"] > run(command).json["r2"] + 0.03


def test_tuning_skips_kernels_that_have_no_hard_margin(run):
    Path("ring").write_text("1 1:-1\n1 1:1\n2 1:-3\n2 1:3\n" * 5)
    result = run("train ring --test ring --tune -C inf --kernel poly --json")
    assert (result.json["degree"], result.json["accuracy"]) == (2, 1)
    assert "left out of the search" in result.err


@pytest.mark.parametrize(
    "options",
    ["", "--kernel linear", "--kernel poly --nu 0.3", "--task regress", "--task outliers"],
)
def test_libsvm_agrees_with_a_written_model_on_the_raw_rows(run, options):
    svmutil = pytest.importorskip("libsvm.svmutil")
    result = run(f"train wine {options} --format libsvm -o m")
    assert result.code == 0, result.err
    assert ("uses --scale max" in result.err) == ("linear" not in options)
    model, (_, rows) = svmutil.svm_load_model("m"), svmutil.svm_read_problem("wine")
    # svmutil's own svm_predict overruns a buffer on a nu_svc model of three classes.
    theirs = [svmutil.libsvm.svm_predict(model, svmutil.gen_svm_nodearray(row)[0]) for row in rows]
    assert run("predict m wine --json").json["labels"] == pytest.approx(theirs)
    run(f"train wine {options} -o own --scale {'auto' if 'linear' in options else 'max'}")
    assert load("own").predict(X) == pytest.approx(theirs, abs=1e-3)
    assert "LIBSVM" in run("inspect m").out
    assert run("inspect m --json").json["gap"] is None


def test_libsvm_format_refuses_a_scaling_or_labels_that_it_cannot_hold(run):
    assert "svm-scale" in run("train wine --format libsvm --scale standard -o m").err
    np.savez("named.npz", X=X, y=Y.astype(str))
    assert "whole numbers" in run("train named.npz --format libsvm -o m").err
    assert "two classes" in run("train wine --l1 0.1 --format libsvm -o m").err
    assert not Path("m").exists()


def test_a_model_of_svm_train_takes_rows_of_any_width_and_first_index(run):
    svmutil = pytest.importorskip("libsvm.svmutil")
    Path("few").write_text("7 1:1\n7 1:2\n7 1:3\n-1 2:1\n-1 2:2\n")
    Path("new").write_text("7 0:0.1 1:1\n-1 2:1 9:0.1\n-1 2:1 9:50\n")
    model = svmutil.svm_train(*svmutil.svm_read_problem("few"), "-c 0.5 -q")
    svmutil.svm_save_model("m", model)
    theirs, _, _ = svmutil.svm_predict(*svmutil.svm_read_problem("new"), model, "-q")
    assert run("predict m new --json").json["labels"] == theirs
    facts = run("inspect m --json").json
    assert (facts["classes"], facts["n_rows"], facts["margin"]) == ([-1, 7], None, None)
    assert facts["n_support_per_class"] == list(model.nSV[:2])[::-1]


def test_real_prices_need_no_options(run, real_data):
    table = np.loadtxt(real_data / "tables" / "cal_housing.data", delimiter=",")
    dump_svmlight_file(table[::4, :-1], table[::4, -1], "houses", zero_based=False)
    assert run("train houses --task regress --json").json["r2"] > 0.7


def test_true_and_false_match_the_numbers_that_libsvm_has_for_them(run):
    np.savez("flags.npz", X=X, y=Y == 0)
    run("train flags.npz --l1 0.01 --format libsvm -o m")
    assert run("predict m flags.npz --json").json["accuracy"] > 0.98
