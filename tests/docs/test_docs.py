"""Run the Python code blocks of README.md and of each page in docs/, in order, and check their links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
CODE_BLOCK = re.compile(r"^( *)```(?:python|py)\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
# With -c there is no main file for spawned workers to re-import. Tracebacks refer to the page's path and lines.
RUNNER = "import sys; exec(compile(sys.stdin.buffer.read(), sys.argv[1], 'exec'))"


def extract_script(text):
    """Concatenate the code blocks, padded with blank lines so that line numbers match those of the page."""
    script = ""
    for block in CODE_BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
        script += re.sub(f"(?m)^{block[1]}", "", block[2])
    return script


def run_page(page, working_directory):
    shutil.copytree(ROOT / "examples", working_directory / "examples")
    paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return subprocess.run(
        [sys.executable, "-c", RUNNER, page],
        input=extract_script(page.read_text("utf-8")),
        cwd=working_directory,
        env=os.environ | {"MPLBACKEND": "Agg", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))},
        capture_output=True,
        encoding="utf-8",
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_script(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_snippets_run(page, tmp_path):
    result = run_page(page, tmp_path)
    assert result.returncode == 0, result.stderr
    assert "ConvergenceWarning" not in result.stderr


def test_failing_snippet_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```sh\nexit\n```\n- item\n  ```python\n  1 / x\n  ```\n")
    result = run_page(page, tmp_path)
    assert result.returncode
    assert re.search(r'page.md", line 9,.*ZeroDivisionError', result.stderr, re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
