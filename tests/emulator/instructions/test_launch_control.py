import pytest
from small_kernel import CLUSTER_SYNC, Kernel, MakeKernel, wait

QUERY = "clusterlaunchcontrol.query_cancel"
CANCEL = (
    "@%p0 clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.multicast::cluster::all.b128"
    " [%s], [%bar];"
)
FENCE = "fence.proxy.async.shared::cta;"
BLOCKS = 40

# Each block adds 1 for each position that it works on, and notes there which block it really is.
BODY = f"""
  .reg .b128 response;
  mov.u32 %r0, %b; mov.u32 %r1, 0; mov.u32 %r2, %cluster_ctarank; setp.eq.u32 %p0, %r2, 0;
  mbarrier.init.shared.b64 [%bar], 1;
work:
  mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 16;
  {CLUSTER_SYNC} // ready
  {CANCEL}
  mad.wide.u32 %d0, %r0, 8, %g; red.global.add.u32 [%d0], 1; st.global.b32 [%d0+4], %b;
  {wait(parity="%r1")}
  xor.b32 %r1, %r1, 1;
  ld.shared.b128 response, [%s];
  {FENCE}
  mov.b128 {{%d1, %d2}}, response; mov.b128 response, {{%d1, %d2}};
  {QUERY}.is_canceled.pred.b128 %p1, response;
  @%p1 {QUERY}.get_first_ctaid::x.b32.b128 %r0, response;
  add.u32 %r0, %r0, %r2;
  @%p1 bra work;
  {CLUSTER_SYNC}"""


@pytest.fixture(params=["sm_100a", "sm_120a"])
def stealing(kernel: MakeKernel, request: pytest.FixtureRequest) -> Kernel:
    return kernel(BODY, threads=1, blocks=BLOCKS, cluster=2, target=request.param, options=["--threads=1"])


def test_a_cluster_takes_over_those_that_have_not_started(stealing: Kernel) -> None:
    counts, workers = stealing.result()[: 2 * BLOCKS].reshape(-1, 2).T
    assert list(counts) == [1] * BLOCKS and list(workers) == [0, 1] * (BLOCKS // 2)
    stealing.using(options=["--threads=4"]).run()
    assert list(stealing.result()[: 2 * BLOCKS : 2]) == [1] * BLOCKS


def test_the_response_is_in_flight_until_the_phase_completes(stealing: Kernel) -> None:
    stealing.without(wait(parity="%r1")).faults("race", "wait for the phase")
    stealing.changed(f"{CLUSTER_SYNC} // ready", "").changed("work:", f"{CLUSTER_SYNC} work:").faults("race")


def test_a_proxy_fence_lies_between_a_response_and_the_next_request(stealing: Kernel) -> None:
    unfenced = stealing.without(FENCE)
    unfenced.bends("unordered", "no proxy fence after an ordinary read", stealing.line_of("ld.shared.b128"))
    stealing.changed(FENCE, f"@%p0 {FENCE}").bends("unordered", "read by thread 0 of block (1, 0, 0)")
    stealing.changed(FENCE, "fence.proxy.async.global;").bends("unordered", "no proxy fence")
    unfenced.changed(CANCEL, FENCE + CANCEL).verified()
    # As in the manual's example.
    release = "fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;"
    acquire = "fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster;"
    relaxed = f"{release} barrier.cluster.arrive.relaxed; barrier.cluster.wait; {acquire}"
    unfenced.changed(f"{CLUSTER_SYNC} // ready", relaxed).changed("work:", f"{CLUSTER_SYNC} work:").verified()


def test_a_failed_request_ends_the_stealing(stealing: Kernel) -> None:
    stealing.changed("@%p1 bra work;", f"@%p1 bra work; {CANCEL}").faults("illegal", "has seen that fail")
    stealing.changed(f"@%p1 {QUERY}", QUERY).bends("illegal", "was not cancelled")
