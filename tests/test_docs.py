import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from leansvm.files.built_in import BUILT_IN
from leansvm.workflows.steps import evaluation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def self_contained_commands(page):
    """The commands that need no file of the user's, no download and no server."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line[:8] == "leansvm "]
    own = {"digits", "gaussian", "digits.model", "small.model"}
    return [words for words in commands if words[1] in own and words[0] != "sensor"]


def having(find):
    return [pytest.param(page, id=page.name) for page in PAGES if find(page)]


# The fleet's example needs a broker, so the fleet's tests run it.
@pytest.mark.slow
@pytest.mark.parametrize("page", having(lambda p: blocks(p, "python") and p.name != "fleet.md"))
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.slow
@pytest.mark.parametrize("page", having(self_contained_commands))
def test_the_commands_run(page, run, monkeypatch):
    # On all their rows, the searches take minutes.
    digits = BUILT_IN["digits"]()
    digits = digits.take(np.flatnonzero(np.isin(digits.y, [1, 3, 7]))[:250])
    monkeypatch.setattr(evaluation, "MAX_NESTED", 0)
    monkeypatch.setitem(BUILT_IN, "digits", lambda: digits)
    for words in self_contained_commands(page):
        result = run(" ".join(words) + " --max-rows 200 --repeats 2" * (words[0] == "compare"))
        assert result.code == 0, (words, result.err)


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in anchors, (page.name, name, anchor)
