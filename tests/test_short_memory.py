"""Fits that are short of memory: scratch files on the host, and batches streamed to a device."""

import numpy as np
import psutil
import pytest
import torch

from getm_scale import GETM, VGraph, memory, ops, scratch, simulate
from getm_scale.cli import main
from getm_scale.errors import InputError
from getm_scale.estimators import base
from getm_scale.options.getm import GetmOptions
from getm_scale.training import getm_fit, streaming
from getm_scale.training.batches import FeatureDropout
from getm_scale.training.evidence import NodeEvidence
from getm_scale.training.getm_fit import GetmFit

OPTIONS = {"n_clusters": 4, "epochs": 2, "batch_size": 32}
CPU, META = torch.device("cpu"), torch.device("meta")


@pytest.fixture(scope="module")
def graph():
    return simulate.planted(1500, 4, signal="either", n_words=300)


@pytest.fixture(scope="module")
def plain(graph):
    return GETM(**OPTIONS, device="cpu").fit(graph)


def test_scratch_files_let_a_fit_through_and_change_nothing(graph, plain, tmp_path, monkeypatch):
    model = GETM(**OPTIONS, device="cpu")
    monkeypatch.setattr(scratch, "_HELD_IN_MEMORY", ())
    free = model._bytes_needed(graph) - 1
    monkeypatch.setattr(base, "free_bytes", lambda device: free)
    with pytest.raises(InputError, match="needs about"):
        model.fit(graph)
    parked, park = [], scratch.park
    monkeypatch.setattr(scratch, "park", lambda array: parked.append(array.shape) or park(array))
    model.fit(graph, scratch_folder=tmp_path)
    assert len(parked) == 7  # the six channels, and the sum of the near hops
    np.testing.assert_equal(model.embeddings(), plain.embeddings())
    assert not list(tmp_path.iterdir())


def test_a_scratch_folder_must_be_on_a_disk(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(scratch, "disk_folder", lambda path: None)
    assert main(["fit", "--graph", "graph", "--scratch", str(tmp_path), "--out", str(tmp_path / "run")]) == 1
    assert "on a disk" in capsys.readouterr().err


def test_free_memory_heeds_the_container_and_the_other_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CONTROL_GROUP", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 1000\nfile 4000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.free_bytes(CPU) > 10**6
    (tmp_path / "memory.max").write_text("9000\n")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert memory.free_bytes(CPU) == 4000


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts mappings against the limit")
def test_free_memory_heeds_the_limit_on_data(monkeypatch):
    limit = psutil.Process().memory_info().data + 10**7
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, resource: (limit, limit))
    assert memory.free_bytes(CPU) == pytest.approx(10**7, abs=5 * 10**6)


def test_only_minibatches_of_the_default_model_leave_a_small_device(graph, monkeypatch):
    for free, model, home in [
        (10**12, GETM(4), META),
        (10**5, GETM(4), CPU),
        (10**5, GETM(4, batch_size=1500), META),
        (10**5, GETM(4, model="paper"), META),
        (10**5, VGraph(4), META),
    ]:
        monkeypatch.setattr(base, "free_bytes", lambda device, free=free: free)
        assert model._choose_home(graph, META) == home


def test_streamed_batches_give_the_same_fit(graph, plain, monkeypatch):
    sent, send, fit = [], streaming.send, GETM._fit
    monkeypatch.setattr(streaming, "send", lambda *arguments: sent.append(send(*arguments)) or sent[-1])
    monkeypatch.setattr(GETM, "_fit", lambda self, graph, checkpoints, _: fit(self, graph, checkpoints, CPU))
    np.testing.assert_equal(GETM(**OPTIONS, device="cpu").fit(graph).embeddings(), plain.embeddings())
    assert 0 < max(len(batch.inputs.features) for batch in sent) < graph.n_nodes / 4


@pytest.mark.parametrize("held", [True, False])
def test_a_streamed_step_reads_nothing_from_the_host(graph, held):
    """Tensors on the meta device hold no data, and refuse to be mixed with those of the host."""
    generator, clusters = torch.Generator(), torch.arange(graph.n_nodes) % 4
    task = GetmFit(graph, GetmOptions(**OPTIONS), 4).make_task(clusters, 4, generator)
    evidence = None if held else NodeEvidence(graph.links, graph.counts, clusters, 4)
    batch = streaming.send(task._gather(torch.arange(32), evidence, generator), META)
    task.module.to(META)
    with ops.use_backend("torch"):
        terms, added = task._step(batch, held, None, FeatureDropout(0.3, generator), generator)
        (terms.sum() + added).backward()
    assert {weights.grad.device for weights in task.module.parameters()} == {META}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_graph_too_large_for_the_gpu_is_streamed_and_resumed(graph, tmp_path, monkeypatch):
    devices, send = set(), streaming.send
    monkeypatch.setattr(streaming, "send", lambda batch, device: devices.add(device.type) or send(batch, device))
    monkeypatch.setattr(base, "free_bytes", lambda device: 10**5 if device.type == "cuda" else 10**12)
    model, end_epoch = GETM(**OPTIONS, device="cuda"), getm_fit.GetmTask.end_epoch
    with monkeypatch.context() as patch:
        patch.setattr(
            getm_fit.GetmTask,
            "end_epoch",
            lambda task, epoch, generator: 1 / (1 - epoch) and end_epoch(task, epoch, generator),
        )
        with pytest.raises(ZeroDivisionError):
            model.fit(graph, checkpoints=tmp_path, checkpoint_seconds=0)
    assert model.fit(graph, checkpoints=tmp_path).metrics_["nmi"] > 0.9
    assert devices == {"cuda"}
    assert (model.predict(graph) == model.labels_).all()
