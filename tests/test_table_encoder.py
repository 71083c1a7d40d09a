import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from leansvm import SVC, load, save
from leansvm.estimators.pipelines import tune
from leansvm.estimators.scaling import AutoScaler
from leansvm.files import TableEncoder
from leansvm.files.tables import encoder as table_encoder
from leansvm.files.tables.frames import as_table

COLUMNS = {"size": [1, None, 5, 9], "Code": ["007", "x", "NA", "x"], "same": ["a"] * 4}
ENCODED = [[1, 0, 1, 0], [5, 1, 0, 1], [5, 0, 0, 0], [9, 0, 0, 1]]
RANDOM = np.random.default_rng(0)


def test_the_features_and_their_names():
    encoder = pickle.loads(pickle.dumps(TableEncoder().fit(COLUMNS)))
    assert [*encoder.get_feature_names_out()] == ["size", "size (missing)", "Code=007", "Code=x"]
    assert encoder.transform(COLUMNS).tolist() == ENCODED
    assert encoder.notes() == [
        "Encoded as categories: 'Code'.",
        "Left out, as the same in every row: 'same'.",
        "Filled 2 missing cells in 'size', 'Code'.",
    ]


@pytest.mark.parametrize(
    "rows",
    [
        {"extra": [0, 0], "code": ["007", "7"], "SIZE": ["2", ""]},
        {"size": [2, np.nan], "Code": [7, 8]},
        [[2, "007", "b"], [None, "new", "b"]],
        np.array([[2, 7], [np.nan, np.nan]]),
    ],
)
def test_later_rows_are_matched_by_name_or_position(rows):
    assert TableEncoder().fit(COLUMNS).transform(rows).tolist() == [[2, 0, 1, 0], [5, 1, 0, 0]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"size": [1]}, "needs the column 'Code'"),
        ({"size": [1, "big"], "Code": ["x", "x"]}, "row 2 of X: column 'size' .*'big'"),
        ({"size": [np.inf], "Code": ["x"]}, "infinite"),
        ({"size": [1, 2], "Code": ["x"]}, "differ in length"),
        (np.ones((1, 5)), "wrong width"),
    ],
)
def test_unsuitable_rows_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(COLUMNS).transform(rows)


def test_a_data_frame_gives_what_its_columns_give():
    pandas = pytest.importorskip("pandas")
    columns = COLUMNS | {"day": ["2024-01-05 08:00", None, "2024-01-06 20:00", "2024-01-08 09:00"]}
    frame = pandas.DataFrame(columns).convert_dtypes()
    frame["day"] = (
        pandas.to_datetime(frame["day"]).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    )
    expected = TableEncoder().fit_transform(columns)
    assert np.array_equal(TableEncoder().fit_transform(frame), expected)
    frame["size"] = frame["size"].astype("category")
    assert "size=9" in TableEncoder().fit(frame).get_feature_names_out()


def test_only_the_given_rows_are_learnt_from():
    table = as_table(COLUMNS)
    encoder = TableEncoder().fit(table[[0, 2]])
    assert encoder.transform(table[[1]]).tolist() == [[3, 0]]


@pytest.mark.parametrize(
    ("name", "column", "kept"),
    [
        ("n", np.arange(60) + 1000, False),
        ("n", np.r_[1:36, 1:26], False),
        ("n", RANDOM.permutation(60), False),
        ("customerID", RANDOM.choice(10**6, 60), False),
        ("n", [f"name {row}" for row in range(60)], False),
        ("n", np.sort(RANDOM.choice(500, 60, replace=False)), True),
        ("paid", RANDOM.choice(10**6, 60), True),
        ("year", np.arange(60) + 1960, True),
        ("n", np.arange(60) % 6, True),
        ("shop_id", RANDOM.choice(5, 60), True),
    ],
    ids=range(10),
)
def test_identifiers_are_left_out_even_of_a_sample_and_measurements_are_not(name, column, kept):
    table = as_table({name: column, "x": np.linspace(0, 1, 60)})
    assert (TableEncoder().fit(table[::7]).rules_[name]["kind"] is not None) == kept


def test_a_rare_spelling_joins_the_usual_one_and_a_common_one_does_not():
    encoder = TableEncoder().fit({"x": ["male"] * 9 + ["Male."] + ["a", "A"] * 3})
    assert [*encoder.get_feature_names_out()] == ["x=A", "x=a", "x=male"]
    assert encoder.transform({"x": ["MALE", "a", "a."]}).tolist() == [[0, 0, 1], [0, 1, 0], [0] * 3]


def test_a_daily_rhythm_is_predicted_for_a_later_year():
    hours = np.arange(24 * 10)
    times, by_day = (
        np.datetime64("2024-03-01T00") + hours.astype("m8[h]"),
        (hours % 24 >= 8) & (hours % 24 < 18),
    )
    model = make_pipeline(TableEncoder(), AutoScaler(mixed=True), SVC(C=10))
    assert (
        model.fit({"at": times}, by_day).score({"at": times + np.timedelta64(500, "D")}, by_day)
        > 0.95
    )


def test_many_categories_stay_sparse_with_the_same_values(monkeypatch):
    columns = {"year": RANDOM.normal(2000, 5, 900), "town": [f"t{row % 300}" for row in range(900)]}
    steps = make_pipeline(TableEncoder(), AutoScaler(mixed=True))
    scaled = steps.fit_transform(columns)
    assert sparse.issparse(scaled) and scaled.nnz == 2 * 900
    monkeypatch.setattr(table_encoder, "_DENSE_CATEGORIES", 1000)
    monkeypatch.setattr(table_encoder, "_THREADED_ROWS", 0)
    np.testing.assert_allclose(scaled.toarray(), steps.fit_transform(columns), atol=1e-9)
    monkeypatch.setattr(table_encoder, "MAX_CATEGORIES", 299)
    with pytest.raises(ValueError, match=r"300 categories.*--drop 'town'"):
        steps.fit(columns)


def test_folds_and_tuning_take_a_table_even_where_a_fold_lacks_a_category():
    table, y = as_table({"x": ["a", "b"] * 15 + ["rare"]}), np.arange(31) % 2
    assert cross_val_score(make_pipeline(TableEncoder(), SVC()), table, y).min() > 0.8
    tuning = tune(make_pipeline(TableEncoder(), PCA(), SVC()), table, y, pca_sizes=[3])
    assert tuning.best.score > 0.9


@pytest.mark.parametrize(
    "damage",
    [
        lambda rules: rules["Code"]["categories"].pop(),
        lambda rules: rules["size"].update(fill=np.nan),
        lambda rules: rules["size"].update(kind="pictures"),
        lambda rules: rules.pop("same"),
    ],
)
def test_the_model_file_holds_the_encoder_unless_it_is_inconsistent(tmp_path, damage):
    model = make_pipeline(TableEncoder(), SVC()).fit(COLUMNS, [0, 1, 1, 0])
    save(model, tmp_path / "model")
    assert load(tmp_path / "model")[0].transform(COLUMNS).tolist() == ENCODED
    damage(model[0].rules_)
    with pytest.raises(ValueError, match="does not fit"):
        save(model, tmp_path / "model")
