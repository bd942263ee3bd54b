"""``getm-scale profile``, and that the peers it times compute what we compute."""

import json

import pytest
import torch

from getm_scale.cli import main
from getm_scale.csr import Csr
from getm_scale.profiling import measure
from getm_scale.profiling.peers import PEERS, installed_peers
from getm_scale.profiling.workloads import BEST_MIX, KERNELS, PEER_KERNELS, Problem

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
QUICK = ["profile", "--seconds", "0", "--device", "cpu"]


@pytest.fixture(autouse=True)
def small_bandwidth_probe(monkeypatch):
    monkeypatch.setattr(measure, "_BANDWIDTH_BYTES", 1 << 22)


@pytest.mark.parametrize("peer", [*PEERS, BEST_MIX])
def test_peers_compute_the_same_results(peer):
    if peer not in [*installed_peers(DEVICE), "gather", BEST_MIX]:
        pytest.skip(f"{peer} is not installed, or not timed on this device")
    directed = torch.rand(40, 40, generator=torch.Generator().manual_seed(0)) < 0.2
    problem = Problem(Csr.from_scipy(directed.numpy()).with_values(None).to(DEVICE), 16)
    for kernel in PEER_KERNELS:
        for backward in (False, True):
            expected = problem.ours(kernel, "torch", backward)()
            torch.testing.assert_close(problem.theirs(kernel, peer, backward)(), expected, rtol=1e-4, atol=1e-4)


def test_profile_reports_every_kernel(tmp_path, capsys):
    files = ["--json", str(tmp_path / "figures.json"), "--plot", str(tmp_path / "plot.svg")]
    assert main([*QUICK, "--size", "300", "--widths", "16", "9", "--peers", "embedding-bag", *files]) == 0
    timings = json.loads((tmp_path / "figures.json").read_text())["timings"]
    assert {(t["kernel"], t["passes"], t["width"], t["implementation"]) for t in timings if not t["is_peer"]} == {
        (kernel, passes, width, backend)
        for kernel in KERNELS
        for passes in ("forward", "forward+backward")
        for width in (9, 16)
        for backend in ("numba", "torch")
    }
    ours, _, peer = timings[:3]
    assert ours["speedups"] == {"embedding-bag": peer["seconds"] / ours["seconds"]}
    assert f"{ours['speedups']['embedding-bag']:.2f}x" in capsys.readouterr().out
    assert "masked_product, forward+backward" in (tmp_path / "plot.svg").read_text()


def test_profile_on_a_users_graph(tmp_path, capsys):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nb,c\n")
    assert main([*QUICK, "--edges", str(tmp_path / "edges.csv"), "--kernels", "spmm", "--widths", "16", "--peers"]) == 0
    assert "3 nodes, 4 directed edges" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kernels", "gemm"], "choose from sddmm"),
        (["--backends", "triton"], "triton is not available"),
        (["--size", "1"], "no links"),
        (["--plot", "plot.txt"], "must end in"),
        (["--json", "missing/figures.json"], "no folder"),
    ],
)
def test_bad_options_end_with_one_line(arguments, message, capsys):
    assert main([*QUICK, *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_peak_memory_sees_a_large_result():
    assert 0.9e8 < measure.peak_bytes(lambda: torch.ones(25_000_000, device=DEVICE), DEVICE) < 1.3e8
