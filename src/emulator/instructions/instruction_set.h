#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "emulator/decode/decoder.h"

namespace smalt::emulator {

/// The forms of PTX that the emulator runs. A form is a name with the modifiers that tell it apart, such as
/// "cp.async.bulk"; a statement takes the form of which it has the most words, in any order.
class InstructionSet {
 public:
  using Decode = std::function<void(Decoder&)>;

  void add(std::string_view form, Decode decode) { add(form, std::move(decode), false); }
  /// A form for statements whose last type is a float. It is chosen before the others of its name.
  void add_float(std::string_view form, Decode decode) { add(form, std::move(decode), true); }
  void decode(Decoder& decoder) const;

 private:
  struct Form {
    std::vector<std::string_view> words;
    bool needs_float;
    Decode decode;
  };

  void add(std::string_view form, Decode decode, bool needs_float);

  std::unordered_map<std::string_view, std::vector<Form>> forms_;
};

// One for each file of this folder.
void add_integer_arithmetic(InstructionSet& set);
void add_float_arithmetic(InstructionSet& set);
void add_comparisons(InstructionSet& set);
void add_conversions(InstructionSet& set);
void add_moves(InstructionSet& set);
void add_control_flow(InstructionSet& set);
void add_warp_collectives(InstructionSet& set);
void add_loads_and_stores(InstructionSet& set);
void add_atomics(InstructionSet& set);
void add_barriers_and_fences(InstructionSet& set);
void add_mbarriers(InstructionSet& set);
void add_cp_async(InstructionSet& set);
void add_bulk_copies(InstructionSet& set);
void add_tensor_maps(InstructionSet& set);
void add_warp_matrices(InstructionSet& set);
void add_wmma(InstructionSet& set);
void add_wgmma(InstructionSet& set);
void add_tcgen05(InstructionSet& set);
void add_tcgen05_mma(InstructionSet& set);
void add_launch_control(InstructionSet& set);

/// Emits the instructions of the decoder's statement, or throws an `Error` that names it.
void decode_instruction(Decoder& decoder);

}  // namespace smalt::emulator
