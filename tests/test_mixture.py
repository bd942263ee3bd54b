import pytest
import torch
from torch.distributions import Normal, kl_divergence

from getm_scale.models import mixture as mixture_module
from getm_scale.models.mixture import GaussianMixture


def random_case(seed, n_nodes=700, n_clusters=5, width=6):
    torch.manual_seed(seed)
    mixture = GaussianMixture(n_clusters, width)
    mixture.pi.copy_(torch.rand(n_clusters).softmax(0))
    mixture.means.normal_()
    mixture.variances.uniform_(0.3, 2)
    return mixture, torch.randn(n_nodes, width).double(), torch.randn(n_nodes).double() - 1


def true_divergences(mixture, means, log_variances):
    nodes = Normal(means[:, None], (log_variances / 2).exp()[:, None, None])
    return kl_divergence(nodes, Normal(mixture.means, mixture.variances.sqrt()[:, None])).sum(2)


@pytest.mark.parametrize("chunk_elements", [1, 1 << 20])
def test_m_step_is_proposition_1_however_it_is_chunked(chunk_elements, monkeypatch):
    monkeypatch.setattr(mixture_module, "CHUNK_ELEMENTS", chunk_elements)
    mixture, means, log_variances = random_case(0)
    weights = mixture.pi * (-true_divergences(mixture, means, log_variances)).exp()
    gamma = weights / weights.sum(1, keepdim=True)
    torch.testing.assert_close(mixture.posterior(means, log_variances), gamma, rtol=1e-10, atol=0)

    mixture.m_step(means, log_variances)
    for cluster, share in enumerate(gamma.T):
        centre = share @ means / share.sum()
        variance = share @ (6 * log_variances.exp() + (means - centre).square().sum(1)) / (6 * share.sum())
        found = mixture.pi[cluster], mixture.means[cluster], mixture.variances[cluster]
        torch.testing.assert_close(found, (share.mean(), centre, variance), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_neither_half_of_the_step_lowers_the_elbo(seed):
    mixture, means, log_variances = random_case(seed)
    gamma = torch.rand(len(means), 5).double().softmax(1)
    losses = [mixture.divergence(means, log_variances, gamma)]
    for _ in range(10):
        gamma = mixture.posterior(means, log_variances)
        losses.append(mixture.divergence(means, log_variances, gamma))
        mixture.m_step(means, log_variances)
        losses.append(mixture.divergence(means, log_variances, gamma))
    assert (torch.stack(losses).diff() <= 1e-9).all()
    assert losses[-1] < losses[1]


def test_gamma_survives_divergences_whose_exponential_underflows():
    mixture, means, log_variances = random_case(1)
    gamma = mixture.posterior(1e3 * means, log_variances)
    torch.testing.assert_close(gamma.sum(1), torch.ones(len(means)).double())


def test_a_cluster_without_mass_keeps_its_parameters():
    mixture, means, log_variances = random_case(2)
    mixture.means[0] = 1e4
    mixture.m_step(means, log_variances)
    assert mixture.pi[0] == 0
    assert (mixture.means[0] == 1e4).all()
    assert mixture.posterior(means, log_variances).isfinite().all()
