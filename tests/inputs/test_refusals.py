"""What cannot be read ends with one line that names the file and the cause."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from getm_scale.inputs import limits, nodes, read_graph, streams

NODES = 'id,text\n1,red apple\n2,"green, pear"\n3,café plum\n'
EDGES = "source,target\n1,2\n2,3\n"


def parquet_bytes(table):
    saved = io.BytesIO()
    pq.write_table(table, saved)
    return saved.getvalue()


NOT_UTF8 = pa.array([b"caf\xe9"]).view(pa.string())
BROKEN = {
    "missing.csv": ("id,colour\n1,red\n", "no column 'text' among 'id', 'colour'"),
    "twice.csv": ("id,text,text\n1,a,b\n", "more than one column"),
    "empty.csv": ("", "empty"),
    "blank.csv.gz": ("\n\n", "empty"),
    "header.csv": ("id,text\n", "no rows"),
    "no_id.csv": ("id,text\n1,red\n,pear\n", "row 2 below the header has 'pear' but no id"),
    "cut_in_quotes.csv": ('id,text\n1,red\n2,"green pe', "line 3 is never closed"),
    "cut_in_row.csv": ("id,text,label\n1,red,a\n2,gre", "line 3 stops after 2 of 3"),
    "unquoted.csv": ("id,text\n1,red\n2,green, pear\n", "line 3 has 3 fields"),
    "late_bytes.csv": (b"id,text\n" + b"1,red\n" * 5000 + b"2,caf\xe9\n", "not utf-8"),
    "cut.csv.GZ": (gzip.compress(NODES.encode() * 50)[:-12], "cut short"),
    "cut.parquet": (parquet_bytes(pa.table({"id": [1], "text": ["a"]}))[:-9], "cut short"),
    "bytes.parquet": (parquet_bytes(pa.table({"id": [1], "text": NOT_UTF8})), "UTF8"),
    "nested.parquet": (parquet_bytes(pa.table({"id": [1], "text": [{"a": 1}]})), "struct"),
    "cut.jsonl": ('{"id": 1, "text": "a"}\n{"id": 2, "te', "line 2 is not valid JSON"),
    "numbers.json": ("[1, 2]", "JSON object"),
    "cut.xlsx": (b"PK\x03\x04abc", "cut short"),
    "cut.graphml": ('<graphml><graph><node id="1"/>', "cut short"),
    "cut.npz": (b"PK\x03\x04abc", "cut short"),
    "cut.content": ("a\t0\t1\tx\nb\t1", "line 2"),
    "sheet.numbers": (b"PK", "save the sheet as xlsx"),
    "graph.pkl": (b"\x80\x04", "pickles are unsafe"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_files_are_named_with_the_cause(write, refusal, name):
    content, cause = BROKEN[name]
    path = write(name, content)
    message = refusal(path)
    assert message.startswith(f"{path}: ") and cause in message.removeprefix(str(path))


def test_broken_edges(tmp_path, write, refusal):
    papers = write("nodes.csv", NODES)
    assert "absent.csv: no such file" in refusal(papers, tmp_path / "absent.csv")
    assert "edges.csv: no column 'target'" in refusal(papers, write("edges.csv", "source,other\n1,2\n"))
    assert "edges.txt: the line '3'" in refusal(papers, write("edges.txt", "1 2\n2 3\n3"))
    assert "nothing to read" in refusal()


def test_lines_past_the_limit(write, refusal, monkeypatch):
    monkeypatch.setattr(streams, "BATCH_BYTES", 64)
    path = write("nodes.csv", "id,text\n1,red\n2," + "pear " * 500 + "\n")
    assert read_graph(path).counts.values.tolist() == [1, 500]
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 1000)
    assert "line 3 is past the limit" in refusal(path)


def test_too_large_is_refused_before_any_text_is_split(write, refusal, monkeypatch):
    monkeypatch.setattr(limits, "free_bytes", lambda device: 100)
    monkeypatch.setattr(nodes, "split_words", lambda texts: pytest.fail("the work began"))
    message = refusal(write("nodes.csv", NODES))
    assert "needs about" in message and "GB is free" in message and "fewer" in message
    assert "edges.csv: reading it needs" in refusal(write("nodes.csv", NODES), write("edges.csv", EDGES))
