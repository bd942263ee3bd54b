"""Real jobs of several processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest
import rank_worker
import torch

from getm_scale import prepare_graph, simulate
from getm_scale.cli import main
from getm_scale.storage import read_tensors
from getm_scale.training.checkpoints import checkpoint_files

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun(count, *arguments, environment=ENVIRONMENT):
    options = ["--nproc-per-node", count, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = map(str, [sys.executable, "-m", "torch.distributed.run", *options, *arguments])
    return subprocess.run(list(command), env=environment, capture_output=True, text=True, timeout=600)


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared") / "graph"
    prepare_graph(folder, *simulate.planted_tables(900, 4, signal="either"), labels="label")
    return folder


@pytest.fixture(scope="module")
def alone():
    return rank_worker.compute()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """What each of three ranks computed. Three divides neither the rows nor the columns."""
    folder = tmp_path_factory.mktemp("ranks")
    job = torchrun(3, rank_worker.__file__, folder)
    assert job.returncode == 0, job.stderr
    return [torch.load(folder / f"{rank}.pt") for rank in range(3)]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("m_step", 1e-12),
        ("held_m_step", 1e-12),
        ("cooccurrence", 1e-3),
        ("features", 1e-2),
        ("posterior", 1e-4),
        ("evidence", 1e-4),
        ("vgraph_weights", 1e-3),
        ("vgraph_assignment", 1e-3),
    ],
)
def test_ranks_compute_what_one_process_does(alone, shared, name, tolerance):
    for rank in shared:
        torch.testing.assert_close(rank[name], alone[name], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["getm", "vgraph", "tree"])
def test_ranks_end_with_one_model_as_good_as_that_of_one_process(alone, shared, name):
    for rank in shared[1:]:
        torch.testing.assert_close(rank[name], shared[0][name], rtol=0, atol=0)
    assert shared[0][name]["nmi"] > alone[name]["nmi"] - 0.03 > 0.6


def test_ranks_draw_different_batches(shared):
    assert len({rank["first_loss"] for rank in shared}) == 3


def test_what_cannot_be_shared_is_refused_by_name(shared, graph, monkeypatch, capsys):
    for rank in shared:
        assert "the paper's model cannot be shared" in rank["paper"]
        assert "different graphs or options" in rank["unlike"]
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert main(["predict", "run", "--graph", str(graph), "--out", "out"]) == 1
    assert "predict cannot be shared" in capsys.readouterr().err


def test_only_the_first_rank_prints_and_publishes(graph, tmp_path):
    job = torchrun(
        2, "-m", "getm_scale", "communities", "--graph", graph, "--communities", 4, "--out", tmp_path / "run"
    )
    assert job.returncode == 0, job.stderr
    assert (job.stdout.count("900 nodes"), job.stderr.count("Results are in")) == (1, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert metrics(tmp_path / "run")["nmi"] > 0.8


def test_a_killed_rank_ends_the_job_which_resumes_with_another_number(graph, tmp_path):
    """The first ranks are started without torchrun, which would end the survivor itself."""
    fit = [
        "fit",
        "--graph",
        str(graph),
        *["--clusters", "4", "--epochs", "8", "--checkpoint-seconds", "0", "--out"],
        str(tmp_path / "run"),
    ]
    job = ENVIRONMENT | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    first, second = (
        psutil.Popen(
            [sys.executable, "-m", "getm_scale", *fit], env=job | {"RANK": rank}, stderr=subprocess.PIPE, text=True
        )
        for rank in "01"
    )
    try:
        while not checkpoint_files(tmp_path / "run.checkpoint"):
            assert first.poll() is None
            time.sleep(0.01)
        second.kill()
        assert "lost touch with another process" in first.communicate(timeout=120)[1]  # far short of --timeout
    finally:
        for process in (first, second):
            if process.poll() is None:
                process.kill()
    assert first.returncode == 1
    assert not (tmp_path / "run").exists()

    (checkpoint,) = checkpoint_files(tmp_path / "run.checkpoint")
    tensors, facts = read_tensors(checkpoint)
    assert len(facts["history"]) < 8
    copy = tmp_path / "alone.checkpoint" / checkpoint.name
    copy.parent.mkdir()
    copy.write_bytes(checkpoint.read_bytes())
    assert main([*fit, "--resume", "--out", str(tmp_path / "alone")]) == 0
    resumed = torchrun(3, "-m", "getm_scale", *fit, "--resume")
    assert resumed.returncode == 0, resumed.stderr
    for run in (tmp_path / "alone", tmp_path / "run"):
        history = metrics(run)["history"]
        assert (history[: len(facts["history"])], len(history)) == (facts["history"], 8)
        assert min(record["nmi"] for record in history[len(facts["history"]) :]) > 0.9
        weights = read_tensors(run / "model" / "weights.safetensors")[0]
        assert torch.equal(weights["encoder.channels.basis"], tensors["settled/basis"])


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_share_a_fit_over_nccl(graph, tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK}
    job = torchrun(
        2,
        "-m",
        "getm_scale",
        "fit",
        "--graph",
        graph,
        "--clusters",
        4,
        "--out",
        tmp_path / "run",
        environment=environment,
    )
    assert job.returncode == 0, job.stderr
    assert metrics(tmp_path / "run")["nmi"] > 0.9
