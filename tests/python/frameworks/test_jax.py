import numpy as np
import pytest
from shipped import scale, scale_kernel

import smalt

jax = pytest.importorskip("jax")
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jnp, P = jax.numpy, jax.sharding.PartitionSpec

random = np.random.default_rng(0)
A, B = (jnp.asarray(random.standard_normal(shape), jnp.bfloat16) for shape in [(16, 64), (64, 24)])
PRODUCT = np.asarray(A, np.float64) @ np.asarray(B, np.float64)


def block(a, b):
    return scale(smalt.ops.matmul(a, b, out_dtype=jnp.float32, target="sm_80") + 1, 0.5, power=2)


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit])
def test_gives_a_jax_array(transform):
    result = transform(block)(A, B)
    assert isinstance(result, jax.Array)
    np.testing.assert_allclose(result, (PRODUCT + 1) ** 2 / 2, rtol=1e-5, atol=1e-5)


def test_vmap():
    x = jnp.arange(24.0).reshape(2, 3, 4)
    np.testing.assert_array_equal(jax.vmap(lambda each: scale(each, 3.0))(x), x * 3)


def test_two_devices():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("k",))

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(P(None, "k"), P("k", None)), out_specs=P())
    def product(a, b):
        return jax.lax.psum(smalt.ops.matmul(a, b, out_dtype="float32"), "k")

    np.testing.assert_allclose(product(A, B), PRODUCT, atol=1e-4)


def test_one_operand_sharded_and_the_other_not():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("m",))
    product = jax.shard_map(
        lambda a, b: smalt.ops.matmul(a, b, out_dtype="float32"), mesh=mesh, in_specs=(P("m"), P()), out_specs=P("m")
    )
    np.testing.assert_allclose(product(A, B), PRODUCT, atol=1e-4)
    sharded = jax.device_put(A, jax.sharding.NamedSharding(mesh, P("m")))
    np.testing.assert_allclose(smalt.ops.matmul(sharded, B, out_dtype="float32"), PRODUCT, atol=1e-4)


def test_a_mistake_is_raised_while_tracing(raises):
    with raises("shape-mismatch", source="smalt.ops.matmul(a, a)"):
        jax.jit(lambda a: smalt.ops.matmul(a, a))(A)


def test_a_fault_stops_the_program():
    @smalt.operator(smalt.kernel(lambda x, out: smalt.store(out[0], smalt.load(smalt.shared((4,), smalt.f32)[0]))))
    def faulty(x):
        return (1,), jnp.float32

    with pytest.raises(Exception, match="test_jax.py.*uninitialized"):
        jax.jit(faulty)(A).block_until_ready()


def test_a_missing_gradient_raises():
    with pytest.raises(smalt.Error, match="scale has no gradient"):
        jax.grad(lambda x: scale(x, 2.0).sum())(jnp.ones((2, 2)))


def test_its_arrays_cannot_be_stored_to(raises):
    with raises("invalid-argument", "read-only"):
        scale_kernel(jnp.ones((2, 2)), 2.0, jnp.zeros((2, 2)), power=1)


def test_an_array_with_no_axes():
    a = jnp.ones((4, 32), jnp.bfloat16)
    assert (jax.jit(lambda scale: smalt.ops.matmul(a, a.T, a_scale=scale))(0.5) == 16).all()
