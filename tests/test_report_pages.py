"""``--report``: what each command's page says, and how a real browser shows it."""

import base64
import csv
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from leansvm import SVC, load
from leansvm.estimators.fitting.folds import Splitter
from leansvm.estimators.pipelines import tune
from leansvm.files import gaussian, read

LABELS = ["<script>alert(1)</script>", "<img src=x.png>", "_$a_$ & 猫", "word" * 200]
COLUMNS = ["</title><b>size</b>", "$cost$"]
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
QUIET += "--disable-component-update --disable-sync"


def headings():
    return re.findall("<h2>(.*?)</h2>", Path("page.html").read_text("utf-8"))


def result():
    return re.search('class="result">(.*?)<', Path("page.html").read_text("utf-8"))[1]


def picture_texts():
    """The texts of each picture, which has to be well-formed SVG."""
    images = re.findall(r'svg\+xml;base64,(.*?)"', Path("page.html").read_text("utf-8"))
    trees = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
    return [[node.text for node in tree.iterfind(".//{*}text")] for tree in trees]


def test_the_page_of_train_has_the_score_that_the_command_gives(run):
    facts = run("train wine --test wine --tune --pca 2,5 --json --report page.html").json
    assert f"{facts['accuracy']:.2%} of 178 test rows" in result()
    assert f"Always guessing gives {71 / 178:.2%}" in result()
    assert headings()[-3:-1] == ["The settings that were tried", "Error and time against PCA size"]
    answers, *_, grid, _ = picture_texts()
    counts = [int(text) for text in answers if text.isdigit()]
    assert sum(counts) - 2 * (0 + 1 + 2) == 178  # The classes' names are digits too.
    assert f"{facts['tuning']['best']['score']:.1%}" in grid


def test_a_search_gives_the_score_of_every_setting():
    X, y = gaussian(80)
    results = tune(make_pipeline(SVC()), X, y).results
    splits = Splitter(y).folds()
    assert len(results["params"]) == 24
    for setting, score in list(zip(*results.values(), strict=True))[::5]:
        assert score == pytest.approx(cross_val_score(SVC(**setting), X, y, cv=splits).mean())


def test_the_confusion_matrix_holds_the_rows_of_the_cross_validation(run):
    facts = run("train wine --pca 1 --json --report page.html").json
    lines = re.findall(r"<td>(\d+)</td><td>([\d.]+)%", Path("page.html").read_text("utf-8"))
    right = sum(round(int(rows) * float(recall) / 100) for rows, recall in lines)
    assert right == round(178 * facts["accuracy"]) < 178


def test_a_table_with_text_columns_names_its_categories(run):
    colours = np.random.default_rng(0).choice(["$red$", "_green", "<blue>"], 60)
    lines = [
        f"{k % 7},{each},{'yes' if each == '$red$' else 'no'}" for k, each in enumerate(colours)
    ]
    Path("table.csv").write_text("\n".join(["size,colour,bought", *lines]))
    assert run("train table.csv --l1 0.01 --report page.html").code == 0
    *_, boundary, weights = picture_texts()
    assert "The model's score" in boundary and any("$red$" in text for text in weights)


@pytest.mark.parametrize(
    ("options", "heading", "words"),
    [
        ("--task regress", "Predictions", "root mean square error"),
        ("--task outliers", "The decision boundary", "as outliers"),
        ("--l1 0.05 --classes 0,1", "The features that count", "is right on"),
        ("--probability --multi-class ovr --pca 1", "The decision boundary", "is right on"),
    ],
)
def test_every_kind_of_model_has_a_page(run, options, heading, words):
    done = run(f"train wine {options} --report page.html")
    assert done.code == 0 and "warning" not in done.err
    assert heading in headings() and words in result()


def test_features_are_numbered_as_in_the_file(run):
    kept = run("train wine --l1 0.2 --classes 0,1 --json --report page.html").json["kept_features"]
    named = {text for text in picture_texts()[-1] if text.startswith("Feature")}
    assert named == {f"Feature {feature + 1}" for feature in kept}


def test_rows_that_cannot_be_scored_still_get_a_page(run):
    np.savez("two.npz", X=[[0.0, 1.0], [1.0, 2.0]], y=[0, 1])
    np.savez("unknown.npz", X=np.eye(2), y=[1, 7])
    for command in "train two.npz", "select two.npz --budget 2":
        assert run(f"{command} --report page.html").code == 0
        assert "none could be held out" in result()
    assert run("train two.npz --test unknown.npz --report page.html").code == 0
    assert "The 1 whose label the model does not know" in Path("page.html").read_text("utf-8")


def test_kept_rows_are_images_only_where_the_source_says_so(run):
    digits = load_digits()
    np.savez("flat.npz", X=digits.data[:60], y=digits.target[:60])
    np.savez("images.npz", X=digits.images[:60], y=digits.target[:60])
    for name, shape in ("flat.npz", None), ("images.npz", (8, 8)):
        command = f"select {name} --method random --budget 20 --repeats 2 --json"
        facts = run(f"{command} --report page.html").json
        assert read(name).image_shape == shape
        assert ("The kept rows" in headings()) == bool(shape)
        assert all(f"{facts[key]:.2%}" in result() for key in ("accuracy", "accuracy_random"))
    Path("images").write_bytes(bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, *range(6)]))
    assert (read("images").image_shape, read("digits").image_shape) == ((2, 3), (8, 8))


def test_the_page_of_compare_has_the_curves_and_both_sweeps(run):
    options = "--methods hinge,random --budgets 3,20 --repeats 2 --thresholds 1 --alphas 0.1"
    facts = run(f"compare wine --kernel linear {options} --json --report page.html").json
    curves, thresholds, alphas = picture_texts()
    assert {"hinge", "random"} <= set(curves) and "Threshold" in thresholds and "Alpha" in alphas
    assert f"{facts['accuracy_all']:.2%} with all" in result()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train wine --report wine", "an input"),
        ("compare wine --report wine", "an input"),
        ("train wine -o same --report ./same", "another output"),
        ("select wine --budget 9 -o same --report same", "another output"),
        ("select wine --budget 9 --model same --report same", "another output"),
        ("train wine -o same --report nowhere/page.html", "does not exist"),
        ("train digits -o same --report wine", "only an .html file"),
    ],
)
def test_a_bad_path_is_refused_before_the_work(run, command, message):
    before = Path("wine").read_bytes()
    done = run(command)
    assert (done.code, done.out) == (1, "") and message in done.err
    assert Path("wine").read_bytes() == before and not Path("same").exists()


def test_a_failure_in_drawing_costs_neither_the_model_nor_an_older_page(run, monkeypatch):
    Path("page.html").write_text("older")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: 1 / 0)
    done = run("train wine -o model --report page.html")
    assert done.code == 1 and "Accuracy" in done.out and "but the report" in done.err
    assert load("model").classes_.tolist() == [0, 1, 2]
    assert Path("page.html").read_text() == "older"


@pytest.fixture
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET.split())


def test_a_browser_shows_the_pictures_and_the_labels_and_asks_for_nothing(run, browser):
    X, codes = make_blobs(80, centers=4, random_state=0)
    with open("a&amp;b.csv", "w", newline="", encoding="utf-8") as file:
        rows = ([*row, LABELS[code]] for row, code in zip(X, codes, strict=True))
        csv.writer(file).writerows([[*COLUMNS, "kind"], *rows])
    done = run("train a&amp;b.csv --kernel linear --report page.html")
    assert done.code == 0 and "warning" not in done.err
    assert {*COLUMNS, LABELS[1], LABELS[2]} <= set(picture_texts()[3])

    # With the page's own policy on, a request would be blocked and so go unnoticed.
    page, events = browser.new_page(viewport={"width": 360, "height": 700}, bypass_csp=True), []
    page.on("request", lambda request: events.append(request.url))
    for event in "dialog", "console", "pageerror":
        page.on(event, lambda each: events.append(str(each)))
    address = Path("page.html").resolve().as_uri()
    page.goto(address)
    assert [event for event in events if not event.startswith("data:")] == [address]
    assert page.title() == "A classifier for a&amp;b.csv"
    assert page.locator(".figures tbody th").all_text_contents()[:4] == sorted(LABELS)
    assert page.locator("script, b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    inked = """image => {
        const canvas = new OffscreenCanvas(300, 200).getContext("2d");
        canvas.drawImage(image, 0, 0, 300, 200);
        return canvas.getImageData(0, 0, 300, 200).data.filter(value => value < 200).length;
    }"""
    images = page.locator("img").all()
    assert len(images) == 5
    assert all(image.get_attribute("alt") and image.evaluate(inked) > 1000 for image in images)
