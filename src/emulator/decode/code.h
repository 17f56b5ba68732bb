#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "emulator/lanes.h"
#include "emulator/numeric/lane_kernels.h"
#include "support/launch_shape.h"

namespace smalt::emulator {

class Warp;

/// Slots that every kernel has. Constants and special registers get slots too, so an operand is always a
/// slot.
inline constexpr uint32_t kSinkSlot = 0;  ///< And the next: where `_` goes.
inline constexpr uint32_t kTrueSlot = 2;
inline constexpr uint32_t kFirstFreeSlot = 3;

struct Register {
  uint32_t slot = kTrueSlot;
  uint8_t bits = 1;  ///< 1 for a predicate.
};

/// `.const` and a kernel's `.param` are read-only `global` memory, and a call's `.param` is `local`.
enum class Space : uint8_t { generic, global, shared, shared_cluster, local };

struct Address {
  Register base;
  int64_t offset = 0;
  Space space = Space::generic;
};

/// A weak access has no scope.
enum class Scope : uint8_t { none, block, cluster, device };

/// A lane of the results is undefined when...
enum class Taint : uint8_t {
  any,       ///< any source is
  select,    ///< the chosen source is
  own_rule,  ///< the instruction's effect says so
};

/// The values of one lane's sources, in order.
using LaneSources = std::array<uint64_t, 4>;
/// The definition of an instruction that computes one result in each lane.
using LaneFunction = std::function<uint64_t(const LaneSources&)>;

/// Which lanes must have reached an instruction before it runs.
enum class Gather : uint8_t { nobody, members, warp };

enum class Control : uint8_t { next, branch, exit };

struct Instruction {
  /// When set, this does all that the instruction does.
  LaneKernel kernel = nullptr;
  KernelSlots kernel_slots{};
  uint32_t guard = kTrueSlot;
  LaneMask guard_flip = 0;
  /// Whether a `wgmma` uses one of its registers too.
  bool shares_wgmma_registers = false;
  Control control = Control::next;
  Gather gather = Gather::nobody;
  Taint taint = Taint::any;
  uint32_t target = 0;  ///< Of a branch.

  std::function<void(Warp&, LaneMask)> effect;
  /// Set when it computes one result from its sources.
  LaneFunction definition;
  std::vector<Register> results;
  std::vector<Register> sources;
  /// Operands that must be defined, such as addresses.
  std::vector<Register> demands;
  Register members;  ///< For `Gather::members`.

  Scope scope = Scope::none;
  bool is_asynchronous = false;
  /// Whether it only computes its results from its sources.
  bool is_pure = false;
  bool is_move = false;
  /// Whether each part of the result depends on only parts of the sources.
  bool is_partwise = false;
  bool reads_memory = false;
  /// Whether it is the ordinary load that gives a compare-and-swap loop its first guess.
  bool is_guess = false;
  /// Whether its operands decide when threads may go on, as those of a barrier do.
  bool synchronizes = false;
  /// Whether lanes at another instruction of this spelling count as having reached it.
  bool meets_anywhere = false;
  /// Whether it is `tcgen05.commit`.
  bool is_commit = false;
  /// Whether it is a later step of a statement that takes several.
  bool is_continuation = false;

  int line = 0;
  int source_file = 0;
  int source_line = 0;
  std::string opcode;
};

enum class Special : uint8_t {
  thread,
  block_size,
  block,
  grid_size,
  cluster,
  cluster_count,
  block_in_cluster,
  cluster_size,
  rank,
  rank_count,
  lane,
  warp,
  warp_limit,
  multiprocessor,
  multiprocessor_count,
  lanes_equal,
  lanes_below,
  lanes_to,
  lanes_from,
  lanes_above,
  dynamic_shared_bytes,
  total_shared_bytes,
};

/// A register that has its value before the kernel starts.
struct Preset {
  enum class Kind : uint8_t {
    constant,         ///< `value`
    parameter,        ///< The `index` bytes at offset `value` of the parameters
    parameter_block,  ///< The address of the parameters, plus `value`
    global_variable,  ///< The address of variable `index`, plus `value`
    shared_variable,  ///< Likewise. It differs from block to block, as the next does.
    special,          ///< Axis `value` of the `Special` `index`
  };
  Register target;
  Kind kind;
  uint32_t index;
  uint64_t value;
};

struct Variable {
  std::string name;
  uint64_t size = 0;
  uint64_t alignment = 1;
  bool is_writable = true;
  bool is_dynamic = false;  ///< Shared memory that the launch sizes.
  std::vector<std::byte> initial;
};

/// A kernel with its calls inlined and every name resolved.
struct Code {
  std::string source_name;
  std::vector<std::pair<int, std::string>> files;
  /// The number in the module's `.target`.
  int architecture = 0;
  /// Whether the text says that Smalt wrote it.
  bool is_smalts = false;

  std::vector<Instruction> instructions;
  uint32_t slot_count = kFirstFreeSlot;
  std::vector<Preset> presets;
  /// For each slot, its name in the text.
  std::vector<std::string> slot_names;

  std::vector<ParameterSlot> parameters;
  uint32_t parameter_bytes = 0;
  /// The 8-byte words of the parameters through which the kernel writes, when that is known.
  std::optional<std::set<uint32_t>> written_parameters;
  std::vector<Variable> global_variables;
  std::vector<Variable> shared_variables;
  uint32_t local_bytes = 0;

  /// From the kernel's directives; zeros where there is none.
  Dim3 required_block{};
  Dim3 required_cluster{};
  uint64_t max_threads = 0;
  uint32_t min_blocks = 1;
  /// What each thread starts with, when the directives say.
  int registers_per_thread = 0;

  bool has_cp_async = false;
  bool has_wgmma = false;
  bool has_tcgen05 = false;
  /// The `.cta_group` of its `tcgen05` instructions, or 0.
  int tensor_core_blocks = 0;
  bool has_setmaxnreg = false;
  bool has_try_cancel = false;
  /// Whether any instruction can release through memory.
  bool has_releases = false;

  /// The author's "file:line" when the PTX has one, else the PTX's own.
  std::string place(uint32_t pc) const;
  /// "st.shared.f32 at kernel.cu:12 (kernel.ptx:40)"
  std::string describe(uint32_t pc) const;
};

}  // namespace smalt::emulator
