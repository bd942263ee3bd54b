"""Random patterns to time the kernels on."""

import numpy as np
import scipy.sparse

from getm_scale.csr import Csr


def random_links(n_nodes: int, degree: float, heavy_tailed: bool, seed: int = 0) -> Csr:
    """A symmetric pattern with about ``degree`` entries a row, and no locality in the order of its nodes."""
    rng = np.random.default_rng(seed)
    ends = rng.random((2, round(n_nodes * degree / 2))) ** (3 if heavy_tailed else 1)
    sources, targets = rng.permutation(n_nodes).astype(np.int32)[(ends * n_nodes).astype(np.int32)]
    directed = scipy.sparse.csr_array((sources != targets, (sources, targets)), shape=(n_nodes, n_nodes))
    return Csr.from_scipy(directed + directed.T).with_values(None)
