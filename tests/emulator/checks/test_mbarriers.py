"""The life of an mbarrier, and the phases that a wait may name."""

import pytest
from small_kernel import MakeKernel, wait

INIT = "mbarrier.init.shared.b64 [%bar], 1;"
ARRIVE = "mbarrier.arrive.shared.b64 _, [%bar];"
INVALIDATE = "mbarrier.inval.shared.b64 [%bar];"
USE = f"{INIT} {ARRIVE} {wait()}"


def test_an_mbarrier_is_invalidated_before_its_next_use(kernel: MakeKernel) -> None:
    twice = kernel(f"{USE} {INVALIDATE} {USE}", threads=1)
    twice.without(INVALIDATE).bends("illegal", "still valid")
    twice.changed(INVALIDATE, INVALIDATE + wait()).faults("uninitialized")


@pytest.mark.parametrize("rest", ["", USE], ids=["exit", "init"])
def test_its_bytes_are_not_free_until_then(kernel: MakeKernel, rest: str) -> None:
    reused = kernel(f"{USE} {INVALIDATE} st.shared.b32 [%bar+4], 0; {rest}", threads=1)
    reused.without(INVALIDATE).bends("illegal", "a valid mbarrier to another use", "st.shared.b32", "mbarrier.inval")


def test_a_wait_names_this_phase_or_the_last(kernel: MakeKernel) -> None:
    step = "mbarrier.arrive.shared.b64 %d{0}, [%bar]; mbarrier.test_wait.shared.b64 %p0, [%bar], %d{0};"
    states = kernel(INIT + step.format(0) + step.format(1), threads=1)
    states.changed("[%bar], %d1", "[%bar], %d0").faults("illegal", "a state from phase 0 during phase 2")
    kernel(USE, threads=1).changed(wait(), wait(parity=2)).bends("illegal", "the parity 2")


def test_a_phase_must_outlast_the_waits_for_the_one_before(kernel: MakeKernel) -> None:
    # Only the second barrier keeps the second warp in step with the first.
    body = f"""
      @%first {INIT} @%first {ARRIVE}
      bar.sync 0;
      {wait()}
      bar.sync 1;
      @%first {ARRIVE}"""
    kernel(body).without("bar.sync 1;").bends("race", "threads 32 to 63 of block (0, 0, 0) may miss a phase")
