"""The examples of the docs run as they stand, in a folder that holds the files they name."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from getm_scale import GETM, simulate
from getm_scale.cli import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# Setting up, benchmarks, and torchrun, which tests/test_ranks.py runs.
NOT_RUN = ("make ", "source ", "pip ", "python benchmarks/", "benchmarks/", "pytest ", "GETM_", "torchrun ", "GLOO_")
ONLY_PARSED = ("profile", "compare")  # they take minutes at their default sizes, and have tests of their own


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    nodes, edges = (table.to_pandas() for table in simulate.planted_tables(200, 5, signal="either", degree=8))
    for names, table in {("nodes", "papers", "new"): nodes, ("edges", "citations", "links"): edges}.items():
        for name in names:
            table.to_csv(folder / f"{name}.csv", index=False)
        table.to_parquet(folder / f"{names[0]}.parquet")
    cited = nodes["id"].map(edges.groupby("source")["target"].agg(list))
    nodes.assign(referenced_works=cited).to_json(folder / "works.jsonl.gz", orient="records", lines=True)
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        nodes.set_axis(["Id", "Notes", "Title"], axis=1).to_excel(book, sheet_name="papers", index=False)
        edges.to_excel(book, sheet_name="citations", index=False)
    return folder


def run_line(line):
    program, *arguments = shlex.split(line.replace("1000000", "500"), comments=True)
    if program != "getm-scale":
        subprocess.run([program, *arguments], check=True)
    elif arguments[0] in ONLY_PARSED:
        build_parser().parse_args(arguments)
    else:
        assert main(arguments) == 0, line


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path if page == "tutorial" else shutil.copytree(files, tmp_path / "files"))
    if page in ("report", "outputs"):
        GETM(5, 5, epochs=2).fit(("nodes.csv", "edges.csv")).save("run")
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, f"{page}.md", "exec"), names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                if line and not line.startswith(NOT_RUN):
                    run_line(line)


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_and_links_lead_somewhere(page):
    assert not re.search(r"^(    |```\n)getm-scale ", PAGES[page], re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?:docs/)?(?:(\w+)\.md)?(?:#([\w-]+))?\)", PAGES[page]):
        headings = re.findall(r"^#+ (.*)", PAGES[target or page], re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
