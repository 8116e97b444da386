"""The examples of the README and the docs. Each page runs in order, in an empty directory, with no datasets."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def extract_examples(text):
    """Extract the language and code of each runnable block. Leading blank lines preserve line numbers."""
    blocks = [match for match in _FENCE.finditer(text) if not match[1] and match[2] in ("python", "sh")]
    return [(block[2], "\n" * text.count("\n", 0, block.start(3)) + block[3]) for block in blocks]


def build_script(page):
    """Build one Python program per page, so that its Python blocks share a namespace."""
    lines = ["import subprocess, sys, types", "page = sys.modules['__main__'] = types.ModuleType('__main__')"]
    for language, code in extract_examples(page.read_text(encoding="utf-8")):
        in_python = f"exec(compile({code!r}, {str(page)!r}, 'exec'), vars(page))"
        in_shell = f"subprocess.run(['bash', '-eo', 'pipefail', '-c', {code!r}], check=True)"
        lines.append(in_python if language == "python" else in_shell)
    return "\n".join(lines)


def run(page, directory, cache):
    environment = os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "SCHOLAR_JAX_DATA": str(cache / "no datasets"),
        "XDG_CACHE_HOME": str(cache),
        "MPLBACKEND": "agg",
    }
    options = {"cwd": directory, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 1200}
    return subprocess.run([sys.executable, "-c", build_script(page)], capture_output=True, text=True, **options)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Pages share the commands' compiled programs, as a reader's runs do."""
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(
    "page", [x for x in PAGES if extract_examples(x.read_text(encoding="utf-8"))], ids=lambda x: x.name
)
def test_documentation_examples_run(page, tmp_path, cache):
    result = run(page, tmp_path, cache)
    assert result.returncode == 0, result.stderr[-4000:]


def test_released_training_loop_runs(tmp_path, cache):
    result = run(ROOT / "tests" / "fixtures" / "extending_v1.md", tmp_path, cache)
    assert result.stdout.startswith("(200, 8) (200, 500) "), result.stderr[-4000:]


@pytest.mark.parametrize("failing", ["```python\nx / 0\n```", "```sh\nfalse\ntrue\n```"])
def test_broken_example_fails_unless_marked(failing, tmp_path, cache):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nx = 1\n```\n<!-- not run -->\n{failing}\n```python\nprint(x)\n```\n")
    assert run(page, tmp_path, cache).stdout == "1\n"
    page.write_text(f"```python\nx = 1\n```\n{failing}\n")
    assert run(page, tmp_path, cache).returncode == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_link_targets_exist(page):
    prose = re.sub(r"`[^`]*`", "", _FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
