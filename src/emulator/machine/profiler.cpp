#include "emulator/machine/profiler.h"

#include <algorithm>
#include <map>

namespace smalt::emulator {
namespace {

constexpr uint32_t kSectorBytes = 32;
constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

/// The distinct pieces of `granule` bytes in which the accesses of `lanes` start.
std::vector<uint64_t> distinct_pieces(const LanePlaces& places, LaneMask lanes, uint32_t granule) {
  std::vector<uint64_t> pieces;
  for (int lane : each_bit(lanes))
    pieces.push_back((places.region->address + places.offsets[lane]) / granule);
  std::sort(pieces.begin(), pieces.end());
  pieces.erase(std::unique(pieces.begin(), pieces.end()), pieces.end());
  return pieces;
}

/// The banks serve 128 bytes a pass, so wider accesses go by half or quarter warps. Within those, lanes that
/// want different words of one bank take turns.
uint64_t bank_conflicts(const LanePlaces& places, uint32_t size) {
  const uint32_t width = std::max(size, kBankBytes);
  const uint32_t lanes_a_pass = kBanks * kBankBytes / width;
  uint64_t conflicts = 0;
  for (uint32_t first = 0; first < kWarpSize; first += lanes_a_pass) {
    uint32_t turns = 1;
    std::array<uint32_t, kBanks> wanted{};
    for (uint64_t piece : distinct_pieces(places, places.lanes & lane_range(first, lanes_a_pass), width)) {
      turns = std::max(turns, ++wanted[piece % lanes_a_pass]);
    }
    conflicts += turns - 1;
  }
  return conflicts;
}

void add_counts(LineProfile& total, const LineProfile& part) {
  total.instructions += part.instructions;
  total.bank_conflicts += part.bank_conflicts;
  total.global_bytes_used += part.global_bytes_used;
  total.global_sectors_moved += part.global_sectors_moved;
  total.tensor_core_operations += part.tensor_core_operations;
}

}  // namespace

void Profiler::count_lanes(uint32_t pc, const LanePlaces& places, uint32_t size) {
  if (places.region->owner != nullptr) {
    counts_[pc].bank_conflicts += bank_conflicts(places, size);
  } else if (!places.region->is_local() && !places.region->is_constant) {
    counts_[pc].global_bytes_used += distinct_pieces(places, places.lanes, size).size() * size;
    counts_[pc].global_sectors_moved += distinct_pieces(places, places.lanes, kSectorBytes).size();
  }
}

void Profiler::count_range(uint32_t pc, uint64_t address, uint64_t size) {
  if (size == 0) return;
  counts_[pc].global_bytes_used += size;
  counts_[pc].global_sectors_moved += (address + size - 1) / kSectorBytes - address / kSectorBytes + 1;
}

void Profiler::add(const Profiler& other) {
  for (size_t pc = 0; pc < counts_.size(); ++pc) add_counts(counts_[pc], other.counts_[pc]);
}

std::vector<LineProfile> Profiler::lines() const {
  std::map<std::pair<int, int>, LineProfile> by_line;
  for (uint32_t pc = 0; pc < counts_.size(); ++pc) {
    if (counts_[pc].instructions == 0) continue;
    const Instruction& instruction = code_.instructions[pc];
    LineProfile& line = instruction.source_line > 0
                            ? by_line[{instruction.source_file, instruction.source_line}]
                            : by_line[{INT32_MAX, instruction.line}];
    line.place = code_.place(pc);
    add_counts(line, counts_[pc]);
  }
  std::vector<LineProfile> lines;
  lines.reserve(by_line.size());
  for (auto& [key, line] : by_line) lines.push_back(std::move(line));
  return lines;
}

}  // namespace smalt::emulator
