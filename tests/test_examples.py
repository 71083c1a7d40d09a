"""The studies run in their quick mode, and write what their pages show."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return import_module


def blocks(page):
    return dict(
        re.findall(r"<!-- (.*?) -->\n\n(.*?)\n\n<!-- end -->", page.read_text("utf-8"), re.S)
    )


def run_study(example, name):
    """The study's tables, as lists of lines of cells."""
    example(name.replace("-", "_")).main(["--quick", "--output", "out"])
    written = blocks(Path("out", f"{name}.md"))
    assert set(written) == set(blocks(ROOT / "docs" / "studies" / f"{name}.md"))
    for file in re.findall(r"\]\((.*?)\)", "".join(written.values())):
        assert imread(Path("out", file)).std() > 0.05
    return {
        key: [line.strip("| ").split(" | ") for line in text.splitlines()[2:]]
        for key, text in written.items()
    }


def share(cell):
    return float(cell.partition("%")[0]) / 100


@pytest.mark.slow
def test_sample_selection(example):
    tables = run_study(example, "sample-selection")
    accuracy = {(data, method): share(cell) for data, method, _, cell in tables["methods"]}
    assert accuracy["Gaussians", "all rows"] == pytest.approx(0.921, abs=0.02)
    assert accuracy["Digits 1 v 7", "CompactSelector"] > 0.95
    assert share(tables["jump"][0][2]) < 0.5 < share(tables["jump"][-1][2])


def test_ten_digits(example):
    tables = run_study(example, "ten-digits")
    before, after = tables["shifts"]
    assert int(after[2].replace(",", "")) == 9 * int(before[3])
    assert share(after[-1]) < 0.08 and len(tables["kernels"]) == 6


def test_margins(example):
    tables = run_study(example, "margins")
    tried, solved = (float(line[2]) for line in tables["widest"])
    assert tried == pytest.approx(solved, abs=0.005)
    widths = [float(line[1]) for line in tables["soft"]]
    assert widths == sorted(widths, reverse=True)
    line, plane, kernel = tables["rings"]
    assert share(line[1]) < 0.7 and share(plane[1]) > 0.99 and plane[1:] == kernel[1:]
    good, overfitted = tables["overfit"][-2:]
    assert share(overfitted[1]) < share(good[1]) and share(overfitted[2]) > share(good[2])


def test_a_second_run_replaces_tables_and_keeps_the_text_around_them(example):
    study, page = example("study").Study("a", None, ["--quick", "--output", "."]), Path("a.md")
    page.write_text("# Mine\n\n<!-- t -->\n\nold\n\n<!-- end -->\n\nAlso mine.\n")
    study.table("t", [{"x": "\\1"}])
    table = "<!-- t -->\n\n| x |\n| --- |\n| \\1 |\n\n<!-- end -->"
    assert page.read_text() == f"# Mine\n\n{table}\n\nAlso mine.\n"


def test_the_readme_picture_and_the_manual_run(example):
    example("readme_picture").main(["boundary.png"])
    manual = (ROOT / "docs" / "pictures.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)), {})
    assert all(imread(name).std() > 0.05 for name in ("boundary.png", "kept.png"))
    assert "<h1>Ten rows</h1>" in Path("ten-rows.html").read_text("utf-8")
