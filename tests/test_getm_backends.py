"""Whole fits on the other back ends, samplers and devices."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from getm_scale import GETM, load, ops, simulate
from getm_scale.options.getm import GetmOptions
from getm_scale.training.batches import FeatureDropout
from getm_scale.training.evidence import NodeEvidence
from getm_scale.training.getm_fit import GetmFit
from getm_scale.training.getm_task import GetmTask
from getm_scale.training.loop import seeded_generator, train

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the interpreter is for machines without a GPU")
def test_training_on_interpreted_triton_with_the_dgl_sampler_follows_numba():
    pytest.importorskip("dgl")
    fit = GetmFit(simulate.planted(60, 2, degree=6, n_tokens=10, n_words=60), GetmOptions(2, 3, sampler="dgl"), 2)
    losses = {}
    for backend in ("numba", "triton"):
        made = fit.make_task(torch.arange(60) % 2, 2, seeded_generator(fit.device, 0))
        recipe = replace(made.recipe, epochs=2, steps_per_epoch=2, batch_size=16)
        task = GetmTask(made.module, fit.problem, made.start, recipe)
        assert type(task.sampler).__name__ == "DglSampler"
        with ops.use_backend(backend):
            losses[backend] = [record["loss"] for record in train(task, 0)]
    np.testing.assert_allclose(losses["triton"], losses["numba"], rtol=1e-3)


class WaitRecorder(TorchDispatchMode):
    """Notes the operations whose result's value or size the host must wait for, were they on a GPU."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        if waits and kwargs.get("output_size") is None:
            self.waits.append(str(operation))
        return operation(*args, **kwargs)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the interpreter is for machines without a GPU")
def test_a_step_on_triton_never_waits_for_the_device(monkeypatch):
    fit = GetmFit(simulate.planted(60, 2, degree=6, n_tokens=10, n_words=60), GetmOptions(2, 3, batch_size=16), 2)
    generator = seeded_generator(fit.device, 0)
    task = fit.make_task(torch.arange(60) % 2, 2, generator)
    evidence = NodeEvidence(fit.problem.graph.links, fit.problem.graph.counts, task.start, 2)
    with WaitRecorder() as sampling:
        batch = task._gather(torch.arange(16), evidence, generator)
    # These check the range of their indices on a CPU only.
    for module in (ops.losses, ops.products):
        monkeypatch.setattr(module, "check_indices", lambda *arguments: None)
    monkeypatch.setattr(torch.nn.functional, "one_hot", lambda values, width: torch.eye(width)[values])
    with ops.use_backend("triton"), WaitRecorder() as step:
        terms, added = task._step(batch, False, None, FeatureDropout(0.3, generator), generator)
        (terms.sum() + added).backward()
    assert sampling.waits
    assert step.waits == []


@pytest.mark.parametrize("options", [{"backend": "torch"}, {"sampler": "dgl"}], ids=str)
def test_other_kernels_and_samplers_find_the_clusters(options):
    if "sampler" in options:
        pytest.importorskip("dgl")
    graph = simulate.planted(400, 4, signal="either", on_theme=0.5)
    assert GETM(4, epochs=2, batch_size=64, **options).fit(graph).metrics_["nmi"] > 0.9


@needs_cuda
@pytest.mark.parametrize(
    "options", [{}, {"model": "paper", "epochs": 60}, {"model": "paper", "epochs": 12, "batch_size": 256}]
)
def test_a_fit_on_the_gpu_finds_the_clusters_and_opens_on_the_cpu(options, tmp_path):
    graph = simulate.planted(2000, 4, signal="either", mixing=0.2)
    model = GETM(range(2, 9), device="cuda", **options).fit(graph)
    assert model.metrics_["nmi"] > 0.8
    model.save(tmp_path / "run")
    loaded = load(tmp_path / "run", device="cpu")
    assert ((loaded.labels_ if options else loaded.predict(graph)) == model.labels_).mean() > 0.99
