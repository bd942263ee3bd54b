"""The command line, end to end."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import pyarrow.parquet as pq
import pytest

from getm_scale import simulate
from getm_scale.cli import main
from getm_scale.results.record import Results
from getm_scale.training import checkpoints, loop

AWKWARD_IDS = ["007", "7", "NA", "1e5", "9223372036854775807", "=1+1", 'say "hi", <b>', " x\ny"]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    nodes, edges = (
        table.to_pandas().astype(str) for table in simulate.planted_tables(400, 4, signal="either", on_theme=0.5)
    )
    names = {str(10 + index): name.strip() for index, name in enumerate(AWKWARD_IDS)} | {"7": "seven"}
    nodes.assign(id=nodes["id"].replace(names)).to_csv(folder / "nodes.csv.gz", index=False)
    edges.replace(names).to_csv(folder / "edges.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def files(data):
    return ["--nodes", str(data / "nodes.csv.gz"), "--edges", str(data / "edges.csv")]


@pytest.fixture(scope="module")
def fit(files):
    return lambda out, *more: [
        "fit",
        *files,
        *["--clusters", "4", "--topics", "4", "--epochs", "3", "--batch-size", "64"],
        "--out",
        str(out),
        *more,
    ]


@pytest.fixture(scope="module")
def run(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    assert main(fit(folder, "--labels", "label")) == 0
    return folder


def same_result(first, second):
    return all(
        (first / name).read_bytes() == (second / name).read_bytes() for name in ("assignments.csv", "topics.csv")
    )


def fails_in_one_line(arguments, capsys):
    capsys.readouterr()
    assert main(arguments) == 1
    (line,) = [
        line for line in capsys.readouterr().err.replace("\r", "\n").splitlines() if line.startswith("getm-scale")
    ]
    return line


def test_a_run_holds_the_promised_files(run, data):
    assignments, topics = read(run / "assignments.csv"), read(run / "topics.csv")
    assert list(assignments) == ["id", "cluster", "confidence"]
    assert assignments["id"].tolist() == read(data / "nodes.csv.gz")["id"].tolist()
    assert list(topics) == ["topic", "rank", "word", "probability"]
    assert topics.groupby("topic").size().tolist() == [20] * 4
    assert read(run / "clusters.csv")["size"].astype(int).tolist() == assignments.groupby("cluster").size().tolist()
    metrics = json.loads((run / "metrics.json").read_text())
    assert read(run / "cluster_links.csv")["links"].astype(int).sum() == metrics["links"]
    assert metrics["nmi"] > 0.9
    assert {"start_nmi", "ari", "accuracy", "modularity", "npmi", "diversity", "negative_elbo"} <= set(metrics)
    assert {path.suffix for path in (run / "model").iterdir()} == {".json", ".safetensors"}


def test_predict_on_the_training_files_returns_the_training_assignments(run, files, tmp_path):
    assert main(["predict", str(run / "model"), *files, "--out", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "assignments.csv").read_bytes() == (run / "assignments.csv").read_bytes()


def test_overwriting_never_replaces_a_model_or_a_graph_by_something_else(run, files, fit, tmp_path, capsys):
    for command in (["predict", str(run), *files], ["export", str(run)], ["prepare", *files]):
        assert "holds a fitted model" in fails_in_one_line([*command, "--out", str(run), "--overwrite"], capsys)
    for maker in (["prepare", *files], ["simulate", "--scenario", "A", "--nodes", "30"]):
        folder = tmp_path / maker[0]
        for _ in range(2):
            assert main([*maker, "--out", str(folder), "--overwrite"]) == 0
        assert "graph, which this would remove" in fails_in_one_line(fit(folder, "--overwrite"), capsys)


def test_predict_explains_that_vgraph_cannot_place_nodes(files, tmp_path, capsys):
    assert main(["communities", *files, "--communities", "4", "--out", str(tmp_path / "run")]) == 0
    line = fails_in_one_line(["predict", str(tmp_path / "run"), *files, "--out", str(tmp_path / "out")], capsys)
    assert "cannot place new nodes" in line


def test_slips_in_naming_the_files_are_explained(run, files, tmp_path, capsys):
    nodes, edges, out = files[1], files[3], ["--out", str(tmp_path / "run")]
    assert "give it as the edges" in fails_in_one_line(["fit", "--nodes", edges, "--edges", nodes, *out], capsys)
    assert "give --edges" in fails_in_one_line(["communities", "--nodes", nodes, "--communities", "3", *out], capsys)
    assert "give --edges" in fails_in_one_line(["evaluate", str(run), "--nodes", nodes, "--held-out"], capsys)
    assert main(["predict", str(run), "--nodes", nodes, *out]) == 0
    assert "There are no links" in capsys.readouterr().out


def test_evaluate_scores_a_run_against_files(run, files, capsys):
    assert main(["evaluate", str(run), *files, "--labels", "label", "--held-out"]) == 0
    found, metrics = json.loads(capsys.readouterr().out), json.loads((run / "metrics.json").read_text())
    assert (found["nmi"], found["modularity"]) == (metrics["nmi"], metrics["modularity"])
    assert found["link_auc"] > 0.7
    assert found["perplexity"] > 1


def test_overwriting_needs_the_flag_and_spares_other_files(run, fit, tmp_path, capsys):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "model" / "notes.txt").write_text("mine")
    assert "already exists" in fails_in_one_line(fit(copy), capsys)
    assert main(fit(copy, "--overwrite", "--profile")) == 0
    assert "training" in capsys.readouterr().out
    assert json.loads((copy / "trace.json").read_text())["traceEvents"]
    assert (copy / "model" / "notes.txt").read_text() == "mine"
    assert same_result(copy, run)  # and so labels changed nothing


@pytest.mark.parametrize(
    ("more", "cause"),
    [(["--clusters", "401"], "400 nodes"), (["--text", "body"], "body"), (["--edges", "absent.csv"], "absent.csv")],
)
def test_bad_input_ends_in_one_line_and_leaves_nothing(fit, tmp_path, capsys, more, cause):
    assert cause in fails_in_one_line(fit(tmp_path / "run", *more), capsys)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["default", "paper"])
def test_resume_after_an_interrupt_reaches_the_unbroken_result(fit, tmp_path, monkeypatch, capsys, model):
    arguments, run_epoch, epochs = (
        fit(tmp_path / "run", "--model", model, "--checkpoint-seconds", "0"),
        loop.run_epoch,
        [],
    )

    def interrupted(task, epoch, *more):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        return run_epoch(task, epoch, *more)

    assert main(fit(tmp_path / "unbroken", "--model", model)) == 0
    monkeypatch.setattr(loop, "run_epoch", interrupted)
    assert main(arguments) == 130
    assert not (tmp_path / "run").exists()
    assert "--resume" in fails_in_one_line(arguments, capsys)
    assert "other data or options" in fails_in_one_line([*arguments, "--resume", "--seed", "1"], capsys)
    assert main([*arguments, "--resume"]) == 0
    assert epochs == [0, 1, 2, 2]
    assert same_result(tmp_path / "run", tmp_path / "unbroken")
    assert not (tmp_path / "run.checkpoint").exists()


def test_resume_after_kill_9(fit, tmp_path):
    arguments = fit(tmp_path / "run", "--epochs", "12", "--checkpoint-seconds", "0", "--quiet")
    with subprocess.Popen([sys.executable, "-m", "getm_scale", *arguments]) as process:
        while not checkpoints.checkpoint_files(tmp_path / "run.checkpoint"):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert main([*arguments, "--resume"]) == 0
    assert main(fit(tmp_path / "unbroken", "--epochs", "12")) == 0
    assert same_result(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize("victim", ["checkpoint", "results"])
def test_resume_after_a_full_disk(run, fit, tmp_path, monkeypatch, capsys, victim):
    write_tensors, arguments = checkpoints.write_tensors, fit(tmp_path / "run", "--checkpoint-seconds", "0")

    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    def second_checkpoint_fails(path, *more):
        path.write_bytes(b"half")
        (fill_disk if checkpoints.checkpoint_files(path.parent) else write_tensors)(path, *more)

    with monkeypatch.context() as patch:
        patch.setattr(
            *(
                (checkpoints, "write_tensors", second_checkpoint_fails)
                if victim == "checkpoint"
                else (Results, "write", fill_disk)
            )
        )
        assert "No space" in fails_in_one_line(arguments, capsys)
    assert [path.name for path in tmp_path.iterdir()] == ["run.checkpoint"]
    assert main([*arguments, "--resume"]) == 0
    assert same_result(tmp_path / "run", run)


def test_divergence_keeps_the_last_good_checkpoint(run, fit, tmp_path, monkeypatch, capsys):
    run_epoch, arguments = loop.run_epoch, fit(tmp_path / "run", "--checkpoint-seconds", "0")

    def poisoned(task, epoch, *more):
        if epoch == 2:
            task.module.graph_decoder.tau.data.fill_(float("nan"))
        return run_epoch(task, epoch, *more)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "run_epoch", poisoned)
        assert "finite in epoch 3" in fails_in_one_line(arguments, capsys)
    assert main([*arguments, "--resume"]) == 0
    assert same_result(tmp_path / "run", run)


def test_a_graph_without_links_or_words_is_written(tmp_path):
    pq.write_table(simulate.planted_tables(30, 2)[0].set_column(1, "text", [[""] * 30]), tmp_path / "nodes.parquet")
    assert (
        main(["fit", "--nodes", str(tmp_path / "nodes.parquet"), "--epochs", "1", "--out", str(tmp_path / "run")]) == 0
    )
    assert len(read(tmp_path / "run" / "assignments.csv")) == 30


def test_help_imports_nothing_heavy():
    script = "import sys; from getm_scale.cli import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numpy", "numba", "pyarrow", "sklearn"} & set(loaded)
