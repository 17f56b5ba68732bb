"""Each function runs twice: traced, and as plain Python on numbers. The second is the reference."""

import dataclasses
import itertools
import math
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import smalt


class Plain:
    range = range
    Value = int

    @staticmethod
    def when(condition, then=None, otherwise=None):
        if then is None:
            return lambda body: Plain.when(condition, body)
        return then() if condition else otherwise and otherwise()

    @staticmethod
    def while_loop(condition, body=None):
        if body is None:
            return lambda body: Plain.while_loop(condition, body)
        while condition():
            body()


def traced(function, n):
    def kernel(out, count):
        out[0] = function(smalt, count)

    out = np.zeros(1, np.int32)
    smalt.kernel(kernel)(out, n)
    return out[0]


def read_only_by_the_next_iteration(s, n):
    total = previous = s.Value(0)
    for i in s.range(n):
        total += previous * 2
        previous = i + 5
    return total


def swapped(s, n):
    a, b = s.Value(0), s.Value(1)
    for _ in s.range(n):
        a, b = b, a + b
    return a


def python_numbers(s, n):
    count, last, step = 0, -1, 3
    for _ in s.range(n):
        count += step
        last = 7
    return count * 100 + last


def two_names_for_one_value(s, n):
    start = x = s.Value(4)
    for _ in s.range(n):
        x = x + start
    return x * 10 + start


def loop_variable_outlives(s, n):
    i = 9
    for i in s.range(n):  # noqa: B007
        pass
    return i


def nested(s, n):
    x = s.Value(1)
    for i in s.range(n):
        before = x
        for j in s.range(i):
            x = x + j + before
        x = (x - before * 2) % 1000
        for _ in s.range(2):
            x += 1
    return x


def one_loop_after_another(s, n):
    x = s.Value(1)
    for i in s.range(n):
        x += i
    middle = x
    for _ in s.range(n):
        x += middle
    return x * 2 + middle


def bound_changes_in_the_body(s, n):
    total = 0
    for _ in s.range(n):
        n = n + 1
        total += n
    return total


def in_containers(s, n):
    items, table = [s.Value(1), s.Value(2)], {"a": (s.Value(3), 0)}
    for i in s.range(n):
        items[0] += table["a"][0]
        items[1], table["a"] = items[0], (items[1] + i, 0)
    return items[0]


def list_rebuilt(s, n):
    sums = [s.Value(0)] * 3
    for i in s.range(n):
        sums = [each + i * weight for weight, each in enumerate(sums)]
    return sums[1] * 100 + sums[2]


def replaced_list_keeps_its_contents(s, n):
    def advance(sums):
        for i in s.range(n):
            sums = [sums[0] + i]
        return sums

    first = [s.Value(7)]
    return advance(first)[0] * 100 + first[0]


Pair = namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


def in_objects(s, n):
    pair, frozen, space = Pair(0, 1), Frozen(s.Value(2)), SimpleNamespace(x=s.Value(3))
    for _ in s.range(n):
        pair = Pair(pair.high, space.x)
        space.x = space.x + frozen.value
        frozen = dataclasses.replace(frozen, value=frozen.value + pair.low)
    return space.x


def through_a_closure(s, n):
    total, previous = 0, s.Value(0)

    def add(x):
        nonlocal total, previous
        total += previous
        previous = x

    def repeat(body):
        for i in s.range(n):
            body(i * 3)

    repeat(add)
    for i in s.range(n):
        add(i)
    return total


def through_a_method(s, n):
    class Sum:
        def __init__(self):
            self.total = self.previous = s.Value(0)

        def add(self, x):
            self.total, self.previous = self.total + self.previous, x

    state = Sum()
    add = state.add
    for i in s.range(n):
        add(i + 1)
    return state.total


def names_reused_for_other_things(s, n):
    x, shape, total = "text", (1, 2), 0
    for x in s.range(n):
        shape = [x]
        total += shape[0]
    return total


def branches(s, n):
    odd, even = 0, s.Value(0)
    for i in s.range(n):

        def on_odd():
            nonlocal odd
            odd += i

        def on_even():
            nonlocal even, odd
            even, odd = even + odd, odd + 1

        s.when(i % 2 == 1, on_odd, on_even)

        @s.when(i == 3)
        def _():
            nonlocal even
            even = 100

    return even * 100 + odd


def collatz(s, n):
    x, steps = n + 1, 0

    @s.while_loop(lambda: x != 1)
    def _():
        nonlocal x, steps
        x = (x % 2) * (3 * x + 1) + (1 - x % 2) * (x // 2)
        steps += 1

    return steps


def attribute_of_a_class(s, n):
    class State:
        total = s.Value(1)

    for i in s.range(n):
        State.total += i
    return State.total


@pytest.mark.parametrize("n", [0, 1, 6])
@pytest.mark.parametrize(
    "function",
    [
        read_only_by_the_next_iteration,
        swapped,
        attribute_of_a_class,
        python_numbers,
        two_names_for_one_value,
        loop_variable_outlives,
        nested,
        one_loop_after_another,
        bound_changes_in_the_body,
        in_containers,
        list_rebuilt,
        replaced_list_keeps_its_contents,
        in_objects,
        through_a_closure,
        through_a_method,
        names_reused_for_other_things,
        branches,
        collatz,
    ],
)
def test_means_what_python_means(function, n):
    assert traced(function, n) == function(Plain, n)


def test_a_running_maximum_of_tiles_skips_padding():
    @smalt.kernel
    def row_max(x, out):
        for (i,) in smalt.tiles(out, (8,)):
            m = smalt.full((8,), -math.inf, smalt.f32)
            for j in smalt.range((x.shape[1] + 31) // 32):
                m = smalt.maximum(m, smalt.max(smalt.load(x.tile((i, j), (8, 32))), 1))
            out.tile((i,), (8,))[:] = m

    x = -1 - np.random.default_rng(0).random((21, 75), np.float32)
    out = np.empty(21, np.float32)
    row_max(x, out)
    np.testing.assert_array_equal(out, x.max(1))


def test_needs_no_source(python):
    program = """
import numpy as np, smalt
@smalt.kernel
def count(out, n):
    total = 0
    for i in smalt.range(n): total += i
    out[0] = total
out = np.zeros(1, np.int32); count(out, 5); print(out[0])
"""
    assert python(program) == "10\n"


def with_if(s, n):
    return 1 if n > 2 else 0


def with_while(s, n):
    while n > 2:
        n -= 1


def with_pythons_range(s, n):
    return sum(range(n))


def with_break(s, n):
    for _ in s.range(n):
        break
    return 0


def with_inner_break(s, n):
    for _ in s.range(n):
        for _ in s.range(n + 1):
            break
    return 0


def with_return(s, n):
    for i in s.range(n):
        return i


def with_enumerate(s, n):
    for _ in enumerate(s.range(n)):
        pass


def with_generator(s, n):
    def indices():
        for i in s.range(n):  # noqa: UP028
            yield i

    return len(list(indices()))


def with_none_first(s, n):
    previous, total = None, 0
    for i in s.range(n):
        total += 0 if previous is None else previous
        previous = i
    return total


def with_counter_in_a_list(s, n):
    counts = [0]
    for _ in s.range(n):
        counts[0] += 1
    return counts[0]


def with_counter_in_an_array(s, n):
    counts = np.zeros(1)
    for _ in s.range(n):
        counts[0] += 1
    return counts[0]


def with_iterator(s, n):
    total, numbers = 0, itertools.count()
    for _ in s.range(n):
        total += next(numbers)
    return total


def with_endless_generator(s, n):
    def count(number):
        while True:
            number += 1
            yield number

    numbers = count(s.Value(0))
    total = next(numbers)
    for _ in s.range(n):
        total += next(numbers)
    return total


def with_growing_list(s, n):
    history = [s.Value(0)]
    for i in s.range(n):
        history.append(history[-1] + i)
    return 0


def with_aliased_list(s, n):
    first = sums = [s.Value(1)]
    for _ in s.range(n):
        sums = [sums[0] + first[0]]
    return sums[0]


def with_moving_ref(s, n):
    buffer = s.shared((64,), s.i32)
    for _ in s.range(n):
        buffer = buffer[1:]
    return s.load(buffer[0])


@pytest.mark.parametrize(
    ("function", "phrase", "source"),
    [
        (with_if, "smalt.when", "if n > 2"),
        (with_while, "smalt.while_loop", "while n > 2"),
        (with_pythons_range, "smalt.range", "range(n)"),
        (with_break, "`break`", "s.range(n)"),
        (with_inner_break, "`break`", "s.range(n + 1)"),
        (with_return, "`return`", "s.range(n)"),
        (with_enumerate, "enumerate", "enumerate"),
        (with_generator, "generator", "s.range(n)"),
        (with_none_first, "`previous`", "s.range(n)"),
        (with_counter_in_a_list, "`counts[0]`", "s.range(n)"),
        (with_counter_in_an_array, "`counts`", "s.range(n)"),
        (with_iterator, "`numbers`", "s.range(n)"),
        (with_endless_generator, "`numbers`", "s.range(n)"),
        (with_growing_list, "`history`", "s.range(n)"),
        (with_aliased_list, "changes in a traced loop", "s.range(n)"),
        (with_moving_ref, "`buffer`", "s.range(n)"),
    ],
)
def test_what_cannot_be_traced_is_refused(raises, function, phrase, source):
    with raises("host-control-flow", phrase, source=source):
        traced(function, 3)


def test_a_name_first_bound_in_a_loop_ends_with_it(raises):
    def last_but_one(s, n):
        x = s.Value(0)
        for _ in s.range(n):
            before = x
            x += 1
        return before + 0

    with raises("escaped-value", source="before + 0"):
        traced(last_but_one, 3)


def test_a_carried_name_keeps_its_type(raises):
    def halves(s, n):
        total = 0
        for _ in s.range(n):
            total += 0.5
        return total

    with raises("dtype-mismatch", "`total`", source="s.range(n)"):
        traced(halves, 3)
