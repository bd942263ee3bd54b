"""The examples of the docs run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    ("page", "languages"),
    [("tutorial", "python|sh"), ("api", "python"), ("kernels", "python"), ("samplers", "python"), ("vgraph", "python")],
)
def test_examples_run(page, languages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    examples = re.findall(rf"^```({languages})\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.MULTILINE | re.DOTALL)
    assert examples
    for language, code in examples:
        if language == "python":
            exec(compile(code, f"{page}.md", "exec"), {})
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
