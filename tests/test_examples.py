import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_an_example_runs(script, davis, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [script, davis])
    runpy.run_path(script)
    assert capsys.readouterr().out.count(" us: ") >= 3


@pytest.mark.filterwarnings("ignore:.*cannot carry 40 frames")
def test_the_python_in_the_docs_runs(run):
    run("demo", "-o", "demo")
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for page in pages:
        for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(block, {})
    assert Path("first_second.h5").exists()
