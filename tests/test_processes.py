"""Threads, processes, interrupts and memory."""

import ast
import os
import pickle
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leansvm
from leansvm import SVC

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or resource")


def run(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def scores(classes, n_jobs=None):
    X, y = make_classification(4000, 30, n_informative=8, n_classes=classes, random_state=0)
    return SVC(n_jobs=n_jobs).fit(X, y).decision_function(X)


@pytest.mark.parametrize("classes", [2, 4])
def test_threads_and_joblib_give_the_serial_result(classes):
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(scores, [classes] * 3, [None, 2, 3]))
    results += joblib.Parallel(2)(joblib.delayed(scores)(classes) for _ in range(2))
    for result in results:
        np.testing.assert_array_equal(result, scores(classes, n_jobs=1))


@posix
def test_a_forked_process_gives_the_same_result():
    run("""
import multiprocessing, numpy as np
from leansvm import SVC
X = np.random.default_rng(0).normal(size=(4000, 30))
def scores(_): return SVC(n_jobs=2).fit(X, X[:, 0] > 0).decision_function(X)
first = scores(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert all((first == other).all() for other in pool.map_async(scores, [0, 1]).get(60))
""")


@posix
@pytest.mark.parametrize("classes", [2, 4])
def test_ctrl_c_ends_a_long_fit_and_leaves_the_estimator_usable(classes):
    # Uninterrupted, this fit takes many minutes; the limit is no measure of speed.
    run(f"""
import os, signal, threading, numpy as np
from leansvm import SVC
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(300_000, 30))
y = np.arange(len(X)) % {classes}
model = SVC(C=100, n_jobs=2).fit(X[:3000], y[:3000])
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
signal.alarm(30)
try:
    model.fit(X, y)
    raise SystemExit("not interrupted")
except KeyboardInterrupt:
    assert model.shape_fit_ == (3000, 30)
assert model.fit(X[:500], y[:500]).score(X[:500], y[:500]) > 0.9
""")


@pytest.mark.slow
@posix
def test_memory_levels_off():
    run("""
import resource, sys, numpy as np
from leansvm import SVC
X = np.random.default_rng(0).normal(size=(60, 5))
def peak_after(fits):
    for _ in range(fits):
        SVC().fit(X, X[:, 0] > 0).predict(X)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
early = peak_after(500)
assert peak_after(1500) - early < 1e6
""")


def test_a_pickled_pipeline_scores_the_same_in_a_new_process(tmp_path):
    X, y = make_classification(1000, n_informative=5, n_classes=3, random_state=0)
    model = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    (tmp_path / "own").write_bytes(pickle.dumps((model.decision_function(X), model, X)))
    run(f"""
import pickle, pathlib
expected, model, X = pickle.loads(pathlib.Path({str(tmp_path / "own")!r}).read_bytes())
assert (model.decision_function(X) == expected).all()
""")


FIT = "from leansvm import SVC; print(SVC().fit([[0], [1]], [0, 1]).predict([[2]]))"


@pytest.mark.slow
def test_only_the_first_process_compiles_and_it_says_so(tmp_path):
    first, second = (run(FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("compiling") == 1 and second.stderr == ""
    assert first.stdout == second.stdout == "[1]\n"


@pytest.mark.slow
def test_it_runs_where_no_cache_can_be_written():
    # This locator serves only notebook cells, so Numba finds no place for a cache.
    assert run(FIT, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator").stdout == "[1]\n"


def test_compiled_functions_return_only_numbers():
    """Ctrl-C crashes Numba while it hands anything else back to Python."""
    for path in Path(leansvm.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            decorators = {ast.unparse(each) for each in getattr(node, "decorator_list", [])}
            if decorators & {"compiled", "summing", "uncounted"} and node.name != "aligned":
                names = set(re.findall(r"\w+", ast.unparse(node.returns)))
                assert names <= {"None", "bool", "int", "float", "tuple"}, (path, node.name)


LAYERS = ["cli", "workflows", "report", "fleet", "formats", "files", "selection"]
LAYERS += ["compression", "estimators", "cluster", "solvers", "kernels", "model"]
# These modules import nothing of ours.
ANYWHERE = ["exports", "words", "__version__"]


def test_imports_point_down_the_layers():
    root = Path(leansvm.__file__).parent
    assert {path.parent.name for path in root.glob("*/__init__.py")} == set(LAYERS)
    for path in root.glob("*/**/*.py"):
        rank = LAYERS.index(path.relative_to(root).parts[0])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, layer, *_ in (f"{prefix}{a.name}.".split(".") for a in node.names):
                    assert package != "leansvm" or layer in LAYERS[rank:] + ANYWHERE, (path, layer)
                    assert package != "sklearn" or rank <= LAYERS.index("estimators"), path
                    assert package != "typer" or rank == 0, path
                    assert (package, layer) != ("sklearn", "svm") or path.stem == "scikit_learn"


def test_each_class_has_a_name_of_its_own():
    texts = (path.read_text() for path in Path(leansvm.__file__).parent.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"(?m)^class _?(\w+)", text))
    assert [name for name, count in names.items() if count > 1] == []


def test_modules_that_the_command_defers_load_when_they_are_used():
    run("""
import sys
from leansvm.cli.startup import defer_imports
defer_imports()
import sklearn.pipeline
assert "scipy.stats._stats_py" not in sys.modules
import numpy, scipy.stats
from scipy.stats import rankdata
numpy.testing.assert_equal(scipy.stats.rankdata([5, 3]), rankdata([2, 1]))
""")


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
def test_a_small_prediction_loads_no_compiled_code_and_gives_the_same_scores(tmp_path, kernel):
    X, y = make_classification(150, 5, n_informative=3, n_classes=3, random_state=0)
    model = SVC(kernel=kernel, coef0=0.5).fit(X, y)
    leansvm.save(model, tmp_path / "model")
    np.savez(tmp_path / "rows.npz", X=X)
    arguments = ["predict", f"{tmp_path}/model", f"{tmp_path}/rows.npz", "--scores"]
    done = run(f"""
import atexit, sys
from leansvm.cli.startup import run
late = "numba" if sys.version_info >= (3, 15) else "numba.np.arraymath"
atexit.register(lambda: print({{late, "scipy.stats._stats_py"}} & {{*sys.modules}}))
sys.argv[1:] = {arguments}
run()
""")
    _, *lines, loaded = done.stdout.splitlines()
    assert loaded == "set()"
    scores = np.loadtxt(lines, delimiter=",")[:, 1:]
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-5)
