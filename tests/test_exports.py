"""Each export, run by its own tool, against `predict`."""

import ast
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

import leansvm
from leansvm import L1SVC, SVC, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from leansvm.estimators.metrics import class_scores
from leansvm.estimators.targets import StandardTargets
from leansvm.files.labels import label_texts
from tests.conftest import program

pd = pytest.importorskip("pandas")
X, y = make_classification(700, 11, n_informative=5, n_classes=4, flip_y=0.1, random_state=0)
X = (X * np.linspace(0.5, 1.5, 11) + 3).astype(np.float32).astype(float)
TARGETS = {"many": y, "two": np.where(y < 1, "a", "b"), "value": 500 + 90 * X[:, 0] * y}
ODD = ['*/ "q" \\', "l1\nl2??/", "\N{SNOWMAN}'''%s{{x}}"]
WHEN = "when ??/ '''"
MODELS = {
    "pairs": (SVC(C=10), "many"),
    "graded": (NuSVC(break_ties=True), "many"),
    "coupled": (SVC(probability=True, class_weight={1: 3}), "many"),
    "coupled evenly": (SVC(probability=True), "many"),
    "rest": (SVC(multi_class="ovr", kernel="poly", coef0=1, gamma=0.02), "many"),
    "rest calibrated": (SVC(multi_class="ovr", probability=True), "many"),
    "sigmoid": (SVC(kernel="sigmoid", gamma=0.005), "two"),
    "weighted odds": (SVC(probability=True, class_weight="balanced"), "two"),
    "large weights": (SVC(C=1e5, gamma=0.002), "two"),
    "linear pairs": (SVC(kernel="linear"), "many"),
    "planes": (make_pipeline(StandardScaler(), PCA(5, whiten=True), LinearSVC()), "many"),
    "l1": (L1SVC(), "two"),
    "clipped": (make_pipeline(MinMaxScaler(clip=True), StandardTargets(SVR())), "value"),
    "line": (StandardTargets(LinearSVR()), "value"),
    "outliers": (OneClassSVM(nu=0.3), "many"),
    "sparse": (SVC(), "many"),
    "compressed": (SVC(probability=True), "many"),
    "table": (None, None),
}


def table(rows):
    random = np.random.default_rng(0)
    days = pd.DatetimeIndex((18_300 + random.integers(900, size=rows)).astype("M8[D]"))
    frame = pd.DataFrame(
        {ODD[0]: random.normal(size=rows), "label": random.choice(ODD, rows), WHEN: days}
    )
    frame["y"] = np.array(ODD)[
        1 * (frame[ODD[0]] > 0) + (days.day_of_week > 4) * (frame.label == ODD[1])
    ]
    frame.loc[::9, ODD[0]], frame.loc[::11, "label"], frame.loc[::13, WHEN] = np.nan, None, None
    return frame


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    """A name, a fitted model and new rows."""
    (model, target), name, rows = MODELS[request.param], request.param, X
    if name == "table":
        frame = table(700)
        frame.loc[650:660, "label"] = "unseen"
        model = leansvm.train(frame[:400], target="y", test=frame[400:], C=10).model
        return name, model, frame[400:].drop(columns="y")
    rows = X * (X > 3.8) if name == "sparse" else X
    model.fit(
        sparse.csr_array(rows[:400]) if name == "sparse" else rows[:400], TARGETS[target][:400]
    )
    return name, leansvm.compress(model, X[:400], 6) if name == "compressed" else model, rows[400:]


def check(model, rows, answers, scores):
    if not hasattr(model, "decision_function"):
        return np.testing.assert_allclose(np.array(answers, float), model.predict(rows), atol=0.3)
    assert list(map(str, answers)) == list(map(str, model.predict(rows)))
    expected = (
        class_scores(model, rows)
        if hasattr(model, "classes_")
        else model.decision_function(rows)[:, None]
    )
    np.testing.assert_allclose(scores, expected, atol=3e-3)


def as_numbers(frame):
    days = (frame[WHEN] - pd.Timestamp("1970-01-01")).dt.days
    return frame.assign(**{WHEN: days.astype(float)})


def test_onnx(case, tmp_path):
    (name, model, rows), runtime = case, pytest.importorskip("onnxruntime")
    leansvm.save(model, tmp_path / "model.onnx", format="onnx")
    if name == "table":
        feed = {
            key: each.to_numpy(np.float32)[:, None]
            for key, each in as_numbers(rows).drop(columns="label").items()
        }
        feed["label"] = rows.label.fillna("").to_numpy(object)[:, None]
    else:
        feed = {"X": rows.astype(np.float32)}
    answers, *scores = runtime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    check(model, rows, answers, scores and scores[0])


def test_writing_onnx_needs_no_runtime(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    leansvm.save(SVC().fit(X, y), tmp_path / "model.onnx", format="onnx")
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}


def test_c(case, tmp_path):
    name, model, rows = case
    leansvm.save(model, tmp_path / "my model.h", format="c")
    body = 'printf("%.9g\\n", (double)my_model_predict(row));'
    if hasattr(model, "decision_function"):
        body = (
            """float s[my_model_n_scores]; my_model_scores(row, s);
        for (int k = 0; k < my_model_n_scores; k++) { printf("%.9g ", s[k]); }"""
            + body
        )
    cells, names = rows, ""
    if name == "table":
        cells = as_numbers(rows).assign(label=pd.Index([*ODD, "unseen"]).get_indexer(rows.label))
        texts = ", ".join(
            '"' + "".join(f"\\{b:03o}" for b in each.upper().encode()) + '"' for each in ODD
        )
        body = (
            f'const char *t[] = {{"", {texts}, "unseen"}};'
            + "row[1] = my_model_category(1, t[(int)row[1] + 1]);"
            + body
        )
    if hasattr(model, "classes_"):
        show = 'fprintf(stderr, "%s|", my_model_class_name(k));'
        names = f"for (int k = 0; k < my_model_n_scores; k++) {{ {show} }}"
    (tmp_path / "main.c").write_text(f"""#include <stdio.h>
        #include "my model.h"
        int main(void) {{ float row[my_model_n_inputs]; {names} for (;;) {{
        for (int k = 0; k < my_model_n_inputs; k++) if (scanf("%f", row + k) < 1) return 0;
        {body} }} }}""")
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O1"]
    subprocess.run([program("gcc"), *flags, "main.c", "-lm"], cwd=tmp_path, check=True)
    text = " ".join(map(str, np.ravel(cells)))
    done = subprocess.run([tmp_path / "a.out"], input=text, capture_output=True, text=True)
    found = np.loadtxt(done.stdout.splitlines(), ndmin=2)
    answers = found[:, -1].astype(int) if found.shape[1] > 1 else found[:, 0]
    if names:
        assert done.stderr.split("|")[:-1] == label_texts(model.classes_).tolist()
    check(model, rows, model.classes_[answers] if names else answers, found[:, :-1])


@pytest.mark.parametrize("python", [sys.executable, "micropython"], ids=["cpython", "micropython"])
def test_python(case, python, tmp_path):
    name, model, rows = case[0], case[1], case[2][:100]
    leansvm.save(model, tmp_path / "model.py", format="python")
    imports = [
        n
        for n in ast.walk(ast.parse((tmp_path / "model.py").read_text()))
        if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert {getattr(n, "module", n.names[0].name) for n in imports} == {"math", "array", "binascii"}
    text = (
        rows.to_json(orient="records", date_format="iso", force_ascii=False)
        if name == "table"
        else json.dumps(rows.tolist())
    )
    (tmp_path / "rows").write_text(text)
    code = """import json, model
rows, both = json.load(open("rows")), (model.predict, getattr(model, "scores", model.predict))
print(json.dumps([[function(row) for row in rows] for function in both]))"""
    done = subprocess.run([program(python), "-c", code], cwd=tmp_path, capture_output=True)
    assert not done.returncode, done.stderr + done.stdout
    check(model, rows, *json.loads(done.stdout))


def test_scikit_learn(case):
    name, model, rows = case
    if causes := {"table": "dates in the column", "coupled": "cannot weigh"}.get(name):
        with pytest.raises(ValueError, match=causes):
            leansvm.to_sklearn(model)
        return
    plain = leansvm.to_sklearn(model)
    assert b"leansvm" not in pickle.dumps(plain)
    if not hasattr(model, "decision_function"):
        return check(model, rows, plain.predict(rows), None)
    assert np.mean(plain.predict(rows) == model.predict(rows)) >= 1 - 0.004 * ("coupled" in name)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    np.testing.assert_allclose(
        getattr(plain, method)(rows), getattr(model, method)(rows), atol=0.01
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("target", ["many", "two", "value", "table"])
def test_skl2onnx_takes_scikit_learn_s_classes(target):
    runtime, skl2onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("skl2onnx")
    if target == "table":
        rows = pd.DataFrame({"size": X[:, 0].astype(np.float32), "kind": TARGETS["two"]})
        rows.loc[::50, "size"] = np.nan
        model = leansvm.train(rows, y, test=(rows, y)).model
        feed = {name: each.to_numpy()[:, None] for name, each in rows.items()}
    else:
        task, rows = "regress" if target == "value" else "classify", X.astype(np.float32)
        model = leansvm.train(X, TARGETS[target], task=task, pca=5, test=(X, TARGETS[target])).model
        feed = {"X": rows}
    written = skl2onnx.to_onnx(leansvm.to_sklearn(model), rows[:1]).SerializeToString()
    answers = np.ravel(runtime.InferenceSession(written).run(None, feed)[0])
    if target == "value":
        np.testing.assert_allclose(answers, model.predict(rows), atol=0.5)
    else:
        assert np.mean(answers == model.predict(rows)) > 0.998


@pytest.mark.parametrize("format", ["onnx", "c", "python"])
def test_a_step_that_cannot_be_expressed_is_named(format, tmp_path):
    model = make_pipeline(FunctionTransformer(np.tanh), SVC()).fit(X, y)
    with pytest.raises(ValueError, match="FunctionTransformer, which is the step"):
        leansvm.save(model, tmp_path / "model", format=format)
    frame = pd.DataFrame({"note": ["good day", "bad night"] * 10, "y": [0, 1] * 10})
    with pytest.raises(ValueError, match="free text of the column 'note'"):
        leansvm.save(leansvm.train(frame, text="note").model, tmp_path / "model", format=format)
    assert not [*tmp_path.iterdir()]
