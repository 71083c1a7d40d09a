"""Tables with columns of free text."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import leansvm
from leansvm.files import TableEncoder, read
from leansvm.files.tables.prose import words_of

pd = pytest.importorskip("pandas")

FILLER = [f"{a}{b}{c}" for a in "bdkmrst" for b in "aeiou" for c in "lnpx"]


def reviews(count=300, seed=0):
    random = np.random.default_rng(seed)
    label = random.choice(["good", "bad"], count)
    clues = {"good": ["superb", "lovely"], "bad": ["awful", "<b>broken</b>"]}
    text = [
        " ".join(random.permutation([*random.choice(FILLER, 7), random.choice(clues[own])]))
        for own in label
    ]
    return pd.DataFrame({"review": text, "price": random.normal(5000, 900, count), "label": label})


def test_the_features_are_scikit_learn_s_and_know_only_the_training_rows():
    frame = reviews(60)
    frame.loc[50:, "review"] += " unheard"
    frame.loc[55, "review"] = None
    table = read(frame.drop(columns="price"), text=["review"]).X
    encoder, texts = TableEncoder().fit(table[:50]), frame.review.fillna("")
    reference = TfidfVectorizer(analyzer=words_of, sublinear_tf=True).fit(texts[:50])
    names = [f"review: {word}" for word in reference.get_feature_names_out()]
    assert encoder.get_feature_names_out().tolist() == names
    expected = reference.transform(texts).toarray()
    for rows in table, frame:
        assert encoder.transform(rows).toarray() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't\nSTOP", ["don", "'", "t", "stop"]),
        ("\uff23afe\u0301 हिन्दी", ["café", "हिन्दी"]),
        ("很好吃ok", ["很", "好", "吃", "ok", "很好", "好吃"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_a_file_with_text_trains_reports_and_predicts(run):
    frame = reviews()
    frame.loc[::9, "review"] = frame.review.str.replace(" ", '\n"', n=1)
    frame.loc[::50, "review"] = ""
    frame.to_csv("reviews.csv", index=False)
    result = run("train reviews.csv -o m --report r.html --json")
    assert "Free text, encoded as TF-IDF" in result.err
    assert result.json["estimator"] == "LinearSVC" and result.json["accuracy"] > 0.95
    assert result.json["columns"] == {"review": "text", "price": "numbers"}
    page = Path("r.html").read_text().partition("The most telling words")[2]
    assert "superb" in page and "broken" in page and "<b>" not in page
    Path("new.csv").write_text("price,review\n4000,utterly SUPERB!\n,awful\n10,1234\n")
    assert run("predict m new.csv").out.split()[:2] == ["good", "bad"]
    assert "LinearSVC" in run("inspect m").out


def test_numbers_count_beside_the_words_in_any_unit():
    frame = reviews(600)
    dear = frame.price > 5800
    frame.loc[dear, "label"] = "dear"
    assert leansvm.train(frame).facts["accuracy"] > 0.93


def test_a_language_without_spaces():
    random = np.random.default_rng(0)
    signs, label = list("天地人山水火木金土日月风雨"), random.integers(2, size=200)
    # Both classes have the same signs, in another order.
    text = [f"{''.join(random.choice(signs, 6))}{('上海', '海上')[own]}了" for own in label]
    assert leansvm.train({"text": text, "label": label}).facts["accuracy"] > 0.97


def test_text_that_does_not_help_changes_nothing():
    frame = reviews(400).assign(x=lambda frame: np.sin(frame.index))
    frame["label"] = (frame.x > 0) == (frame.price > 5000)
    frame["name"] = [f"{a.title()}, Mr. {b.title()}" for a in FILLER[:20] for b in FILLER[20:40]]
    found = leansvm.train(frame, target="label").facts
    plain = leansvm.train(frame, target="label", drop=["review", "name"]).facts
    assert found["accuracy"] == plain["accuracy"] > 0.85
    assert "name" in leansvm.train(frame, target="label", text=["name"]).facts["columns"]


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ({"kernel": "rbf"}, "SVC"),
        ({"probability": True}, "SVC"),
        ({"tune": True}, "LinearSVC"),
        ({"task": "regress"}, "LinearSVR"),
    ],
    ids=str,
)
def test_options_apply_to_text(options, estimator):
    frame = (
        reviews(150).drop(columns="price").assign(label=lambda frame: (frame.label == "good") * 1)
    )
    facts = leansvm.train(frame[:100], test=frame[100:], **options).facts
    assert facts["estimator"] == estimator and facts.get("accuracy", facts.get("r2")) > 0.6


def test_a_column_has_one_role():
    with pytest.raises(ValueError, match="'label' cannot be --text"):
        leansvm.train(reviews(), text=["label"])


def test_fortunes(real_data):
    assert leansvm.train(real_data / "text" / "fortunes.csv.gz").facts["accuracy"] > 0.64
