"""The limits of docs/emulator.md, and input that once harmed the host."""

import pytest
from small_kernel import MakeKernel


def doubling_calls(leaf: str, levels: int) -> str:
    """A function `top` that runs `leaf` 2**levels times."""
    names = [f"level{index}" for index in range(levels)] + ["top"]
    callers = [
        f".func {name}() {{ call {names[index]}; call {names[index]}; }}" for index, name in enumerate(names[1:])
    ]
    return "\n".join([f".func {names[0]}() {{ {leaf} }}", *callers])


@pytest.mark.parametrize(
    ("body", "module", "phrase"),
    [
        pytest.param("", " " * 2**25, "the limit is 33554432", id="text"),
        pytest.param("{" * 10**5, "", "deeper than 64", id="braces"),
        pytest.param("mov.b32 %r0, " + "{" * 10**5, "", "deeper than 64", id="vectors"),
        pytest.param("mov.b32 %r0, " + "-(" * 10**5, "", "deeper than 64", id="expression"),
        pytest.param("ld.global" + ".L1::a" * 10**6 + ".b32 %r0, [%g];", "", "the limit is 256", id="opcode"),
        pytest.param("call top;", ".func top() { call top; }", "recurse", id="recursion"),
        pytest.param("call top;", doubling_calls("exit;" * 64, 30), "1048576 instructions", id="instructions"),
        pytest.param("call top;", doubling_calls(f".reg .b32 {'r' * 10**5};", 30), "67108864 bytes", id="inlined text"),
        pytest.param("call top;", doubling_calls(".reg .b32 r; mov.b32 r, 0;", 30), "65536 registers", id="registers"),
        pytest.param(".local .b8 big[524289]; st.local.b8 [big], 0;", "", "524288 bytes", id="local memory"),
        pytest.param("st.global.b8 [big], 0;", ".global .b64 big[65536][65536];", "268435456 bytes", id="variables"),
    ],
)
def test_too_much_is_refused_before_anything_runs(draft: MakeKernel, body: str, module: str, phrase: str) -> None:
    draft(f"trap; {body}", module=module).is_refused("error[limit-exceeded]", phrase)


def test_a_grid_has_a_limit(draft: MakeKernel) -> None:
    draft("trap;", blocks=2**24 + 1).is_refused("error[limit-exceeded]", "16777216 clusters")


def test_a_local_variable_is_no_shared_address(draft: MakeKernel) -> None:
    copy = draft(".local .align 16 .b8 own[16]; cp.async.ca.shared.global [own], [%u], 16; cp.async.wait_all;")
    copy.is_refused("own is not in shared memory")


def test_vprintf_checks_the_address_of_its_arguments(draft: MakeKernel) -> None:
    body = """
      .param .b64 text; .param .b64 values; .param .b32 count;
      cvta.global.u64 %d0, format; st.param.b64 [text], %d0; st.param.b64 [values], 0x7fffffffffffffff;
      call (count), vprintf, (text, values);"""
    draft(body, module=".global .b8 format[3] = {37, 100, 0};").faults("out_of_bounds")
