#include "emulator/instructions/instruction_set.h"

#include <algorithm>

namespace smalt::emulator {

void InstructionSet::add(std::string_view form, Decode decode, bool needs_float) {
  std::vector<std::string_view> words = split(form, '.');
  std::vector<Form>& namesakes = forms_[words.front()];
  namesakes.push_back({std::move(words), needs_float, std::move(decode)});
}

void InstructionSet::decode(Decoder& decoder) const {
  const std::vector<std::string_view>& words = decoder.modifiers();
  const auto namesakes = forms_.find(words.front());
  if (namesakes == forms_.end()) decoder.unsupported();
  const auto last_type = std::find_if(words.rbegin(), words.rend(), find_type);
  const bool is_float = last_type != words.rend() && type_named(*last_type).is_float();
  const auto is_present = [&](std::string_view word) {
    return std::count(words.begin(), words.end(), word) > 0;
  };

  const Form* best = nullptr;
  for (const Form& form : namesakes->second) {
    if ((form.needs_float && !is_float) || !std::all_of(form.words.begin(), form.words.end(), is_present))
      continue;
    if (best == nullptr ||
        std::pair(form.needs_float, form.words.size()) > std::pair(best->needs_float, best->words.size())) {
      best = &form;
    }
  }
  if (best == nullptr) decoder.unsupported();
  for (std::string_view word : best->words) decoder.take(word);
  best->decode(decoder);
  decoder.finish();
}

void decode_instruction(Decoder& decoder) {
  static const InstructionSet set = [] {
    InstructionSet all;
    for (auto* add : {add_integer_arithmetic,
                      add_float_arithmetic,
                      add_comparisons,
                      add_conversions,
                      add_moves,
                      add_control_flow,
                      add_warp_collectives,
                      add_loads_and_stores,
                      add_atomics,
                      add_barriers_and_fences,
                      add_mbarriers,
                      add_cp_async,
                      add_bulk_copies,
                      add_tensor_maps,
                      add_warp_matrices,
                      add_wmma,
                      add_wgmma,
                      add_tcgen05,
                      add_tcgen05_mma,
                      add_launch_control}) {
      add(all);
    }
    return all;
  }();
  set.decode(decoder);
}

}  // namespace smalt::emulator
