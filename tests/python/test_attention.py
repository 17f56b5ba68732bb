import numpy as np
import pytest
from reference import BF16, TARGETS, assert_attention, assert_within, card, draw, exact, seeded

import smalt
from smalt import ops

every_target = pytest.mark.parametrize("target", TARGETS)
SIGHTS = [{}, {"causal": True}, {"window": 70}, {"window": 1, "scale": -0.1}]


@every_target
def test_few_and_many_queries(target):
    random = seeded(target)
    for index, queries in enumerate([1, 1, 3, 40, 64, 7, 65, 300, 200, 130, 150, 2]):
        keys, size, kv_heads = (
            int(random.integers(1, 1500 if queries < 65 else 400)),
            int(random.choice([64, 128, 40, 256])),
            1 + index % 2,
        )
        dtype, sight = [np.float16, BF16][index % 2], SIGHTS[index % 4]
        q = draw(
            random, 2, kv_heads * int(random.choice([1, 3] if queries > 7 else [5, 70])), queries, size, dtype=dtype
        )
        k, v = (draw(random, 2, keys, kv_heads, size, dtype=dtype).swapaxes(1, 2) for _ in "kv")
        got = ops.attention(q, k, v, **sight, return_lse=True, target=card(target, int(random.choice([2, 30]))))
        assert_attention(*got, q, k, v, **sight)


@pytest.mark.parametrize(("queries", "size"), [(70, 2**4), (70, 2**10), (70, 2**17), (3, 2**17)])
def test_large_scores_cost_no_accuracy(queries, size):
    q, k, v = draw(np.random.default_rng(0), 3, 1, 1, 4096, 64, dtype=BF16)
    q, k = np.full_like(q, size)[:, :, :queries], np.full_like(k, size)  # All scores are equal, and exact.
    got = ops.attention(q, k, v, scale=0.3, target=card("sm_90a", 1))
    assert_within(got, np.broadcast_to(exact(v).mean(2, keepdims=True), got.shape), 2**-16)


def test_long_keys_are_split_across_blocks():
    random = seeded("sm_90a")
    q, k, v = draw(random, 1, 8, 1, 128) * 30, draw(random, 1, 2, 9000, 128), draw(random, 1, 2, 9000, 128)
    out = np.empty_like(q)
    assert [each.name for each in smalt.kernels_launched_by(lambda: ops.attention(q, k, v, out=out))] == [
        "attention",
        "merge_splits",
    ]
    again, logs = ops.attention(q, k, v, out=np.empty_like(q), return_lse=True)
    assert_attention(out, logs, q, k, v)
    assert again.tobytes() == out.tobytes()


@pytest.mark.parametrize("queries", [2, 100])
def test_a_query_whose_scores_are_all_minus_infinity_gives_zeros(queries):
    q, k = np.ones((1, 1, queries, 32), np.float16), np.full((1, 1, 2000, 32), -np.inf, np.float16)
    out, logs = ops.attention(q, k, np.ones_like(k), return_lse=True)
    assert not out.any() and np.all(logs == -np.inf)


@every_target
def test_packed_sequences(target):
    random = seeded(target)
    for sight, size in zip(SIGHTS, [64, 128, 128, 50], strict=True):
        query_ends, key_ends = np.cumsum([3, 150, 0, 1, 40, 5]), np.cumsum([2, 150, 9, 200, 0, 3])
        q, k, v = draw(random, 205, 4, size), draw(random, 370, 2, size), draw(random, 370, 2, size)
        k[:2] = v[:2] = v[152:161] = v[364:] = np.nan  # No query sees these.
        out, logs = ops.packed_attention(
            q, k, v, query_ends, key_ends.astype(np.int32), **sight, return_lse=True, target=card(target, 3)
        )
        for rows, keys in zip(map(slice, query_ends, query_ends[1:]), map(slice, key_ends, key_ends[1:]), strict=True):
            assert_attention(
                *(each.swapaxes(0, 1) for each in (out[rows], logs[rows], q[rows], k[keys], v[keys])), **sight
            )
        assert not out[:3].any() and not out[query_ends[-1] :].any()


def test_bad_offsets_are_kept_in_order_and_inside():
    q = draw(seeded("sm_90a"), 100, 2, 32)
    bad, kept = np.array([-7, 30, 10, 2**40, 50]), np.array([0, 30, 30, 100, 100])
    np.testing.assert_array_equal(ops.packed_attention(q, q, q, bad), ops.packed_attention(q, q, q, kept))


@every_target
def test_paged_keys(target):
    random = seeded(target)
    for sight, page, queries, size in zip(SIGHTS, [16, 48, 32, 256], [1, 3, 80, 1], [128, 64, 64, 200], strict=True):
        lengths, count = np.array([1000, 0, 17, 256], np.int32), -(-1000 // page)
        table = random.permutation(4 * count).reshape(4, count)
        q, caches = draw(random, 4, 6, queries, size), draw(random, 2, 4 * count, page, 2, size)
        for pages, length in zip(table, lengths, strict=True):
            unused = np.arange(length, count * page)
            caches[:, pages[unused // page], unused % page] = np.nan
        out, logs = ops.paged_attention(q, *caches, table, lengths, **sight, return_lse=True, target=card(target, 32))
        for index, length in enumerate(lengths):
            k, v = caches[:, table[index]].reshape(2, -1, 2, size)[:, :length].swapaxes(1, 2)
            assert_attention(out[index], logs[index], q[index], k, v, **sight)


def test_bad_pages_hold_zeros_and_bad_lengths_stop_at_the_table():
    random = seeded("sm_90a")
    q, cache = draw(random, 2, 1, 1, 64), draw(random, 3, 16, 1, 64)
    cache[2] = 0
    bad = np.array([[0, -3, 2**33, 1], [1, 1, 1, 1]]), np.array([2**31 + 5, -4])
    kept = np.array([[0, 2, 2, 1], [1, 1, 1, 1]]), np.array([64, 0])
    np.testing.assert_array_equal(
        ops.paged_attention(q, cache, cache, *bad), ops.paged_attention(q, cache, cache, *kept)
    )


def test_mistakes(raises):
    q, index = np.ones((1, 8, 8, 32), np.float16), np.ones(1, np.int32)
    for code, phrase, call in [
        ("invalid-argument", "window", lambda: ops.attention(q, q, q, window=0)),
        ("not-divisible", "multiple of 16", lambda: ops.paged_attention(q, q, q, index[None], index)),
        ("shape-mismatch", "matrix", lambda: ops.paged_attention(q, q, q, index, index)),
        ("shape-mismatch", "tokens", lambda: ops.packed_attention(q, q, q, index)),
    ]:
        with raises(code, phrase, source="lambda"):
            call()
