"""Tables in every format, and as people really save them."""

import csv
import io
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from getm_scale.inputs import nodes, read_graph, streams, table

NODES = 'id,text\n1,red apple\n2,"green, pear"\n3,café plum\n'
EDGES = "source,target\n1,2\n2,3\n"
CLEAN = (
    ["1", "2", "3"],
    {("1", "2"), ("2", "3")},
    [{"red": 1, "apple": 1}, {"green": 1, "pear": 1}, {"café": 1, "plum": 1}],
)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def with_delimiter(text, delimiter, **options):
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter, **options).writerows(csv.reader(io.StringIO(text)))
    return saved.getvalue()


MESS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.rstrip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,\n"),
    "title": lambda text: 'Fruit by id, "2024\nsource: the shop\n\n' + text,
    "title, padded by a spreadsheet": lambda text: "Fruit,\n,\n" + text,
    "separator line": lambda text: "sep=;\n" + with_delimiter(text, ";"),
    "spaces around names": lambda text: " " + text.replace(",", " , ", 1),
    "space after each comma": lambda text: (
        with_delimiter(text, "|").replace("|", ", ").replace("green, pear", '"green, pear"')
    ),
    "capitals": lambda text: text.replace("id,text", "ID,Text").replace("source,target", "SOURCE,Target"),
    "semicolons": lambda text: with_delimiter(text, ";"),
    "tabs": lambda text: with_delimiter(text, "\t"),
    "all quoted": lambda text: with_delimiter(text, ",", quoting=csv.QUOTE_ALL),
    "quoted line breaks": lambda text: text.replace("green, pear", "green,\r\n\npear"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "trailing separators below the header": lambda text: text.replace("\n", ",,\n").replace(",,", "", 1),
    "short rows": lambda text: text.replace("\n", ",note\n", 1),
    "header repeated": lambda text: text + text.splitlines()[0] + "\n",
    "code fence": lambda text: f"```csv\n{text}```\n",
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("suffix", ["csv", "CSV.gz"])
@pytest.mark.parametrize("mess", MESS)
def test_mess_gives_the_clean_result(write, contents, mess, suffix):
    graph = read_graph(write(f"nodes.{suffix}", MESS[mess](NODES)), write(f"edges.{suffix}", MESS[mess](EDGES)))
    assert contents(graph) == CLEAN
    assert graph.summary == {}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "jsonl.gz", "json", "xlsx", "csv.bz2"])
def test_formats_agree(tmp_path, contents, suffix):
    for name, text in {"nodes": NODES, "edges": EDGES}.items():
        frame, path = pd.read_csv(io.StringIO(text)), tmp_path / f"{name}.{suffix}"
        if "json" in suffix:
            frame.to_json(path, orient="records", lines="jsonl" in suffix, indent=0 if "jsonl" in suffix else 2)
        else:
            {"parquet": frame.to_parquet, "xlsx": frame.to_excel, "csv.bz2": frame.to_csv}[suffix](path)
    assert contents(read_graph(tmp_path / f"nodes.{suffix}", tmp_path / f"edges.{suffix}")) == CLEAN


def test_folder_of_parts(tmp_path, write, contents, refusal):
    write("nodes/_SUCCESS", "")
    pq.write_table(pa.table({"id": [1, 2], "text": ["red apple", "green pear"]}), tmp_path / "nodes/part-0.parquet")
    pq.write_table(pa.table({"Text": ["café plum"], "id": ["3"]}), tmp_path / "nodes/part-1.parquet")
    assert contents(read_graph(tmp_path / "nodes", write("edges.csv", EDGES))) == CLEAN
    write("nodes/part-2.csv", EDGES)
    assert "part-2.csv: no column 'id'" in refusal(tmp_path / "nodes")


def test_one_workbook_holds_both_tables(tmp_path, contents):
    path = tmp_path / "fruit.xlsx"
    papers = [
        ["Fruit"],
        [],
        [None, "ID ", "Text"],
        [None, 1.0, "red apple"],
        [],
        [None, "2", "green pear"],
        [None, 3, "café plum"],
    ]
    save_workbook(path, notes=[["About this file"]], links=[["From", "To"], [1, 2], [2, "3"]], papers=papers)
    assert contents(read_graph(path, path)) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_naming(write, contents, refusal, encoding):
    paths = write("nodes.csv", NODES.encode(encoding)), write("edges.txt", "1 2\n2 3\n".encode(encoding))
    assert "nodes.csv" in refusal(*paths) and "--encoding" in refusal(*paths)
    assert contents(read_graph(*paths, encoding=encoding)) == CLEAN
    assert "no such encoding" in refusal(*paths, encoding="klingon")


def test_named_columns(write, contents):
    papers = write("nodes.csv", "id,key,head,body,kind\nx,1,red,apple,a\nx,2,green,pear, \nx,3,café plum,,b\n")
    edges = write("edges.csv", "n,citer,citee\n9,1,2\n9,2,3\n")
    graph = read_graph(
        papers, edges, id="KEY", text=["head", "body"], source="citer", target="citee", labels="kind", title="head"
    )
    assert contents(graph) == CLEAN
    assert {key: values.to_pylist() for key, values in graph.annotations.items()} == {
        "label": ["a", None, "b"],
        "title": ["red", "green", "café plum"],
        "snippet": ["red apple", "green pear", "café plum "],
    }


def test_usual_names_and_no_other_column(write, contents):
    papers = write("nodes.csv", "Paper ID,Title,Abstract,label\n1,red,apple,aa\n2,green,pear,bb\n3,café,plum,cc\n")
    graph = read_graph(papers, write("edges.csv", "year,dst,src\n1999,1,2\n1999,2,3\n"))
    assert contents(graph) == CLEAN
    assert list(graph.annotations) == ["snippet"]


@pytest.mark.parametrize(
    "cells", [("2|3", ""), ("2; 3", " "), ("[2, 3]", "[]"), ("['2', '3']", "[]"), ("2 3", ""), ([2, 3], None)]
)
def test_links_in_a_list_column(contents, cells):
    papers = pa.table({"id": [1, 2, 3], "text": ["aa"] * 3, "References": [cells[0], cells[1], cells[1]]})
    graph = read_graph(papers)
    assert contents(graph)[1] == {("1", "2"), ("1", "3")} and graph.summary == {}
    assert read_graph(papers.rename_columns(["id", "text", "friends"]), links="friends").n_links == 2


@pytest.mark.parametrize("form", ["lines", "page", "snapshot", "frame"])
def test_openalex_works(tmp_path, write, contents, form):
    one, two = "https://openalex.org/W1", "https://openalex.org/W2"
    works = [
        {
            "id": one,
            "doi": None,
            "title": "Pears",
            "abstract_inverted_index": {"ripe": [0, 2], "green,": [1]},
            "referenced_works": [two, "https://openalex.org/W9"],
            "primary_topic": {"field": {"display_name": "Botany"}},
        },
        {
            "id": two,
            "doi": None,
            "title": None,
            "abstract_inverted_index": None,
            "referenced_works": [],
            "primary_topic": None,
        },
    ]
    lines = "\n".join(map(json.dumps, works))
    write("works/manifest", "{}")
    write("works/updated_date=2024-01-01/part_000.gz", lines)
    source = {
        "lines": write("works.jsonl", lines),
        "page": write("works.json", json.dumps({"meta": {"count": 2}, "results": works})),
        "snapshot": tmp_path / "works",
        "frame": pd.DataFrame(works),
    }[form]
    graph = read_graph(source, labels=None if form == "frame" else "primary_topic.field.display_name")
    assert contents(graph) == ([one, two], {(one, two)}, [{"pears": 1, "ripe": 2, "green": 1}, {}])
    assert graph.annotations["snippet"][0].as_py() == "Pears ripe green, ripe"
    assert graph.summary == {"links_to_unknown_ids": 1, "nodes_without_words": 1}
    assert form == "frame" or graph.annotations["label"].to_pylist() == ["Botany", None]


@pytest.mark.parametrize(
    "text",
    [
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n# more\n2\t3\n",
        "% konect\n 1   2 0.5\n\n2\t3 1\r\n",
        "1,2\n2,3",
        "1;2;0,5\n2;3;1,5\n",
        "My graph\t\n# from to\n1\t2\n2\t3\n",
        "source target\n1 2\n2 3\n",
        "# source,target\n1,2\n2,3\n",
        "citer,citee\n1,2\n2,3\n",
        "1 2 {'weight': 1, 'kind': 'a'}\n2 3 {'weight': 2, 'kind': 'b'}\n",
    ],
)
def test_edge_lists(write, contents, text):
    assert contents(read_graph(edges=write("edges.txt", text))) == (CLEAN[0], CLEAN[1], [{}, {}, {}])


def test_first_line_of_names_is_a_link_only_if_that_is_plain(write, contents, refusal):
    assert contents(read_graph(edges=write("edges.csv", "Ann Lee,Bo\nBo,Cy\n")))[1] == {("Ann Lee", "Bo"), ("Bo", "Cy")}
    unclear = write("edges.csv", "fan,star\nBo,Cy\n")
    assert "header or a link" in refusal(edges=unclear)
    assert read_graph(edges=unclear, source="fan", target="star").n_links == 1


ODD_IDS = [
    "007",
    "7",
    "7.0",
    "NA",
    "null",
    "1e5",
    "100000",
    "9223372036854775807",
    "9223372036854775806",
    "=1+1",
    'a "b", <i>',
    " x",
]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_ids_stay_as_given(tmp_path, contents, suffix):
    tables = {
        "nodes": {"id": ODD_IDS, "text": "=SUM(A1) <b>bold</b>"},
        "edges": {"source": ODD_IDS[1:], "target": ODD_IDS[:-1]},
    }
    for name, columns in tables.items():
        frame, path = pd.DataFrame(columns), tmp_path / f"{name}.{suffix}"
        if suffix == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{suffix}")(path, index=False)
    graph = read_graph(tmp_path / f"nodes.{suffix}", tmp_path / f"edges.{suffix}")
    assert contents(graph)[:2] == (ODD_IDS, {tuple(sorted(ODD_IDS[at : at + 2])) for at in range(len(ODD_IDS) - 1)})
    assert graph.annotations["snippet"][0].as_py() == "=SUM(A1) <b>bold</b>"


def test_json_numbers_keep_their_digits(write):
    path = write(
        "nodes.jsonl", '{"id": 12345678901234567891, "text": "a\\ud83d"}\n{"id": 1e5}\n{"id": "x", "text": 3}\n'
    )
    assert read_graph(path).ids.to_pylist() == ["12345678901234567891", "1e5", "x"]


def test_json_lines_that_only_the_slower_parser_takes(write, contents, monkeypatch, refusal):
    monkeypatch.setattr(streams, "BATCH_BYTES", 1)
    lines = [
        '{"id": 1, "text": "red apple", "score": NaN}',
        '{"results": [{"id": 2, "text": "green\\tpear"}]}',
        '{"id": 3, "text": "café\tplum"}',
    ]
    assert contents(read_graph(write("nodes.jsonl", "\n".join(lines)), write("edges.csv", EDGES))) == CLEAN
    assert "line 1,004 is not valid" in refusal(write("nodes.jsonl", "\n".join([*lines, *lines[:1] * 1000, "{"])))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_a_table_of_many_batches(contents, monkeypatch, kind):
    monkeypatch.setattr(table, "BATCH_BYTES", 16)
    papers = {"id": pa.array(CLEAN[0], kind), "text": pa.array(["Red apple", "green, Pear", "café plum"], kind)}
    assert contents(read_graph(pa.table(papers), [(1, 2), (2, 3)])) == CLEAN


@pytest.mark.parametrize("big", [3, 10**12, 2**63 - 1])
@pytest.mark.parametrize("kinds", [(int, str), (str, int), (int, int)])
def test_integer_ids_match_text_ids(contents, kinds, big):
    as_node, as_end = kinds
    papers = {"id": [as_node(big), as_node(0), as_node(2)], "text": ["aa"] * 3}
    graph = read_graph(papers, {"source": [as_end(0), as_end(1)], "target": [as_end(big), as_end(2)]})
    assert contents(graph)[1] == {("0", str(big))}
    assert graph.summary == {"links_to_unknown_ids": 1}


def test_ids_with_one_hash_stay_apart(contents, monkeypatch):
    monkeypatch.setattr("getm_scale.inputs.ids._FEW_IDS", 0)
    monkeypatch.setattr("getm_scale.inputs.ids._hashes", lambda ids: np.full(len(ids), 5, np.uint64))
    graph = read_graph({"id": ["a", "b", "c"]}, [("b", "c"), ("a", "d")], text=[])
    assert contents(graph)[1] == {("b", "c")} and graph.summary == {"links_to_unknown_ids": 1}


def test_ids_that_pandas_made_floats_match(write, contents):
    edges = pd.DataFrame({"source": [1, 2, None], "target": [2, 3, None]})
    for source in (edges, write("edges.csv", edges.to_csv(index=False))):
        assert contents(read_graph(write("nodes.csv", NODES), source)) == CLEAN


def test_links_are_merged_and_counted(write, contents):
    edges = write("edges.csv", "source,target,weight\n1,2,5\n1,2,1\n2,1,1\n3,3,1\n2, 3,0.5\n1,02,1\n-1,2,1\n3,,1\n")
    graph = read_graph(write("nodes.csv", NODES), edges)
    assert contents(graph) == CLEAN
    assert graph.summary == {"repeated_links": 2, "self_links": 1, "links_to_unknown_ids": 3, "ignored_weights": 8}


def test_no_matching_link_shows_ids_of_both_files(write, refusal):
    message = refusal(write("nodes.csv", NODES), write("edges.csv", "source,target\nW1,W2\n"))
    assert all(part in message for part in ("edges.csv", "'W1'", "nodes.csv", "'1', '2', '3'"))


def test_repeated_ids(write, contents, refusal):
    graph = read_graph(write("nodes.csv", NODES + ",\n1,red apple\n1,red apple\n"), write("edges.csv", EDGES))
    assert contents(graph) == CLEAN and graph.summary == {"repeated_nodes": 2}
    assert "nodes.csv: the id '2'" in refusal(write("nodes.csv", NODES + "2,other\n"))


@pytest.mark.parametrize("texts", [["", None, " "], ["apple", "", "apple"], ["the", "of the", "and"]])
@pytest.mark.parametrize("edges", ["source,target\n", "source,target\n1,2\n", "source,target\n1,2\n1,3\n2,3\n"])
def test_thin_texts_and_links_keep_one_row_a_node(write, contents, texts, edges):
    ids, pairs, bags = contents(read_graph({"id": [1, 2, 3], "text": texts}, write("edges.csv", edges)))
    assert ids == CLEAN[0] and len(pairs) == edges.count("\n") - 1
    assert bags == [{"apple": 1} if text == "apple" else {} for text in texts]


def test_stray_quotes(write, contents, refusal):
    tabs = write("nodes.tsv", 'id\ttext\n1\t"red apple\n2\t"green" pear\n3\tcafé plum"\n')
    assert contents(read_graph(tabs))[2] == CLEAN[2]
    commas = write("nodes.csv", 'id,text\n1,"red" apple\n2,green 5" pear\n  \n3,café plum\n')
    assert contents(read_graph(commas))[2] == CLEAN[2]
    assert "line 2 is never closed" in refusal(write("nodes.csv", 'id,text\n1,"red\n2,"green"\n3,plum\n'))


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_survive_a_csv_round_trip(write, contents, monkeypatch, seed):
    """Small blocks, so that rows straddle them and the careful parser takes over in the middle of a file."""
    monkeypatch.setattr(streams, "BATCH_BYTES", 512)
    monkeypatch.setattr(nodes, "MAX_CHUNK_TEXTS", 7)
    monkeypatch.setattr("getm_scale.inputs.ids._FEW_IDS", 0)
    rng = random.Random(seed)
    pieces = ["pear", "é", " ", " ", ",", ";", "\t", '"', "7", "=", "\n" if seed % 2 else "x"]
    ids = [str(number) if seed % 3 else f'n"{number};' for number in rng.sample(range(1000), 150)]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in ids]
    pairs = [rng.choices(ids, k=2) for _ in range(400)]

    def saved(name, rows):
        text = io.StringIO()
        csv.writer(text, delimiter=",;\t"[seed // 4]).writerows([*rows[:90], ["  "], *rows[90:]])
        return write(name, text.getvalue())

    graph = read_graph(
        saved("nodes.csv", [("id", "text"), *zip(ids, texts, strict=True)]),
        saved("edges.csv", [("source", "target"), *pairs]),
    )
    assert graph.annotations["snippet"].to_pylist() == texts
    assert contents(graph)[:2] == (ids, {tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1]})
    assert np.array_equal(graph.counts.to_scipy().toarray(), read_graph(texts).counts.to_scipy().toarray())
