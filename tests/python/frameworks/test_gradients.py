import numpy as np
import pytest

import smalt
from smalt import ops

torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
functional, jnp = torch.nn.functional, jax.numpy

TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"]
every_target = pytest.mark.parametrize("target", TARGETS)


def pick(*choices):
    return choices[torch.randint(len(choices), ())]


def between(low, high):
    return int(torch.randint(low, high, ()))


def check(ours, exact, *shapes, dtype):
    """Each gradient is within four roundings of float64's largest element, or for f32 within 2^-17 of it."""
    inputs = [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]
    doubles = [each.detach().double().requires_grad_() for each in inputs]
    result = ours(*inputs)
    gradient = torch.randn_like(result)
    got = torch.autograd.grad(result, inputs, gradient)
    for mine, wanted in zip(got, torch.autograd.grad(exact(*doubles), doubles, gradient.double()), strict=True):
        bound = max(2 * torch.finfo(dtype).eps, 2**-17) * max(wanted.abs().max().item(), 1)
        torch.testing.assert_close(mine.double(), wanted, rtol=0, atol=bound)
    return got


def scores_of(q, k, causal=False, window=None):
    scores = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT / q.shape[-1] ** 0.5
    behind = torch.arange(q.shape[2])[:, None] + k.shape[2] - q.shape[2] - torch.arange(k.shape[2])
    return scores.masked_fill((behind < 0) | (behind >= (window or 2**30)), -torch.inf) if causal or window else scores


def attend(q, k, v, **sight):
    scores = scores_of(q, k, **sight)
    sees = (scores > -torch.inf).any(-1, keepdim=True)
    return (scores.where(sees, 0).softmax(-1) * sees) @ v.repeat_interleave(q.shape[1] // k.shape[1], 1)


@every_target
def test_attention(target):
    torch.manual_seed(TARGETS.index(target))
    for sight, size in zip([{}, {"causal": True}, {"causal": True}, {"window": 50}], [64, 128, 20, 96], strict=True):
        q, k = (2, 2 * pick(1, 3), between(1, 300), size), (2, 2, between(1, 300), size)
        check(
            lambda *x: ops.attention(*x, **sight, target=target),
            lambda *x: attend(*x, **sight),
            q,
            k,
            k,
            dtype=pick(torch.half, torch.bfloat16),
        )


def test_attention_repeats_bit_for_bit_and_its_log_sum_exp_has_a_gradient():
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append(
            check(
                lambda q, k: ops.attention(q, k, k, causal=True, return_lse=True)[1],
                lambda q, k: scores_of(q, k, causal=True).logsumexp(-1),
                *[(1, 2, 200, 32)] * 2,
                dtype=torch.half,
            )
        )
    assert all(map(torch.equal, *runs))


@every_target
def test_matmul(target):
    torch.manual_seed(TARGETS.index(target))
    for activation, left, right in [(None, (2, 1), (3,)), ("relu", (), ()), ("gelu", (3,), ()), ("silu", (), (2,))]:
        m, n, k = (between(1, 150) for _ in "mnk")
        apply = getattr(functional, activation) if activation else lambda x: x
        check(
            lambda a, b, bias, residual: ops.matmul(
                a, b, bias=bias, activation=activation, residual=residual, target=target
            ),
            lambda a, b, bias, residual: apply(a @ b + bias) + residual,
            *[(*left, m, k), (*right, k, n), (n,), (m, n)],
            dtype=pick(torch.half, torch.bfloat16, torch.float),
        )


@every_target
def test_grouped_matmul(target):
    torch.manual_seed(TARGETS.index(target))
    for sizes, k, n in [([0, 130, 1, 0, 69], 136, 72), ([7, 9], between(1, 99), between(1, 99))]:
        check(
            lambda a, b: ops.grouped_matmul(a, b, torch.tensor(sizes), target=target),
            lambda a, b: torch.cat([rows @ weights for rows, weights in zip(a.split(sizes), b, strict=True)]),
            *[(sum(sizes), k), (len(sizes), k, n)],
            dtype=pick(torch.half, torch.bfloat16),
        )


@every_target
def test_rows(target):
    torch.manual_seed(TARGETS.index(target))
    for rows, length in [((3, 50), between(2, 300)), ((5,), 4096), ((2,), 9001), ((), 70000)]:
        x, vector, dtype = (*rows, length), (length,), pick(torch.bfloat16, torch.float)
        check(lambda x: ops.softmax(x, target=target) * length, lambda x: x.softmax(-1) * length, x, dtype=torch.float)
        check(
            lambda *x: ops.rms_norm(*x, target=target),
            lambda x, w: functional.rms_norm(x, vector, w, 1e-6),
            x,
            vector,
            dtype=dtype,
        )
        check(
            lambda *x: ops.layer_norm(*x, target=target),
            lambda x, *w: functional.layer_norm(x, vector, *w),
            x,
            vector,
            vector,
            dtype=dtype,
        )


def block(x, weight, gain):
    y = ops.matmul(ops.layer_norm(x, gain, gain), weight, activation="gelu")
    return ops.softmax(ops.attention(y, y, ops.rms_norm(x, gain), causal=True))


def exact_block(x, weight, gain):
    y = functional.gelu(functional.layer_norm(x, (32,), gain, gain) @ weight)
    return attend(y, y, functional.rms_norm(x, (32,), gain, 1e-6), causal=True).softmax(-1)


@pytest.mark.parametrize("mode", ["compile", "jax", "jit"])
def test_under_transforms(mode):
    torch.manual_seed(0)
    inputs = [each.half() for each in (torch.randn(1, 2, 70, 32), torch.randn(32, 32) / 8, torch.randn(32))]
    doubles = [each.double().requires_grad_() for each in inputs]
    wanted = torch.autograd.grad((exact_block(*doubles) ** 2).sum(), doubles)
    if mode == "compile":
        compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
        got = torch.autograd.grad((compiled(*(each.requires_grad_() for each in inputs)) ** 2).sum(), inputs)
    else:
        gradient = jax.grad(lambda *x: (block(*x) ** 2).sum(), (0, 1, 2))
        got = (jax.jit(gradient) if mode == "jit" else gradient)(*(jnp.asarray(each.numpy()) for each in inputs))
    for mine, exact in zip(got, wanted, strict=True):
        np.testing.assert_allclose(np.asarray(mine), exact, atol=0.01 * exact.abs().max().item())


@smalt.kernel
def multiply(x, y, out):
    for (i,) in smalt.tiles(out, (128,)):
        out.tile((i,), (128,))[:] = smalt.load(x.tile((i,), (128,))) * smalt.load(y.tile((i,), (128,)))


@smalt.operator(multiply)
def times(x, y):
    return x.shape, x.dtype


@times.gradient
def _(gradient, x, y):
    return times(gradient, y), times(gradient, x)


def test_a_gradient_of_the_authors():
    check(times, torch.mul, (300,), (300,), dtype=torch.float)
    np.testing.assert_array_equal(jax.grad(lambda x: times(x, x).sum())(jnp.arange(4.0)), [0, 2, 4, 6])


def test_a_result_that_the_gradient_does_not_need_may_change_in_place():
    a = torch.ones(4, 8, requires_grad=True)
    ops.matmul(a, torch.ones(8, 3)).mul_(2).sum().backward()
    assert torch.all(a.grad == 6)
