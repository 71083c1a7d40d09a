"""Metrics, splits, and the scores that `train` and `predict` report."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import leansvm
from leansvm.estimators.fitting.calibration import assign_folds
from leansvm.estimators.fitting.folds import Splitter
from leansvm.estimators.metrics import Answers, Judge
from leansvm.estimators.pipelines import move_threshold
from leansvm.model.metric import Metric

pd = pytest.importorskip("pandas")
seeds = st.integers(0, 10**6)


@given(seeds, st.integers(2, 4))
def test_the_metrics_are_scikit_learn_s(seed, classes):
    random = np.random.default_rng(seed)
    y = np.append(np.arange(classes), random.integers(classes, size=40))
    scores = (random.random((len(y), classes)) + np.eye(classes)[y] / 3).round(1)
    answers, own = Answers(y, predicted := scores.argmax(1), scores), np.eye(classes)[y]
    expected = {
        ("balanced_accuracy", None): metrics.balanced_accuracy_score(y, predicted),
        ("f1", None): metrics.f1_score(y, predicted, average="macro"),
        ("f1", 1): metrics.f1_score(y == 1, predicted == 1),
        ("auc", None): metrics.roc_auc_score(own, scores),
        ("average_precision", 0): metrics.average_precision_score(y == 0, scores[:, 0]),
        ("r2", None): metrics.r2_score(y, predicted),
        ("mae", None): metrics.mean_absolute_error(y, predicted),
    }
    for (name, positive), value in expected.items():
        assert Judge(Metric(name), positive)(answers) == pytest.approx(value)


@pytest.mark.parametrize(
    ("metric", "copies"), [("accuracy", 1), ("accuracy", 4), ("balanced_accuracy", 1)]
)
def test_an_interval_holds_the_truth_nineteen_times_in_twenty(metric, copies):
    random, judge, held = np.random.default_rng(0), Judge(Metric(metric)), 0
    for _ in range(100):
        y = (random.random(200) < 0.25).astype(int)
        answers = Answers(y, y ^ (random.random(200) < 0.3)).take(
            rows := np.arange(200).repeat(copies)
        )
        low, high = judge.interval(answers, rows if copies > 1 else None)
        held += low < 0.7 < high
        assert high - low < 0.2
    assert held >= 90


@given(seeds, st.booleans())
def test_no_split_parts_a_group_or_looks_ahead(seed, timed):
    random = np.random.default_rng(seed)
    y, groups, times = random.integers([3, 150, 30], size=(200, 3)).T
    splitter = Splitter(y, groups, times * 1.0 if timed else None)
    splits = splitter.folds()
    for train, test in [*splits, *splitter.held_out()]:
        assert len(train) and len(test) and not set(groups[train]) & set(groups[test])
        assert not timed or times[train].max() < times[test].min()
    scored = np.concatenate([test for _, test in splits])
    assert len(set(scored)) == len(scored) and (timed or len(scored) == 200)
    folds = assign_folds(y, np.ones(200), seed, 3, splitter.blocks(20))
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))


def noise(count, width=6, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, width))).add_prefix("x")
    return frame.assign(label=random.choice(["a", "b"], count))


def rare(count=1500, seed=0):
    frame = noise(count, 4, seed)
    risk = frame.x0 + np.random.default_rng(seed + 1).logistic(size=count) * 0.8
    return frame.assign(label=np.where(risk > 2.7, "bad", "good"))


@pytest.mark.parametrize(
    "options", [{}, {"tune": True, "gamma": 2}, {"probability": True}], ids=str
)
def test_repeated_noise_scores_at_chance(options):
    frame = pd.concat([noise(100)] * 4, ignore_index=True).sample(frac=1, random_state=0)
    result = leansvm.train(frame, **{"C": 100, "gamma": 2} | options)
    assert result.facts["accuracy"] < 0.62 and result.facts["beats_baseline"] is False
    assert "no better than the baseline" in str(result).splitlines()[0]


def test_repeated_rows_of_an_array_stay_together():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 300)), random.integers(2, size=60)
    assert leansvm.train(X.repeat(4, 0), y.repeat(4), C=100).facts["accuracy"] < 0.7


def test_rows_that_are_equal_by_chance_are_no_copies():
    a, b = np.random.default_rng(0).integers(2, size=(2, 200))
    assert leansvm.train({"a": a, "b": b, "label": a ^ b}).facts["accuracy"] == 1


def test_a_group_stays_on_one_side_and_is_no_feature():
    frame = pd.concat([noise(60).rename_axis("patient").reset_index()] * 5, ignore_index=True)
    frame.iloc[:, 1:-1] += np.random.default_rng(1).normal(size=(300, 6)) / 20
    frame["patient"] = "p" + frame.patient.astype(str)
    assert leansvm.train(frame, C=100).facts["accuracy"] > 0.95
    facts = leansvm.train(frame, C=100, group="Patient").facts
    assert facts["accuracy"] < 0.7 and "patient" not in facts["columns"]


def drifting(count=500):
    """A target that wanders in time, so that a row's neighbours in time give it away."""
    frame, wander = noise(count, 2), np.sin(np.arange(count) / 25) * 2
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(count), "D")
    return frame.assign(day=day, serial=np.arange(count) ** 1.1, label=frame.x0 * 2 + wander)


def test_a_table_in_the_order_of_its_dates_is_scored_on_the_latest_rows(caplog):
    caplog.set_level("INFO")
    frame, options = drifting(), {"target": "label", "task": "regress"}
    facts = leansvm.train(frame, **options).facts
    assert (facts["evaluation"], facts["n_evaluated"]) == ("latest", 100)
    assert "--shuffle" in caplog.text
    later = leansvm.train(frame[:400], test=frame[400:], **options).facts
    assert facts["r2"] == pytest.approx(later["r2"], abs=0.02)
    timeless = frame.drop(columns=["day", "serial"])
    assert (
        later["r2"]
        > leansvm.train(timeless[:400], test=timeless[400:], **options).facts["r2"] - 0.05
    )
    assert leansvm.train(frame[::-1], **options).facts["r2"] == pytest.approx(facts["r2"], abs=0.02)
    assert leansvm.train(frame, shuffle=True, **options).facts["evaluation"] == "cross-validated"
    mixed = frame.sample(frac=1, random_state=0)
    assert leansvm.train(mixed, **options).facts["evaluation"] == "cross-validated"
    assert leansvm.train(mixed, time="day", **options).facts["r2"] == pytest.approx(
        facts["r2"], abs=0.02
    )


def test_a_trend_that_helps_is_kept_but_held_within_its_span():
    frame = drifting().assign(label=lambda frame: frame.x0 + frame.serial / 100)
    frame["flag"] = (np.arange(500) % 97 == 3) * 1.0
    model = leansvm.train(frame, target="label", task="regress").model
    last = frame[-1:]
    assert model.predict(last.assign(serial=1e6)) == model.predict(last)
    assert model.predict(last) - model.predict(last.assign(serial=0, day=frame.day[0])) > 4
    assert "span" not in model[0].rules_["flag"]


def test_columns_that_give_the_label_away_are_named():
    frame = noise(200).sort_values("label")
    frame["ticket"] = np.cumsum(np.random.default_rng(0).integers(1, 900, size=200))
    facts = leansvm.train(frame, target="label").facts
    assert "ticket" not in facts["columns"] and facts["accuracy"] < 0.62 and not facts["leaks"]
    result = leansvm.train(
        frame.assign(outcome=frame.label.str.upper()), target="label", numbers="ticket"
    )
    assert result.facts["leaks"] == ["ticket", "outcome"]
    assert "'outcome'" in str(result)


def test_a_rare_class_gets_weights_without_a_look_at_the_test_rows():
    result = leansvm.train(rare(), test=rare(seed=5))
    facts, text = result.facts, str(result)
    assert facts["class_weight"] == "balanced" and facts["recall"]["bad"] > 0.5
    assert facts["baseline"] > 0.9 and facts["auc"] > 0.7 and facts["beats_baseline"]
    assert facts["interval"][0] < facts["balanced_accuracy"] < facts["interval"][1]
    assert "--class-weight none" in text and "(taken)" in text
    other = leansvm.train(rare(), test=rare(seed=6).assign(label="good")).facts
    assert other["weighing"] == facts["weighing"]
    plain = leansvm.train(rare(), class_weight="none").facts
    assert plain["balanced_accuracy"] == facts["weighing"]["none"]["balanced_accuracy"]


def test_a_search_for_a_rare_class_is_scored_on_all_rows(monkeypatch):
    monkeypatch.setattr("leansvm.workflows.steps.evaluation.MAX_NESTED", 0)
    facts = leansvm.train(rows := rare(), tune=True, gamma=0.1, class_weight="balanced").facts
    assert (facts["evaluation"], facts["n_evaluated"]) == ("cross-validated", len(rows))
    assert facts["tuning"]["n_rows"] == len(rows) and facts["auc"] > 0.7


def test_weights_are_not_taken_for_noise():
    frame = noise(600).assign(label=np.arange(600) % 10 == 0)
    assert leansvm.train(frame).facts["class_weight"] is None


def test_named_weights():
    frame = rare(400)
    model = leansvm.train(frame, class_weight={"BAD": 7}).model[-1]
    assert model.class_weight_.tolist() == [7, 1]
    for weights, cause in ("worse=2", "no row has the label 'worse'"), ("bad", "pairs such as"):
        with pytest.raises(ValueError, match=cause):
            leansvm.train(frame, class_weight=weights)


def test_tuning_finds_the_threshold_of_f1(tmp_path):
    options = {
        "class_weight": "none",
        "gamma": 0.02,
        "kernel": "sigmoid",
        "metric": "f1",
        "positive": "bad",
    }
    test, path = rare(3000, seed=5), tmp_path / "model"
    assert leansvm.train(rare(), test=test, **options).facts["f1"] < 0.1
    tuned = leansvm.train(
        rare(), test=test, tune=True, output=path, **options | {"class_weight": "balanced"}
    ).facts
    assert tuned["f1"] > 0.25 and tuned["tuning"]["best"]["threshold"] < 0
    again = leansvm.evaluate(path, test).facts
    assert (again["metric"], again["f1"]) == ("f1", tuned["f1"])


def test_a_threshold_leaves_the_probabilities_alone():
    frame = noise(200).assign(label=lambda frame: frame.x0 > 0)
    X, y = frame.drop(columns="label"), frame.label
    scores = leansvm.SVC().fit(X, y).decision_function(X)
    model = leansvm.SVC(probability=True).fit(X, y)
    before = model.predict_proba(X)
    move_threshold(model, 0.8)
    assert model.predict_proba(X) == pytest.approx(before)
    assert np.array_equal(model.predict(X), scores >= 0.8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "rmse"}, "does not suit"),
        ({"positive": "c"}, "no row has the label"),
        ({"time": "label", "target": "label"}, "cannot be the --group"),
        ({"group": "nobody"}, "there is no column"),
        ({"time": "x0", "shuffle": True}, "takes no --time"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        leansvm.train(noise(40), **options)


def test_a_ranked_list_as_csv_and_parquet(run):
    frame = rare(400)
    frame.insert(0, "id", [f"{k:04}" for k in range(400)])
    frame.insert(1, "remark", ["=1+1", 'a "b",\nc', "-5", "@me"] + [""] * 396)
    frame.to_csv("loans.csv", index=False)
    facts = run("train loans.csv --drop remark --probability -o m --report r.html --json").json
    page = Path("r.html").read_text()
    assert all(
        title in page for title in ("Precision and recall", "Calibration", "The columns that count")
    )
    assert next(iter(facts["importances"])) == "x0"

    assert run("predict m loans.csv --scores --keep remark,id -o out.csv").code == 0
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines(keepends=True))
    assert header == ["remark", "id", "prediction", "probability_bad", "probability_good"]
    assert [row[0] for row in rows[:5]] == ["'=1+1", 'a "b",\nc', "-5", "'@me", ""]
    assert [row[1] for row in rows] == frame.id.tolist()
    expected = leansvm.load("m").predict_proba(frame)
    assert np.array([row[3:] for row in rows], float) == pytest.approx(expected)

    frame.assign(number=np.arange(400)).to_parquet("loans.parquet")
    assert run("predict m loans.parquet --scores --keep remark,number -o out.parquet").code == 0
    table = pd.read_parquet("out.parquet")
    assert table.remark[0] == "=1+1" and table.number.tolist() == list(range(400))
    assert table.probability_bad.to_numpy() == pytest.approx(expected[:, 0])


def test_outliers_have_a_score_to_rank_by(run):
    frame = noise(200).drop(columns="label")
    frame.loc[17] = 6
    frame.to_csv("rows.csv", index=False)
    run("train rows.csv --task outliers -o m")
    frame.loc[30] = -9
    frame.to_csv("rows.csv", index=False)
    header, *lines = run("predict m rows.csv --scores").out.split()
    assert header == "prediction,score"
    assert np.argmin([float(line.split(",")[1]) for line in lines]) == 30


@pytest.mark.slow
@pytest.mark.slow
def test_real_tables(real_data):
    facts = leansvm.train(real_data / "tables" / "lending_club.csv.gz").facts
    assert facts["balanced_accuracy"] > 0.59 and facts["auc"] > 0.68
    hotel = pd.read_csv(real_data / "tables" / "hotel_rates.csv.gz")
    cut = len(hotel) * 4 // 5
    result = leansvm.train(hotel[:cut], target="avg_price_per_room", task="regress")
    later = leansvm.evaluate(result.model, hotel[cut:]).facts["r2"]
    assert result.facts["r2"] < later + 0.15 and later > 0.6
