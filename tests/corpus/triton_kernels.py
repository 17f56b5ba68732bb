"""The Triton kernels of the corpus."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def axpy(x, y, alpha, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = alpha * tl.load(x + i, i < n) + tl.load(y + i, i < n)
    tl.store(y + i, total, i < n)


@triton.jit
def softmax(x, y, rows, cols, ROWS: tl.constexpr, COLS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, COLS)[None, :]
    inside = (r < rows) & (c < cols)
    v = tl.where(c < cols, tl.load(x + r * cols + c, inside, 0.0).to(tl.float32), -float("inf"))
    e = tl.exp(v - tl.max(v, 1, keep_dims=True))
    tl.store(y + r * cols + c, e / tl.sum(e, 1, keep_dims=True), inside)


@triton.jit
def layer_norm(x, gain, bias, y, cols, eps, COLS: tl.constexpr):
    c = tl.arange(0, COLS)
    at = tl.program_id(0) * cols + c
    v = tl.load(x + at, c < cols, 0.0).to(tl.float32)
    centred = tl.where(c < cols, v - tl.sum(v) / cols, 0.0)
    unit = centred * tl.rsqrt(tl.sum(centred * centred) / cols + eps)
    tl.store(y + at, unit * tl.load(gain + c, c < cols) + tl.load(bias + c, c < cols), c < cols)


@triton.jit
def bin_stats(key, x, total, count, peak, n, BINS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    k, v = tl.load(key + i, i < n), tl.load(x + i, i < n)
    slot = k & (BINS - 1)
    tl.atomic_add(total + slot, v, i < n, sem="relaxed")
    tl.atomic_add(count + slot, 1, i < n)
    tl.atomic_max(peak + slot, k, i < n, sem="relaxed")


@triton.jit
def load_tile(p, r, c, rows, cols, TRANSPOSED: tl.constexpr):
    at = c[None, :] * rows + r[:, None] if TRANSPOSED else r[:, None] * cols + c[None, :]
    return tl.load(p + at, (r[:, None] < rows) & (c[None, :] < cols), 0.0)


@triton.jit
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    ldc,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TRANS_A: tl.constexpr,
    TRANS_B: tl.constexpr,
    ACCUMULATE: tl.constexpr,
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)
    out = c + rows[:, None] * ldc + cols[None, :]
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    acc = tl.zeros(
        (BM, BN),
        tl.int32 if a.dtype.element_ty.is_int() else tl.float64 if a.dtype.element_ty.is_fp64() else tl.float32,
    )
    if ACCUMULATE:
        acc = tl.load(out, inside, 0).to(acc.dtype)
    for step in range(tl.cdiv(k, BK)):
        depth = step * BK + tl.arange(0, BK)
        lhs = load_tile(a, rows, depth, m, k, TRANS_A)
        rhs = load_tile(b, depth, cols, k, n, TRANS_B)
        acc = tl.dot(lhs, rhs, acc, out_dtype=acc.dtype)
    tl.store(out, acc, inside)


@triton.jit
def matmul_tma(
    a,
    b,
    c,
    k,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    TRANS_A: tl.constexpr,
    TRANS_B: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    row, col = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.is_int() else tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=SPECIALIZE):
        lhs = a.load([step * BK, row]).T if TRANS_A else a.load([row, step * BK])
        rhs = b.load([col, step * BK]).T if TRANS_B else b.load([step * BK, col])
        acc = tl.dot(lhs, rhs, acc, out_dtype=acc.dtype)
    c.store([row, col], acc.to(c.dtype))


@triton.jit
def matmul_two_consumers(a, b, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    # On sm_90 Triton halves the tile between two consumers without shrinking the boxes of host-side
    # descriptors. So a is stored transposed, where its box is half a tile already, and c is a pointer.
    row, col = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=True):
        acc = tl.dot(a.load([step * BK, row]).T, b.load([step * BK, col]), acc)
    # Triton moves `row` on by half a tile for the second consumer, and its rows too, so the store must not use `row`.
    corner = c + tl.program_id(0) * n * BM + col
    tl.store(corner + tl.arange(0, BM)[:, None] * n + tl.arange(0, BN)[None, :], acc)


@triton.jit
def attention(q, k, v, o, length, scale, BQ: tl.constexpr, BKV: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr):
    first, head = tl.program_id(0) * BQ, tl.program_id(1) * length
    query = q.load([head + first, 0])
    peak = tl.full((BQ,), -float("inf"), tl.float32)
    mass = tl.zeros((BQ,), tl.float32)
    acc = tl.zeros((BQ, D), tl.float32)
    for start in range(0, first + BQ if CAUSAL else length, BKV):
        score = tl.dot(query, k.load([head + start, 0]).T) * scale
        if CAUSAL:
            seen = start + tl.arange(0, BKV)[None, :] <= first + tl.arange(0, BQ)[:, None]
            score = tl.where(seen, score, -float("inf"))
        higher = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp(score - higher[:, None]), tl.exp(peak - higher)
        acc = tl.dot(weight.to(v.dtype), v.load([head + start, 0]), acc * decay[:, None])
        peak, mass = higher, mass * decay + tl.sum(weight, 1)
    o.store([head + first, 0], (acc / mass[:, None]).to(o.dtype))


@triton.jit
def matmul_persistent(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Makes its tensor maps on the device."""
    lhs = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    rhs = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, BK])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    across = tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, BM) * across, tl.num_programs(0), flatten=True):
        row, col = tile // across * BM, tile % across * BN
        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(k, BK)):
            acc = tl.dot(lhs.load([row, step * BK]), rhs.load([col, step * BK]).T, acc)
        out.store([row, col], acc.to(out.dtype))


@triton.jit
def matmul_split(a, b, c, turn, n, k, B: tl.constexpr, LOCKED: tl.constexpr):
    """Each block adds one slice of K into c: by atomics, or with plain accesses under a lock."""
    rows, cols = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    depth = tl.program_id(0) * B
    part = tl.dot(tl.load(a + rows * k + depth + cols), tl.load(b + (depth + rows) * n + cols))
    if LOCKED:
        while tl.atomic_cas(turn, 0, 1) == 1:
            pass
        tl.store(c + rows * n + cols, tl.load(c + rows * n + cols) + part)
        tl.debug_barrier()
        tl.atomic_xchg(turn, 0)
    else:
        tl.atomic_add(c + rows * n + cols, part.to(c.dtype.element_ty))


@triton.jit
def matmul_split_tma(a, b, c, B: tl.constexpr):
    depth = tl.program_id(0) * B
    c.atomic_add([0, 0], tl.dot(a.load([0, depth]), b.load([depth, 0])))


@triton.jit
def matmul_half(a, b, c, k, B: tl.constexpr):
    """Accumulates in f16, and scales a first, so that on sm_90 it comes from registers."""
    acc = tl.zeros((B, B), tl.float16)
    for step in range(k // B):
        acc = tl.dot(-a.load([0, step * B]), -b.load([step * B, 0]), acc, out_dtype=tl.float16)
    c.store([0, 0], acc)


@triton.jit
def shift(x, y, by, RANK: tl.constexpr):
    """y = 2 * x moved by `by` along every axis. The grid goes one box past the tensor along its last two."""
    i = tl.program_id(0) * x.block_shape[RANK - 1]
    j = tl.program_id(1) * x.block_shape[RANK - 2]
    if RANK == 1:
        y.store([i], x.load([i + 16 * by]) * 2)
    elif RANK == 2:
        y.store([j, i], x.load([j + by, i + 16 * by]) * 2)
    elif RANK == 3:
        y.store([0, j, i], x.load([by, j + by, i + 16 * by]) * 2)
    elif RANK == 4:
        y.store([0, 0, j, i], x.load([by, by, j + by, i + 16 * by]) * 2)
    else:
        y.store([0, 0, 0, j, i], x.load([by, by, by, j + by, i + 16 * by]) * 2)


@triton.jit
def transpose(x, y, rows, cols, B: tl.constexpr):
    r = tl.program_id(0) * B + tl.arange(0, B)
    c = tl.program_id(1) * B + tl.arange(0, B)
    tile = load_tile(x, r, c, rows, cols, False)
    tl.store(y + c[:, None] * rows + r[None, :], tile.T, (c[:, None] < cols) & (r[None, :] < rows))


@triton.jit
def row_statistics(x, sums, ordered, largest, counts, COLS: tl.constexpr, BINS: tl.constexpr):
    row = tl.program_id(0)
    at = row * COLS + tl.arange(0, COLS)
    v = tl.load(x + at)
    tl.device_assert(v < 1000, "the checker's integers are small")
    tl.store(sums + at, tl.cumsum(v))
    tl.store(ordered + at, tl.sort(v))
    tl.store(largest + row, tl.argmax(v, 0))
    tl.store(counts + row * BINS + tl.arange(0, BINS), tl.histogram(v & (BINS - 1), BINS))


@triton.jit(noinline=True)
def row_offset(row, width):
    return row * width


@triton.jit
def functions(x, y, N: tl.constexpr):
    """The rows of y are those of `functions` in references.py."""
    i = tl.arange(0, N)
    v = tl.load(x + i)
    size = tl.abs(v) + 0.5
    rows = (
        tl.sin(v), tl.cos(v), tl.exp(v), tl.log(size), tl.sqrt(size), tl.rsqrt(size), tl.erf(v), tl.sigmoid(v),
        tl.floor(v), tl.ceil(v), libdevice.tanh(v), libdevice.pow(size, v), libdevice.atan(v), tl.clamp(v, -1, 1),
    )  # fmt: skip
    for row in tl.static_range(len(rows)):
        tl.store(y + row_offset(row, N) + i, rows[row])


@triton.jit
def casts(x, y, N: tl.constexpr):
    """Rounds 16 x to each type and back."""
    i = tl.arange(0, N)
    v = tl.load(x + i) * 16
    types: tl.constexpr = (tl.float16, tl.bfloat16, tl.float8e4nv, tl.float8e5, tl.int8, tl.int16, tl.int64, tl.float64)
    for row in tl.static_range(8):
        tl.store(y + row * N + i, v.to(types[row]).to(tl.float32))


@triton.jit
def load_scales(p, block, step, k, ROWS: tl.constexpr, RUNS: tl.constexpr, RUN: tl.constexpr, TILED: tl.constexpr):
    """The [ROWS, RUNS] scales of a tile, each for RUN elements."""
    if TILED:
        tiles = p.load([block * (ROWS // 128), step * (RUNS // 4), 0, 0])
        scales = tiles.reshape(ROWS // 128, RUNS // 4, 32, 4, 4).permute(0, 3, 2, 1, 4).reshape(ROWS, RUNS)
    else:
        rows = block * ROWS + tl.arange(0, ROWS)
        scales = tl.load(p + rows[:, None] * (k // RUN) + step * RUNS + tl.arange(0, RUNS)[None, :])
    return scales


@triton.jit
def matmul_scaled(
    a,
    a_scale,
    b,
    b_scale,
    c,
    k,
    BK: tl.constexpr,
    RUN: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
    TILED: tl.constexpr,
):
    BM: tl.constexpr = a.block_shape[0]
    BN: tl.constexpr = b.block_shape[0]
    i, j = tl.program_id(0), tl.program_id(1)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(k // BK):
        lhs = a.load([i * BM, step * a.block_shape[1]])
        rhs = b.load([j * BN, step * b.block_shape[1]])
        lhs_scale = load_scales(a_scale, i, step, k, BM, BK // RUN, RUN, TILED)
        rhs_scale = load_scales(b_scale, j, step, k, BN, BK // RUN, RUN, TILED)
        acc = tl.dot_scaled(lhs, lhs_scale, A, rhs.T, rhs_scale, B, acc)
    c.store([i * BM, j * BN], acc)


@triton.jit
def move_rows(x, picks, y, ROWS: tl.constexpr):
    """Row 7 i + 3 of y, modulo its rows, is row picks[i] / 16 of x, with zeros outside x."""
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * x.block_shape[1]
    y.scatter(x.gather(tl.load(picks + i) >> 4, column), (7 * i + 3) % (tl.num_programs(0) * ROWS), column)
