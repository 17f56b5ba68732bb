#include <smalt/hardware.h>

#include <algorithm>

#include "lang/operands.h"
#include "support/diagnostics.h"

namespace smalt {
namespace {

using ir::Op;
using lang::Trace;

/// Each has a named barrier of its own.
constexpr int kMostRoles = 7;

/// Returns the registers that each thread starts with, or 0 when no role asks for another number.
int check_registers(Trace& trace, const std::vector<Role>& roles, int warps) {
  if (std::ranges::count(roles, 0, &Role::registers) == std::ssize(roles)) return 0;
  lang::require_feature(trace, &TargetLimits::has_tma, "a role's register budget", "leave `registers` at 0");
  const int at_launch = std::min(trace.function().limits().registers / (warps * kWarpSize), 255) / 8 * 8;
  int asked = 0;
  std::string shares;
  for (const Role& role : roles) {
    const int registers = role.registers == 0 ? at_launch : role.registers;
    if (role.warps % kWarpsPerWarpgroup != 0 || registers % 8 != 0 || registers < 24 || registers > 256) {
      trace.fail(ErrorCode::invalid_argument,
                 fmt::format("a role has {} warps with {} registers, but registers move between whole "
                             "warpgroups, in multiples of 8 from 24 to 256",
                             role.warps, registers),
                 "give every role a multiple of 4 warps, and such a count");
    }
    asked += registers * role.warps;
    shares += fmt::format("{}{} warps with {}", shares.empty() ? "" : ", ", role.warps, registers);
  }
  if (asked > at_launch * warps) {
    const Role& largest = *std::ranges::max_element(roles, {}, &Role::registers);
    trace.fail(ErrorCode::registers_exceeded,
               fmt::format("the roles ({}) take {} registers, but the block has {}", shares,
                           asked * kWarpSize, at_launch * warps * kWarpSize),
               fmt::format("give the role with {} at most {}", largest.registers,
                           (largest.registers * largest.warps - (asked - at_launch * warps)) / largest.warps /
                               8 * 8));
  }
  return at_launch;
}

Value special(Op op, SourceLocation where) {
  Trace& trace = Trace::at(where);
  return trace.wrap(trace.builder().index(op));
}

void in_one_thread(bool in_each_warp, const std::function<void()>& body, SourceLocation where) {
  Trace& trace = Trace::at(where);
  trace.check_all_threads("one_thread()");
  trace.in_scope({Op::one_thread, {}, ir::kNoValue, in_each_warp ? 1 : 0}, body);
}

}  // namespace

void specialize(const std::vector<Role>& roles, SourceLocation where) {
  Trace& trace = Trace::at(where);
  ir::Function& function = trace.function();
  if (!trace.is_outermost() || contains(trace.innermost().body, Op::role)) {
    trace.fail(ErrorCode::misplaced_operation, "specialize() is called once, outside every loop and branch",
               "put the loops inside each role");
  }
  lang::in_range(trace, std::ssize(roles), 1, kMostRoles, "the number of roles");
  int warps = 0;
  for (const Role& role : roles)
    warps += static_cast<int>(lang::in_range(trace, role.warps, 1, kWarpSize, "a role's number of warps"));
  lang::in_range(trace, warps, 1, function.limits().threads / kWarpSize, "the block's number of warps");
  function.registers_at_launch = check_registers(trace, roles, warps);

  int first = 0;
  for (const Role& role : roles) {
    Trace::at(where).in_scope({Op::role, {}, ir::kNoValue, ir::Warps{first, role.warps, role.registers}},
                              role.body);
    first += role.warps;
  }
}

void one_thread(const std::function<void()>& body, SourceLocation where) {
  in_one_thread(false, body, where);
}
void one_lane_per_warp(const std::function<void()>& body, SourceLocation where) {
  in_one_thread(true, body, where);
}

Value warp_index(SourceLocation where) {
  Trace::at(where).warps_may_differ = true;
  return special(Op::warp_index, where);
}

Value block_index(SourceLocation where) { return special(Op::block_index, where); }
Value block_count(SourceLocation where) { return special(Op::block_count, where); }

Value cluster_rank(SourceLocation where) {
  return Trace::at(where).function().launch.cluster_blocks > 1 ? special(Op::cluster_rank, where)
                                                               : Value(0, where);
}

void wait_for_prior_kernel(SourceLocation where) {
  Trace& trace = Trace::at(where);
  if (!trace.function().limits().has_tma())
    return;  // There, a kernel starts only when the prior one has ended.
  trace.function().launch.overlaps_prior_kernel = true;
  ir::Builder builder = trace.builder();
  for (ir::Role role : {ir::Role::compute, ir::Role::loader, ir::Role::issuer}) {
    builder.set_role(role);
    builder.effect(Op::wait_for_prior_kernel);
  }
}

void launch_next_kernel(SourceLocation where) {
  Trace& trace = Trace::at(where);
  if (trace.function().limits().has_tma()) trace.builder().effect(Op::launch_next_kernel);
}

}  // namespace smalt
