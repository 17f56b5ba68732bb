import pytest
from shipped import scale, scale_kernel

import smalt

torch = pytest.importorskip("torch")
torch.manual_seed(0)


def block(x, w, weight, ops=smalt.ops):
    hidden = ops.matmul(ops.rms_norm(x, weight), w, activation="relu", out_dtype=torch.float32)
    return ops.softmax(scale(hidden + 1, 0.01, power=2))


def exact_block(x, w, weight):
    normed = torch.nn.functional.rms_norm(x.double(), x.shape[-1:], weight.double(), 1e-6).to(x.dtype)
    return torch.softmax((torch.relu(normed.double() @ w.double()) + 1) ** 2 * 0.01, -1).float()


def inputs(rows):
    return torch.randn(rows, 40).bfloat16(), torch.randn(24, 40).bfloat16().T, torch.randn(40).bfloat16()


def test_eager():
    given = inputs(9)
    torch.testing.assert_close(block(*given), exact_block(*given), rtol=1e-2, atol=1e-5)
    q, k, v = torch.randn(3, 1, 50, 2, 32).half().transpose(2, 3)
    expected = torch.nn.functional.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=True)
    torch.testing.assert_close(smalt.ops.attention(q, k, v, causal=True), expected.half(), atol=3e-3, rtol=0)


def test_compiled_whole_and_for_any_size():
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for rows in (9, 33):
        given = inputs(rows)
        torch.testing.assert_close(compiled(*given), exact_block(*given), rtol=1e-2, atol=1e-5)


def test_compiled_before_any_eager_call(python):
    program = """
import smalt, torch
def function(a, out):
    smalt.ops.matmul(a, a, out=out)
    return out + 1
compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
print(compiled(torch.ones(8, 8).half(), torch.zeros(8, 8))[0, 0].item())
"""
    assert python(program) == "9.0\n"


def test_is_a_well_formed_custom_operator():
    scale(torch.ones(2, 2), 1.0)
    torch.library.opcheck(torch.ops.smalt.scale, (torch.randn(5, 7), 2.0, 3, None))


def test_a_missing_gradient_raises(raises):
    x = torch.randn(4, 4, requires_grad=True)
    result = scale(x, 2.0)
    with pytest.raises(smalt.Error, match="scale has no gradient"):
        result.sum().backward()
    with raises("invalid-argument", "gradient", source="scale_kernel("):
        scale_kernel(x, 2.0, torch.empty(4, 4), power=1)
    with torch.autograd.forward_ad.dual_level(), raises("invalid-argument", "gradient"):
        scale(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()), 2.0)
    with torch.no_grad():
        scale_kernel(x, 2.0, torch.empty(4, 4), power=1)


def test_autograd_notices_a_store_to_what_it_saved():
    x, saved = torch.randn(4, 4, requires_grad=True), torch.ones(4, 4)
    product = x * saved
    scale_kernel(torch.ones(4, 4), 2.0, saved, power=1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_bad_outputs(raises):
    with raises("overlapping-tensors"):
        smalt.ops.softmax(torch.ones(4, 4), out=torch.ones(4).expand(4, 4))


def run_rank(rank, store):
    torch.distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(1)
    a, b = torch.randn(16, 64).half(), torch.randn(64, 24).half()
    part = smalt.ops.matmul(a.chunk(2, 1)[rank], b.chunk(2, 0)[rank], out_dtype=torch.float32)
    torch.distributed.all_reduce(part)
    torch.testing.assert_close(part, (a.double() @ b.double()).float())
    torch.distributed.destroy_process_group()


def test_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (tmp_path / "store",), nprocs=2)


def test_a_lazily_negated_tensor_is_resolved_or_refused(raises):
    x = torch.complex(torch.zeros(2, 4), torch.arange(8.0).view(2, 4)).conj().imag
    torch.testing.assert_close(smalt.ops.softmax(x), x.softmax(-1))
    with raises("invalid-argument", "resolve_neg"):
        scale_kernel(x, 2.0, torch.empty(2, 4), power=1)


def test_vmap():
    x = torch.randn(2, 3, 5)
    torch.testing.assert_close(torch.vmap(smalt.ops.softmax, 1)(x), x.softmax(-1).transpose(0, 1))


def test_a_scale_with_no_axes():
    a = torch.ones(4, 32).to(torch.float8_e4m3fn)
    assert smalt.ops.matmul(a, a.T, a_scale=torch.tensor(0.5), b_scale=torch.tensor(3.0)).eq(48).all()
