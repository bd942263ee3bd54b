"""Naming clusters and topics, the report command, and the notebook summary."""

import json

import pytest

import getm_scale
from getm_scale.cli import main
from getm_scale.folders import MANIFEST, RUN, publishing
from getm_scale.report import writing
from getm_scale.results.legend import CLUSTER_COLOURS, Names, colours_from

from .conftest import MARKUP, page_data


def shown_names(run):
    data = page_data((run / "report.html").read_text("utf-8"))
    return [[group["name"] for group in data[kind]] for kind in ("clusters", "topics")]


def test_names_last_until_they_are_removed(own_run):
    clusters, topics = shown_names(own_run)
    assert main(["report", str(own_run), "--cluster", "0=Birds", "2=E = mc²", "--topic", "1=Flight"]) == 0
    assert main(["report", str(own_run), "--cluster", "0="]) == 0
    clusters[2], topics[1] = "E = mc²", "Flight"
    assert shown_names(own_run) == [clusters, topics]


def test_names_are_saved_with_a_model(getm, tmp_path):
    getm.set_names(clusters={1: "Birds"}).save(tmp_path / "run")
    assert getm_scale.load(tmp_path / "run").names_ == Names({1: "Birds"}, {})


def test_a_report_added_to_a_run_goes_when_the_run_is_replaced(getm, tmp_path):
    run = tmp_path / "run"
    getm.save(run)
    assert main(["report", str(run)]) == 0
    files = {path.relative_to(run).as_posix() for path in run.rglob("*") if path.is_file()}
    assert {*json.loads((run / MANIFEST).read_text()), MANIFEST} == files >= {"report.html", "names.json"}
    with publishing(run, overwrite=True, kind=RUN):
        pass
    assert [path.name for path in run.iterdir()] == [MANIFEST]


def test_a_failure_leaves_the_old_report_and_names(own_run, monkeypatch):
    before = {path: path.read_bytes() for path in own_run.iterdir() if path.is_file()}

    def full_disk(path, content):
        path.write_text("half")
        raise OSError("no space left on device")

    monkeypatch.setattr(writing.Path, "write_bytes", full_disk)
    assert main(["report", str(own_run), "--cluster", "0=Birds"]) == 1
    assert {path: path.read_bytes() for path in own_run.iterdir() if path.is_file()} == before


@pytest.mark.parametrize(
    ("file", "flags", "message"),
    [
        ("notes.txt", ["--cluster", "4=Birds"], "no cluster 4: its clusters are numbered 0 to 3"),
        ("report.html", [], "was not written by getm-scale"),
        ("names.json", [], "names.json is damaged"),
    ],
)
def test_refusals(own_run, capsys, file, flags, message):
    (own_run / file).write_text('{"format_version": 1}')
    assert main(["report", str(own_run), *flags]) == 1
    assert message in capsys.readouterr().err
    assert (own_run / file).read_text() == '{"format_version": 1}'


def test_colours_are_distinct_and_do_not_depend_on_their_number():
    assert len(set(colours_from(CLUSTER_COLOURS, 200))) == 200
    assert colours_from(CLUSTER_COLOURS, 200)[:30] == colours_from(CLUSTER_COLOURS, 30)


def test_the_notebook_summary(getm, vgraph):
    html = getm.set_names(topics={0: MARKUP})._repr_mimebundle_()["text/html"]
    assert "300 nodes" in html
    assert html.count("<tr>") == 1 + 4 + 1 + 3
    assert "&lt;img" in html
    assert "<img" not in html
    assert vgraph._repr_html_().count("<table>") == 1
    assert "GETM" in getm_scale.GETM()._repr_html_()
