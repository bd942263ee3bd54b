"""One suite for every back end: outputs and gradients against dense float64 mathematics."""

import importlib.util
from itertools import pairwise

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.kernels import numba_backend, threads, torch_backend

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs the triton extra")
needs_interpreter = pytest.mark.skipif(HAS_GPU, reason="Triton compiles its kernels where there is a GPU")
TARGETS = [
    pytest.param(("numba", "cpu"), id="numba"),
    pytest.param(("torch", "cpu"), id="torch"),
    pytest.param(("triton", "cpu"), id="triton-interpreted", marks=[needs_triton, needs_interpreter]),
    pytest.param(("triton", "cuda"), id="triton-cuda", marks=[needs_triton, needs_gpu]),
    pytest.param(("torch", "cuda"), id="torch-cuda", marks=needs_gpu),
]
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.bfloat16: 1e-2}
SHAPES = [(1, torch.float32), (16, torch.float32), (37, torch.float32), (130, torch.float32), (11, torch.float64)]


@pytest.fixture(params=TARGETS)
def device(request, monkeypatch):
    """Sets the back end. Small inputs take several threads and chunks, and a buffer left unwritten holds NaN."""
    backend, device = request.param
    monkeypatch.setattr(threads, "WORK_PER_PART", 1)
    monkeypatch.setattr(numba_backend, "EMBEDDING_BAG_ELEMENTS", 0)
    monkeypatch.setattr(torch_backend, "CHUNK_ELEMENTS", 2000)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(torch, "empty", lambda *shape, **options: torch.zeros(*shape, **options).fill_(torch.nan))
    torch.manual_seed(0)
    with ops.use_backend(backend):
        yield device


def pattern_of(lengths, n_columns):
    """Rows of the given lengths, with columns out of order and repeated."""
    indptr = torch.tensor([0, *lengths]).cumsum(0)
    return Csr(indptr, torch.randint(n_columns, (sum(lengths),), dtype=torch.int32), n_columns)


def awkward_pattern():
    """Empty rows at both ends and in the middle, and a hub."""
    return pattern_of([0, 3, 1, 0, 0, 90, 7, 2, 17, 0], 41)


def distinct_pattern(lengths, n_columns):
    columns = [torch.randperm(n_columns)[:length].sort().values for length in lengths]
    return Csr(torch.tensor([0, *lengths]).cumsum(0), torch.cat(columns).int(), n_columns)


def entries(pattern):
    rows = [row for row, (start, stop) in enumerate(pairwise(pattern.indptr.tolist())) for _ in range(start, stop)]
    return torch.tensor(rows, dtype=torch.int64), pattern.indices.long()


def densify(pattern, values=None):
    values = torch.ones(pattern.n_entries, dtype=torch.float64) if values is None else values
    return values.new_zeros(pattern.shape).index_put(entries(pattern), values, accumulate=True)


def assert_agrees(operation, reference, inputs, device, dtype=torch.float32, frozen=()):
    """Compare the result, and the gradient to every input that is not frozen. Inputs are passed as strided views."""
    inputs = [tensor.to(dtype) for tensor in inputs]
    strided = [torch.stack([tensor, tensor], dim=-1).to(device)[..., 0] for tensor in inputs]
    results = []
    for function, arguments in ((operation, strided), (reference, [tensor.double() for tensor in inputs])):
        leaves = [tensor.requires_grad_() for number, tensor in enumerate(arguments) if number not in frozen]
        out = function(*arguments)
        upstream = torch.arange(1, out.numel() + 1).float().cos().reshape(out.shape).to(out)
        results.append([out, *(torch.autograd.grad(out, leaves, upstream) if leaves else ())])
    assert results[0][0].dtype == torch.promote_types(dtype, torch.float32)
    for number, (actual, expected) in enumerate(zip(*results, strict=True)):
        tolerance = TOLERANCES[actual.dtype] * (1 + (expected.detach().abs().max().item() if expected.numel() else 0))
        message = lambda text, number=number: f"result {number} (0 is the output, then gradients): {text}"  # noqa: E731
        torch.testing.assert_close(actual.cpu().double(), expected, atol=tolerance, rtol=0, msg=message)


def product_cases(pattern, width, device):
    """By name: the operation, its dense form and its inputs."""
    there, (rows, columns) = pattern.to(device), entries(pattern)
    values = torch.rand(pattern.n_entries) + 0.5
    left, right = torch.randn(pattern.n_rows, width), torch.randn(pattern.n_columns, width)
    return {
        "sddmm": (lambda a, b: ops.sddmm(there, a, b), lambda a, b: (a @ b.T)[rows, columns], [left, right]),
        "pair_dot": (
            lambda a, b: ops.pair_dot(rows.flip(0).to(device), there.indices, a, b),
            lambda a, b: (a @ b.T)[rows.flip(0), columns],
            [left, right],
        ),
        "spmm": (lambda v, b: ops.spmm(there.with_values(v), b), lambda v, b: densify(pattern, v) @ b, [values, right]),
        "spmm_of_ones": (lambda b: ops.spmm(there, b), lambda b: densify(pattern) @ b, [right]),
        "spmm_transposed": (
            lambda v, a: ops.spmm_transposed(there.with_values(v), a),
            lambda v, a: densify(pattern, v).T @ a,
            [values, left],
        ),
        "masked_product": (
            lambda v, a, b, y: ops.masked_product(there.with_values(v), a, b, y),
            lambda v, a, b, y: (densify(pattern, v) * (a @ b.T)) @ y,
            [values, left, right, torch.randn(pattern.n_columns, 5)],
        ),
        "masked_product_shared": (
            lambda v, a, b: ops.masked_product(there.with_values(v), a, b, b),
            lambda v, a, b: (densify(pattern, v) * (a @ b.T)) @ b,
            [values, left, right],
        ),
        "text_loss": (
            lambda v, a, b: ops.text_loss(there.with_values(v), a, b),
            lambda v, a, b: -(densify(pattern, v) * (a @ b.T).log()).sum(),
            [values, left.softmax(1), right.softmax(0)],
        ),
    }


PRODUCTS = list(product_cases(pattern_of([1], 1), 1, "cpu"))


@pytest.mark.parametrize(("width", "dtype"), [*SHAPES, (24, torch.bfloat16)], ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_match_dense(device, name, width, dtype):
    assert_agrees(*product_cases(awkward_pattern(), width, device)[name], device, dtype)


@pytest.mark.parametrize("n_columns", [70, 3000], ids=["few columns", "many columns"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_on_a_hub_longer_than_any_block(device, name, n_columns):
    assert_agrees(*product_cases(pattern_of([2, 4000, 1, 500], n_columns), 13, device)[name], device)


@pytest.mark.parametrize("lengths", [[], [0, 0]], ids=["no rows", "no entries"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_of_empty_patterns(device, name, lengths):
    assert_agrees(*product_cases(pattern_of(lengths, 3), 16, device)[name], device)


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(PRODUCTS), st.lists(st.integers(0, 20), max_size=20), st.integers(1, 40), st.integers(1, 16))
def test_products_on_random_patterns(device, name, lengths, n_columns, width):
    torch.manual_seed(len(lengths))
    assert_agrees(*product_cases(pattern_of(lengths, n_columns), width, device)[name], device)


@pytest.mark.parametrize("name", ["masked_product", "masked_product_shared", "text_loss", "spmm"])
def test_each_gradient_alone(device, name):
    operation, reference, inputs = product_cases(awkward_pattern(), 16, device)[name]
    for learned in range(len(inputs)):
        assert_agrees(operation, reference, inputs, device, frozen=set(range(len(inputs))) - {learned})


def test_masked_product_of_rows_too_wide_to_stay_in_registers(device):
    assert_agrees(*product_cases(pattern_of([3, 0, 9], 5), 200, device)["masked_product_shared"], device)


@pytest.mark.parametrize("width", [1, 37])
@pytest.mark.parametrize("name", ["spmm", "spmm_of_ones"])
def test_small_cpu_products_through_embedding_bag(name, width, monkeypatch):
    monkeypatch.delattr("getm_scale.kernels.numba_gather.spmm")
    assert_agrees(*product_cases(awkward_pattern(), width, "cpu")[name], "cpu")


def test_masked_product_of_one_table_with_itself(device):
    pattern = pattern_of([3, 0, 9, 1, 4], 5)
    assert_agrees(
        lambda h: ops.masked_product(pattern.to(device), h, h, h),
        lambda h: (densify(pattern) * (h @ h.T)) @ h,
        [torch.randn(5, 16)],
        device,
    )


@pytest.mark.parametrize("name", ["sddmm", "pair_dot", "spmm", "spmm_transposed", "masked_product_shared"])
def test_very_wide_tables_are_cut_into_slabs(device, name, monkeypatch):
    monkeypatch.setattr("getm_scale.ops.products.MAX_WIDTH", 16)
    assert_agrees(*product_cases(awkward_pattern(), 37, device)[name], device)


def test_text_loss_survives_a_word_of_zero_probability(device):
    counts = Csr(torch.tensor([0, 2]), torch.tensor([0, 1], dtype=torch.int32), 2)
    assert_agrees(
        lambda theta, words: ops.text_loss(counts.to(device), theta, words),
        lambda theta, words: -(theta @ words.T).clamp_min(1e-30).log().sum(),
        [torch.tensor([[1.0, 0.0]]), torch.tensor([[1.0, 0.5], [0.0, 0.5]])],
        device,
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_sparse_row_dot_matches_dense(device, dtype):
    left, right = distinct_pattern([0, 2, 100, 1, 40], 120), distinct_pattern([120, 0, 1, 5, 33, 70, 0], 120)
    pattern = pattern_of([3, 9, 12, 8, 0], 7)
    assert_agrees(
        lambda a, b: ops.sparse_row_dot(
            pattern.to(device), left.to(device).with_values(a), right.to(device).with_values(b)
        ),
        lambda a, b: (densify(left, a) @ densify(right, b).T)[entries(pattern)],
        [torch.randn(left.n_entries), torch.randn(right.n_entries)],
        device,
        dtype,
    )


@pytest.mark.parametrize("lengths", [[60, 0, *range(1, 30), *[1] * 29], [0] * 60], ids=["hub", "empty"])
def test_sparse_row_dot_counts_common_neighbours(device, lengths):
    pattern, links = pattern_of([2] * 60, 60), distinct_pattern(lengths, 60)
    common = ops.sparse_row_dot(pattern.to(device), links.to(device), links.to(device))
    assert common.tolist() == (densify(links) @ densify(links).T)[entries(pattern)].tolist()


def latent_case(n_left, n_right, partners, device):
    """The operation and its dense form. With ``n_right`` None, both sides are the same tensors."""
    left_ids = torch.arange(n_left)
    right_ids = left_ids if n_right is None else torch.randperm(n_right)
    rows, columns, weights = torch.randint(n_left, (30,)), torch.randint(len(right_ids), (30,)), torch.rand(30)
    chosen = torch.arange(len(right_ids)) if partners is None else partners

    def operation(left, left_offset, *other):
        right, right_offset = other or (left, left_offset)
        ids = left_ids.to(device)
        return ops.latent_position_loss(
            *(left, right, left_offset, right_offset),
            edges=(rows.to(device), columns.to(device), weights.to(device)),
            partners=None if partners is None else partners.to(device),
            partner_weight=1.5,
            left_ids=ids,
            right_ids=right_ids.to(device) if other else ids,
        )

    def reference(left, left_offset, *other):
        right, right_offset = other or (left, left_offset)
        logits = left_offset[:, None] + right_offset - (left[:, None] - right).square().sum(2)
        softplus = torch.logaddexp(logits, torch.zeros(())) * (left_ids[:, None] != right_ids)
        return 1.5 * softplus[:, chosen].sum() - (weights * logits[rows, columns]).sum()

    return operation, reference


def positions_and_offsets(count, width):
    return [torch.randn(count, width) / width**0.5, 2 * torch.randn(count)]


@pytest.mark.parametrize(("width", "dtype"), [SHAPES[0], *SHAPES[3:]], ids=str)
def test_latent_position_loss_with_sampled_partners(device, width, dtype):
    inputs = positions_and_offsets(53, width) + positions_and_offsets(80, width)
    assert_agrees(*latent_case(53, 80, torch.randint(80, (133,)), device), inputs, device, dtype)


@pytest.mark.parametrize("frozen", [(), (0, 1)], ids=["with gradients", "value only"])
@pytest.mark.parametrize("partners", [None, torch.arange(170)], ids=["implicit", "listed"])
def test_exact_latent_position_loss(device, partners, frozen):
    assert_agrees(*latent_case(170, None, partners, device), positions_and_offsets(170, 16), device, frozen=frozen)


def test_latent_position_loss_without_partners(device):
    assert_agrees(*latent_case(9, None, torch.arange(0), device), positions_and_offsets(9, 16), device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("logit", [-1000.0, -40.0, -17.0, -9.0, -0.3, 0.0, 0.3, 25.0, 1000.0])
def test_softplus_keeps_its_relative_precision(device, logit, dtype):
    """In a sparse graph nearly every pair has a very negative logit, and together they are half of the loss."""
    origin, no_pairs = torch.zeros(1, 11, dtype=dtype, device=device), torch.arange(0, device=device)
    offset = torch.tensor([logit], dtype=dtype, device=device, requires_grad=True)
    ids = torch.arange(2, device=device)
    options = {"edges": (no_pairs, no_pairs, no_pairs.float()), "partners": None, "partner_weight": 1}
    loss = ops.latent_position_loss(
        origin, origin, offset, origin[0, :1], left_ids=ids[:1], right_ids=ids[1:], **options
    )
    exact = offset.detach().double()[0]
    expected = [torch.logaddexp(exact, torch.zeros_like(exact)).item(), exact.sigmoid().item()]
    actual = [loss.item(), torch.autograd.grad(loss, offset)[0].item()]
    assert actual == pytest.approx(expected, rel=TOLERANCES[dtype], abs=0)
