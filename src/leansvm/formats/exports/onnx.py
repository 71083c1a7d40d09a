"""The format "onnx", from standard operators. It needs the package onnx, and no runtime."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from leansvm import __version__
from leansvm.estimators.extras import with_extra
from leansvm.files.labels import plain_labels
from leansvm.files.tables.cells import closest
from leansvm.formats.exports.columns import Input, Reading
from leansvm.formats.exports.portable import MAX_NUMBERS, Portable, Verdict
from leansvm.model.contests import Contests
from leansvm.model.matrices import as_dense, squared_lengths

onnx = with_extra("onnx", "onnx")
_OPERATOR_SETS = {"": 18, "ai.onnx.ml": 3}
_ANSWER, _SCORES = "label", "scores"


class _Graph:
    """Makes nodes. An operand is the name of a value, or numbers, which are real unless int64."""

    def __init__(self, model: Portable) -> None:
        self.real = np.dtype(np.float64 if model.double else np.float32)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._taken = {each.name for each in model.inputs}

    def name(self, wish: str) -> str:
        """A name that no column or other value has."""
        while wish in self._taken:
            wish += "_"
        self._taken.add(wish)
        return wish

    def __call__(self, operator: str, *operands: Any, name: str = "", **settings: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        name = self.name(name or f"{operator}{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(operator, names, [name], **settings))
        return name

    def _constant(self, values: ArrayLike) -> str:
        array, name = np.asarray(values), self.name(f"constant{len(self.constants)}")
        array = array.astype(self.real) if array.dtype.kind == "f" else array
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def cast(self, value: str, kind: Any = None, name: str = "") -> str:
        return self("Cast", value, name=name, to=_type(self.real if kind is None else kind))

    def total(self, value: str, axis: int = 1) -> str:
        return self("ReduceSum", value, [axis])

    def held(self, value: str, low: ArrayLike, high: ArrayLike) -> str:
        return self("Min", self("Max", value, low), high)


def write(model: BaseEstimator, metadata: dict[str, Any], name: str) -> bytes:
    portable = Portable.of(model, "ONNX")
    make = _Graph(portable)
    inputs = [
        _declared(each.name, object if each.categories else np.float32, 1)
        for each in portable.inputs
    ]
    x = _features(make, portable) if inputs else make.cast("X")
    for (offset, scale), span, projection in portable.stages:
        x = make("Div", make("Sub", x, offset), scale)
        x = x if span is None else make.held(x, *span)
        x = x if projection is None else make("MatMul", x, projection)
    outputs = _outputs(make, portable, x)

    if portable.scoring == Verdict.VALUE:
        results = [
            _declared(make.cast(make("Squeeze", outputs, [1]), np.float32, _ANSWER), np.float32)
        ]
    else:
        found, places = _judged(make, portable, outputs)
        labels = np.array(plain_labels(portable.classes) or [-1, 1])
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
        make.constants.append(onnx.numpy_helper.from_array(labels, table := make.name("classes")))
        results = [
            _declared(make("Gather", table, places, name=_ANSWER), labels.dtype),
            _declared(make.cast(found, np.float32, _SCORES), np.float32, portable.n_scores),
        ]
    inputs = inputs or [_declared("X", np.float32, portable.n_inputs)]
    written = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph(make.nodes, "leansvm", inputs, results, make.constants),
        producer_name="leansvm",
        producer_version=__version__,
        opset_imports=[onnx.helper.make_opsetid(*each) for each in _OPERATOR_SETS.items()],
    )
    onnx.checker.check_model(written, full_check=True)
    return written.SerializeToString()


def _type(kind: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind))


def _declared(name: str, kind: Any, *width: int) -> Any:
    return onnx.helper.make_tensor_value_info(name, _type(kind), ["rows", *width])


def _cell(make: _Graph, column: Input) -> str:
    if not (known := column.categories):
        return make.cast(column.name)
    cases = [case(text) for text in known for case in (str, str.lower, str.upper, str.title)]
    texts = sorted({space + text for text in cases for space in ("", " ")})
    settings: dict[str, Any] = {
        "keys_strings": texts,
        "values_int64s": closest(texts, known),
        "default_int64": -1,
    }
    return make.cast(make("LabelEncoder", column.name, domain="ai.onnx.ml", **settings))


def _features(make: _Graph, model: Portable) -> str:
    columns, readings, fills, a, b = np.array(model.features, float).T
    cells = make("Concat", *(_cell(make, each) for each in model.inputs), axis=1)
    cells = make("Gather", cells, columns.astype(np.int64), axis=1)
    gaps = make("IsNaN", cells)
    x = make("Where", gaps, fills, cells)
    found = make.held(x, a, b)
    for reading in sorted({Reading(int(each)) for each in readings} - {Reading.VALUE}):
        if reading == Reading.WAVE:
            periods = np.where(readings == reading, a, 1.0)
            turns = make("Div", make("Mod", x, periods, fmod=1), periods)
            own = make("Sin", make("Mul", make("Add", turns, b), math.tau))
        elif reading == Reading.WEEKEND:
            day = make("Mod", make.cast(make("Floor", make("Add", x, 3.0)), np.int64), 7)
            own = make.cast(make("Greater", day, 4))
        else:
            own = make.cast(gaps if reading == Reading.GAP else make("Equal", x, a))
        found = make("Where", readings == reading, own, found)
    return found


def _outputs(make: _Graph, model: Portable, x: str) -> str:
    (name, gamma, coef0, degree), vectors = model.machine.kernel, sparse.csr_array(model.vectors)
    used, (count, outputs) = np.union1d(vectors.indices, [0]), model.machine.weights.shape
    if (numbers := count * (len(used) + outputs)) > MAX_NUMBERS:
        raise ValueError(
            f"cannot export this model as ONNX: it has {numbers:,} numbers with its zeros; "
            f"compress it to {MAX_NUMBERS:,} at most."
        )
    narrow = x if len(used) == vectors.shape[1] else make("Gather", x, used, axis=1)
    if name == "rbf":
        values = make(
            "Gemm",
            narrow,
            2 * gamma * vectors[:, used].toarray().T,
            -gamma * squared_lengths(vectors),
        )
        values = make("Sub", values, make("Mul", make.total(make("Mul", x, x)), float(gamma)))
        values = make("Exp", make.held(values, -80.0, 0.0))
    else:
        values = make("MatMul", narrow, vectors[:, used].toarray().T)
    if name in ("poly", "sigmoid"):
        values = make("Add", make("Mul", values, float(gamma)), float(coef0))
        values = make("Pow", values, float(degree)) if name == "poly" else make("Tanh", values)
    return make("Gemm", values, as_dense(model.machine.weights), model.machine.intercepts)


def _judged(make: _Graph, model: Portable, outputs: str) -> tuple[str, str]:
    """The scores, and the place of each row's answer."""
    count = model.n_scores
    both = make("Mul", outputs, [-1.0, 1.0]) if count == 2 else outputs
    if count <= 2 and not model.calibrated:
        inside = make("GreaterOrEqual", make("Squeeze", outputs, [1]), 0.0)
        return both, make.cast(inside, np.int64)
    scores = deciding = both
    if model.calibrated:
        if model.scoring == Verdict.PAIRS:
            found = _coupled(make, count, outputs)
            scores = deciding = make("Div", found, make.total(found))
        else:
            tail = make("Log", make("Add", make("Exp", make("Neg", make("Abs", both))), 1.0))
            scores = deciding = make("Softmax", make("Sub", make("Min", both, 0.0), tail))
    elif model.scoring == Verdict.PAIRS:
        signs = Contests(count, pairwise=True).signs.T
        wins = make.cast(make("GreaterOrEqual" if model.graded else "Greater", outputs, 0.0))
        votes = make("Gemm", wins, signs, np.arange(count, dtype=float))
        sums = make("MatMul", outputs, signs)
        grades = make("Div", sums, make("Mul", make("Add", make("Abs", sums), 1.0), 3.0))
        scores = make("Add", votes, grades)
        deciding = scores if model.graded else votes
    weighed = make("Add", make("Mul", deciding, model.weights), model.bonuses)
    return scores, make("ArgMax", weighed, axis=1, keepdims=0)


def _coupled(make: _Graph, count: int, odds: str) -> str:
    """As `calibration.coupled`. No operator solves equations, so each elimination is spelt out."""
    first, second = Contests(count, pairwise=True).pairs
    chances = make("Sigmoid", make.held(odds, -30.0, 30.0))
    places = np.full((count, count), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    line = make("Pad", make("Concat", chances, make("Sub", 1.0, chances), axis=1), [0, 0, 0, 1])
    r, turned = make("Gather", line, places, axis=1), make("Gather", line, places.T, axis=1)
    form = make(
        "Sub", make("Mul", make.total(make("Mul", r, r)), np.eye(count)), make("Mul", r, turned)
    )
    form = make("Add", make("Pad", form, [0, 0, 0, 0, 0, 1]), 1.0)
    for k, unit in enumerate(np.eye(count)[..., None]):
        own = make("Gather", form, [k], axis=1)
        own = make("Div", own, make("Gather", own, [k], axis=2))
        form = make(
            "Sub", form, make("Mul", make("Sub", make("Gather", form, [k], axis=2), unit), own)
        )
    return make("Max", make("Gather", form, count, axis=2), 1e-15)
