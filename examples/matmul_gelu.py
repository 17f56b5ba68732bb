"""The same kernel as matmul_gelu.h, run on NumPy arrays by the emulator and checked against float64."""

import math

import numpy as np

import smalt


@smalt.kernel
def matmul_gelu(a: smalt.Ref, b: smalt.Ref, bias: smalt.Ref, c: smalt.Ref) -> None:
    for i, j in smalt.tiles(c, (128, 256)):
        acc = smalt.Accumulator((128, 256))
        for x, y in smalt.pipeline(a.tile_row(i, (128, 64)), b.tile_column(j, (64, 256))):
            smalt.mma(acc, x, y)
        smalt.store(c.tile((i, j), (128, 256)), smalt.gelu(acc.value() + smalt.load(bias.tile((j,), (256,)))))


def main() -> None:
    random = np.random.default_rng(0)
    a, b, bias = (random.standard_normal(shape).astype(np.float16) for shape in [(1000, 264), (264, 520), (520,)])
    c = np.empty((1000, 520), np.float16)
    matmul_gelu(a, b, bias, c)

    exact = a.astype(np.float64) @ b.astype(np.float64) + bias
    np.testing.assert_allclose(c, exact * (1 + np.vectorize(math.erf)(exact / math.sqrt(2))) / 2, rtol=1e-3, atol=1e-3)
    print("matmul_gelu matches float64")


if __name__ == "__main__":
    main()
