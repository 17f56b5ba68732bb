#include "emulator/instructions/matrix_tile.h"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/instructions/box.h"
#include "emulator/machine/block.h"

namespace smalt::emulator {
namespace {

/// The manual's "Matrix Descriptor Format", in bytes.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        base_offset(bits >> 49 & 7),
        span(std::array{0, 128, 64, 32}[bits >> 62]) {}

  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3fff) * kPieceBytes; }

  /// The manual's "Canonical Layouts". Both have cores of eight rows, each `span` bytes long, or 16 without a
  /// swizzle.
  uint32_t k_major(uint32_t line, uint32_t half) const {
    const uint32_t core = line / 8 * stride;
    return span == 0 ? core + line % 8 * kPieceBytes + half * leading
                     : core + line % 8 * span + half * kPieceBytes;
  }

  uint32_t transposed(uint32_t group, uint32_t k) const {
    if (span == 0) return group * stride + k % 8 * kPieceBytes + k / 8 * leading;
    const uint32_t groups = span / kPieceBytes;
    return group % groups * kPieceBytes + group / groups * leading + k % 8 * span + k / 8 * stride;
  }

  uint32_t start;
  uint32_t leading;
  uint32_t stride;
  uint32_t base_offset;
  uint32_t span;
};

MatrixTile lay_out(Warp& warp, uint64_t bits, int lines, bool is_transposed) {
  const Descriptor descriptor(bits);
  if (descriptor.span == 0 && descriptor.base_offset != 0) {
    warp.fail(FaultKind::illegal, kAllLanes,
              fmt::format("uses the descriptor {:#018x}, which has a base offset but no swizzle", bits));
  }
  MatrixTile tile{.is_transposed = is_transposed};
  for (int index = 0; index < 2 * lines; ++index) {
    const uint32_t offset = is_transposed ? descriptor.transposed(index / 16, index % 16)
                                          : descriptor.k_major(index / 2, index % 2);
    tile.pieces.push_back(swizzled(descriptor.start + offset, descriptor.span, descriptor.base_offset));
  }
  const auto [lowest, highest] = std::minmax_element(tile.pieces.begin(), tile.pieces.end());
  const uint64_t generic = kSharedWindow + (warp.block.id.rank << kRankShift) + *lowest;
  tile.region = locate(warp, 0, generic, Space::shared, {*highest - *lowest + kPieceBytes}).region;

  const uint32_t first_page = *lowest / ShadowPage::kBytes;
  tile.footprint.resize(*highest / ShadowPage::kBytes - first_page + 1);
  for (uint32_t piece : tile.pieces) {
    PageChunks& page = tile.footprint[piece / ShadowPage::kBytes - first_page];
    page.page = piece / ShadowPage::kBytes;
    page.chunks |= uint64_t{1} << piece % ShadowPage::kBytes / ShadowPage::kChunkBytes;
  }
  std::erase_if(tile.footprint, [](const PageChunks& page) { return page.chunks == 0; });
  return tile;
}

}  // namespace

std::shared_ptr<const MatrixTile> MatrixTile::of(Warp& warp, uint64_t descriptor, int lines,
                                                 bool is_transposed) {
  constexpr size_t kMaxKept = 1024;
  auto& kept = warp.block.matrix_tiles;
  if (kept.size() > kMaxKept) kept.clear();
  std::shared_ptr<const MatrixTile>& tile = kept[{descriptor, is_transposed ? -lines : lines}];
  if (tile == nullptr)
    tile = std::make_shared<const MatrixTile>(lay_out(warp, descriptor, lines, is_transposed));
  return tile;
}

}  // namespace smalt::emulator
