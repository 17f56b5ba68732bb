import pytest
from small_kernel import MakeKernel, registers, wait

STORE = "st.global.b32 [%own], %r0;"
SOURCES = {
    "register": ("", "%r0, which this thread never set"),
    "shared": ("ld.shared.b32 %r0, [%mine];", "byte 0 of shared 'tile'"),
    "global": ("ld.global.b32 %r0, [%u+8];", "byte 8 of buffer 'blank'"),
    "local": (".local .b32 spill; ld.local.b32 %r0, [spill];", "local memory"),
    "guard": ("@%first mov.b32 %r0, 1;", "thread 1 of"),
    "cp.async": (
        "cp.async.ca.shared.global [%mine], [%u], 4; cp.async.wait_all; ld.shared.b32 %r0, [%mine];",
        "shared 'tile'",
    ),
    "shuffle": (
        "setp.ge.u32 %p1, %lane, 16; @%p1 ret; shfl.sync.down.b32 %r0, %t, 8, 31, 0xffff;",
        "a lane that took no part",
    ),
}


@pytest.mark.parametrize(("source", "origin"), SOURCES.values(), ids=SOURCES)
def test_a_report_says_where_the_value_came_from(kernel: MakeKernel, source: str, origin: str) -> None:
    idle = kernel(f"{source} mad.lo.u32 %r1, %r0, 3, %t; shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1; // use")
    idle.changed("// use", STORE).faults("uninitialized", origin)


@pytest.mark.parametrize(
    "use",
    [
        "cvt.rn.f32.u32 %r1, %r0; sqrt.rn.f32 %r1, %r1; st.shared.b32 [%mine], %r1;",
        "and.b32 %r1, %r0, 12; add.u32 %r1, %r1, %s; ld.shared.b32 %r2, [%r1];",
        "setp.eq.u32 %p0, %r0, 5; @%p0 ret;",
        "setp.eq.u32 %p0, %r0, 5; selp.b32 %r1, 1, 2, %p0; st.global.b32 [%own], %r1;",
        "xor.b32 %r1, %r0, %r2; st.global.b32 [%own], %r1;",
        "red.global.add.u32 [%g], %r0;",
        "redux.sync.add.u32 %r1, %r0, -1; st.global.b32 [%own], %r1;",
    ],
)
def test_it_is_a_fault_in_memory_an_address_or_a_branch(kernel: MakeKernel, use: str) -> None:
    kernel(f"mov.b32 %r0, 0; mov.b32 %r2, 0; {use}").without("mov.b32 %r0, 0; mov.b32 %r2, 0;").faults("uninitialized")


@pytest.mark.parametrize(
    "mask",
    [
        "selp.b32 %r0, %t, %r9, 1;",
        "and.b32 %r0, %r9, 0;",
        "setp.eq.u32 %p0, %r9, 0; and.pred %p0, %p0, 0; selp.b32 %r0, 1, 2, %p0;",
        "prmt.b32 %r0, %t, %r9, 0x0123;",
        "shl.b32 %r1, %r9, 16; add.u32 %r1, %r1, %t; and.b32 %r0, %r1, 0xffff;",
    ],
)
def test_masking_it_away_is_no_fault(kernel: MakeKernel, mask: str) -> None:
    kernel(mask + STORE)


def test_each_half_of_a_register_is_followed(kernel: MakeKernel) -> None:
    half = kernel("""
      st.shared.b16 [%mine], 0x3c00;
      ld.shared.b32 %r0, [%mine];
      shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;
      add.f16x2 %r0, %r0, %r0;
      mov.b32 {%h0, %h1}, %r0;
      st.global.b16 [%own], %h0;""")
    half.changed("[%own], %h0", "[%own], %h1").faults("uninitialized", "byte 2 of shared 'tile'")
    half.changed("b16 [%own], %h0", "b32 [%own], %r0").faults("uninitialized")


def test_an_atomic_needs_a_starting_value(kernel: MakeKernel) -> None:
    start = "@%first st.shared.b32 [%s], 0;"
    kernel(f"{start} bar.sync 0; red.shared.add.u32 [%s], 1;").without(start).faults("uninitialized", "updates")


def test_a_bulk_store_needs_every_byte(kernel: MakeKernel) -> None:
    body = """
      st.shared.b32 [%mine], 1; fence.proxy.async; bar.sync 0;
      @%first cp.async.bulk.global.shared::cta.bulk_group [%g], [%s], 256;
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    kernel(body).using(threads=63).faults("uninitialized", "byte 252 of shared 'tile'")


def test_an_mbarrier_must_be_initialised(draft: MakeKernel) -> None:
    draft(wait()).faults("uninitialized", "finds no mbarrier")


@pytest.mark.parametrize("transpose", ["", ".trans"])
def test_it_passes_through_ldmatrix_and_mma(kernel: MakeKernel, transpose: str) -> None:
    # The hole is the last element of the second matrix: row 15 of A, which a transpose leaves in its place.
    body = f"""
      st.shared.b32 [%mine], 0; st.shared.b16 [%mine+128], 0;
      setp.ne.u32 %p0, %t, 32; @%p0 st.shared.b16 [%mine+130], 0;
      bar.sync 0;
      mad.lo.u32 %r4, %t, 16, %s; mov.b32 %r5, 0;
      ldmatrix.sync.aligned.m8n8.x2{transpose}.shared.b16 {registers(0, 2)}, [%r4];
      mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
        {registers(10, 4)}, {registers(0, 2)}, {{%r5}}, {{%r5, %r5, %r5, %r5}};
      st.global.b32 [%own], %r12;"""
    holed = kernel(body, threads=32).changed("%t, 32", "%t, 31")
    holed.faults("uninitialized", "thread 28 of", "byte 254 of shared 'tile'")
    holed.changed("[%own], %r12", "[%own], %r10").verified()
