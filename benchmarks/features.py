"""Seconds for every reader, function and command at several sizes, and for graphs of awkward shapes.

    python benchmarks/features.py WORK [--sizes 1000 100000] [--only readers] [--match "xlsx|JSON"]

It simulates its graphs into WORK, which takes about 9 GB at the default sizes, and reuses them in later runs.
"""

import argparse
import io
import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import samples
from harness import run_process, run_tables, show
from samples import Sample

from getm_scale import GETM, VGraph, evaluate, load, open_graph, plots, prepare_graph, read_graph
from getm_scale.exports.exporting import WRITERS, export
from getm_scale.inputs import read_communities, read_word_vectors
from getm_scale.report import write_report

Job = Callable[[], object]
Cases = Iterator[tuple[str, Callable[[], Job]]]  # a name, and what prepares the job without being timed
WARM_BELOW = 10_000  # nodes. A small case runs twice, so that imports and compiling are left out.


def timed(title: str, cases_of: Callable[[Sample], Cases], args: argparse.Namespace) -> None:
    seconds: dict[str, dict[str, float]] = defaultdict(dict)
    for size in args.sizes:
        for name, prepare in cases_of(samples.planted(args.work, size)):
            if re.search(args.match, name):
                job = prepare()
                for _ in range(1 + (size < WARM_BELOW)):
                    started = time.perf_counter()
                    job()
                    seconds[name][f"{size:,}"] = time.perf_counter() - started
                del job
                print(f"{size:,} nodes, {name}: {seconds[name][f'{size:,}']:.2f} s", file=sys.stderr, flush=True)
    show(title, pd.DataFrame(seconds).T, 2)


def readers(args: argparse.Namespace) -> None:
    def cases(sample: Sample) -> Cases:
        for name, source_of in samples.FORMATS.items():
            yield name, lambda source_of=source_of: partial(read_graph, *source_of(sample))

        def communities() -> Iterator[str]:
            return map(" ".join, np.array_split(sample.graph.ids.to_numpy(False), sample.graph.n_nodes // 50))

        def vectors() -> Iterator[str]:  # as many words as the graph has nodes
            words, numbers = sample.graph.vocabulary.to_pylist(), " 0.12345" * 100
            return (word + numbers for word in [*words, *map(str, range(sample.graph.n_nodes - len(words)))])

        yield "known communities", lambda: partial(read_communities, sample.lines("communities.txt", communities))
        yield (
            "word vectors",
            lambda: partial(read_word_vectors, sample.lines("glove.txt", vectors), sample.graph.vocabulary),
        )

    timed("Readers", cases, args)


def functions(args: argparse.Namespace) -> None:
    def cases(sample: Sample) -> Cases:
        graph, out = sample.graph, sample.folder / "python"
        getm, vgraph = GETM(n_clusters=20), VGraph(n_communities=10)
        chosen = GETM()

        def fitted(model: GETM | VGraph) -> GETM | VGraph:
            return model if hasattr(model, "results_") else model.fit(graph)

        @cache
        def saved(model: GETM | VGraph) -> Path:
            fitted(model).save(out / model.kind, overwrite=True)
            return out / model.kind

        def draw(plot: Callable[..., object], model: GETM) -> None:
            plot(model).savefig(io.BytesIO())

        def prepare() -> None:
            prepare_graph(out / "graph", *sample.parquet, overwrite=True)

        def prepared() -> Path:
            prepare()
            return out / "graph"

        estimators = {
            "GETM.fit": getm,
            "GETM.fit, choosing K": chosen,
            "VGraph.fit": vgraph,
            "VGraph.fit, vGraph+": VGraph(n_communities=10, smoothness=10),
            "VGraph.fit, a tree of 5 × 4": VGraph(n_communities=(5, 4)),
        }
        for name, model in estimators.items():
            yield name, lambda model=model: partial(model.fit, graph)
        for method in ("predict", "predict_proba", "score_held_out"):
            yield f"GETM.{method}", lambda method=method: partial(getattr(fitted(getm), method), graph)
        yield "VGraph.score_cover", lambda: partial(fitted(vgraph).score_cover, np.array_split(graph.ids, 20))
        yield "evaluate", lambda: partial(evaluate, fitted(getm), graph)
        yield "prepare_graph", lambda: prepare
        yield "open_graph", lambda: partial(open_graph, prepared())
        for model in (getm, vgraph):
            ready, kind = partial(fitted, model), type(model).__name__
            yield f"{kind}.embeddings", lambda ready=ready: ready().embeddings
            yield f"{kind}.frame", lambda ready=ready: ready().frame
            yield f"{kind}.save", lambda ready=ready: partial(ready().save, out / "saved", overwrite=True)
            yield f"load, {kind}", lambda model=model: partial(load, saved(model))
            yield f"write_report, {kind}", lambda ready=ready: partial(write_report, ready(), sample.folder / "r.html")
            for format in WRITERS:
                yield (
                    f"export {format}, {kind}",
                    lambda ready=ready, format=format: partial(export, ready(), out / "export", format, overwrite=True),
                )
        for name in plots.__all__:
            model = chosen if name == "model_selection" else getm
            yield f"plots.{name}", lambda name=name, model=model: partial(draw, getattr(plots, name), fitted(model))

    timed("Python, on a graph in memory", cases, args)


def command(*arguments: object) -> tuple[str, float, float]:
    return run_process("-m", "getm_scale", *arguments)


def commands(args: argparse.Namespace) -> None:
    def cases(sample: Sample) -> Cases:
        nodes, edges = sample.parquet
        files, out = ["--nodes", nodes, "--edges", edges], sample.folder / "commands"
        csv_nodes, csv_edges = sample.both("csv", pyarrow.csv.write_csv)

        def to(name: str) -> list[object]:
            return ["--out", out / name, "--overwrite", "--quiet"]

        lines = {  # a line may need the output of one above it
            "simulate": ["simulate", "--scenario", "planted", "--nodes", len(sample.nodes), *to("simulated")[:-1]],
            "fit": ["fit", *files, "--clusters", 20, *to("run")],
            "fit, from CSV": ["fit", "--nodes", csv_nodes, "--edges", csv_edges, "--clusters", 20, *to("other")],
            "fit, choosing K": ["fit", *files, *to("other")],
            "prepare": ["prepare", *files, *to("graph")],
            "fit --graph": ["fit", "--graph", out / "graph", "--clusters", 20, *to("other")],
            "predict": ["predict", out / "run", *files, *to("placed")],
            "evaluate": ["evaluate", out / "run"],
            "evaluate --labels": ["evaluate", out / "run", *files, "--labels", "label"],
            "report": ["report", out / "run", "--quiet"],
            "export": ["export", out / "run", *to("export")],
            "communities": ["communities", "--edges", edges, "--communities", 10, *to("other")],
            "communities, a tree of 5 × 4": ["communities", "--edges", edges, "--communities", "5,4", *to("other")],
        }
        for name, line in lines.items():
            yield name, lambda line=line: partial(command, *line)

    timed("Commands, each in a new process", cases, args)


def shapes(args: argparse.Namespace) -> None:
    """Each shape changes one thing in the largest graph. Long texts come with a fiftieth of its nodes."""
    size, rows = max(args.sizes), {}
    cases = {
        "ordinary": (samples.planted(args.work, size), 20, []),
        "one hub linked to all": (samples.with_hub(args.work, size), 20, []),
        "5,000 words a text": (samples.planted(args.work, size // 50, n_tokens=5_000, n_words=50_000), 20, []),
        "K = 200": (samples.planted(args.work, size, 200), 200, []),
        "500,000 words": (samples.planted(args.work, size, n_words=500_000), 20, ["--max-words", 500_000]),
    }
    for name, (sample, n_clusters, more) in cases.items():
        if re.search(args.match, name):
            nodes, edges = sample.parquet
            files, run = ["--nodes", nodes, "--edges", edges], sample.folder / "run"
            quietly = ["--overwrite", "--quiet"]
            fit = ["fit", *files, *more, "--labels", "label", "--clusters", n_clusters, "--out", run, *quietly]
            _, seconds, peak = command(*fit)
            metrics = json.loads((run / "metrics.json").read_text())
            rows[name] = {"fit": seconds, "its GB": peak, "its NMI": metrics["nmi"]}
            lines = {
                "predict": ["predict", run, *files, "--out", sample.folder / "placed"],
                "export": ["export", run],
                "communities": ["communities", "--edges", edges, "--communities", n_clusters // 2, "--out", run],
            }
            rows[name] |= {step: command(*line, *quietly)[1] for step, line in lines.items()}
            print(name, rows[name], metrics["seconds"], file=sys.stderr, flush=True)
    show("Awkward shapes", pd.DataFrame(rows).T, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 100_000, 1_000_000], metavar="NODES")
    parser.add_argument("--match", default="", metavar="REGEX", help="time only the rows whose names match")
    run_tables(parser, readers, functions, commands, shapes)
