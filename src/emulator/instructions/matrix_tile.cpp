#include "emulator/instructions/matrix_tile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "emulator/checks/accessor.h"
#include "emulator/instructions/box.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

/// The manual's "Matrix Descriptor Format", in bytes.
struct Descriptor {
  /// Transposed 32-bit elements are swizzled in atoms of 32 bytes, always over 128.
  Descriptor(uint64_t bits, bool has_wide_atoms)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        base_offset(bits >> 49 & 7),
        swizzle{has_wide_atoms ? 128U : std::array{0U, 128U, 64U, 32U}[bits >> 62],
                has_wide_atoms ? 2 * kPieceBytes : kPieceBytes} {}

  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3fff) * kPieceBytes; }

  /// The manual's "Canonical Layouts". Both have cores of eight rows, each `span` bytes long, or 16 without a
  /// swizzle.
  uint32_t k_major(uint32_t line, uint32_t piece) const {
    const uint32_t span = swizzle.span;
    const uint32_t core = line / 8 * stride;
    return span == 0 ? core + line % 8 * kPieceBytes + piece * leading
                     : core + line % 8 * span + piece * kPieceBytes;
  }

  uint32_t transposed(uint32_t group, uint32_t k) const {
    const uint32_t span = swizzle.span;
    if (span == 0) return group * stride + k % 8 * kPieceBytes + k / 8 * leading;
    const uint32_t groups = span / kPieceBytes;
    const uint32_t rows = swizzle.atom == kPieceBytes ? 8 : 4;
    return group % groups * kPieceBytes + group / groups * leading + k % rows * span + k / rows * stride;
  }

  uint32_t start;
  uint32_t leading;
  uint32_t stride;
  uint32_t base_offset;
  Swizzle swizzle;
};

/// How many of a tile's pieces lie along K.
int depth_of(const MatrixTile::Shape& shape) {
  return shape.line_bytes / (shape.transposed_bytes != 0 ? shape.transposed_bytes : kPieceBytes);
}

template <typename Element>
std::array<Element, kPieceBytes / sizeof(Element)> read_piece(const std::byte* piece, int padded_bits) {
  std::array<uint8_t, kPieceBytes> bytes;
  std::memcpy(bytes.data(), piece, kPieceBytes);
  if (padded_bits != 0) {
    auto packed = std::bit_cast<__uint128_t>(bytes);
    for (uint8_t& byte : bytes) {
      byte = static_cast<uint8_t>(packed) << (6 - padded_bits) & 0x3f;
      packed >>= padded_bits;
    }
  }
  return std::bit_cast<std::array<Element, kPieceBytes / sizeof(Element)>>(bytes);
}

template <typename Element>
void read_transposed(const MatrixTile& tile, const std::byte* shared, int padded_bits, uint32_t* words,
                     uint32_t stride) {
  constexpr size_t kLines = kPieceBytes / sizeof(Element);
  constexpr size_t kPerWord = 4 / sizeof(Element);
  const uint32_t* piece = tile.pieces.data();
  for (size_t first = 0; first < tile.shape.lines; first += kLines) {
    for (int word = 0; word < tile.shape.line_bytes / 4; ++word) {
      std::array<uint32_t, kLines> joined{};
      for (size_t part = 0; part < kPerWord; ++part) {
        const auto elements = read_piece<Element>(shared + *piece++, padded_bits);
        for (size_t line = 0; line < kLines; ++line)
          joined[line] |= uint32_t{elements[line]} << 8 * sizeof(Element) * part;
      }
      std::memcpy(words + word * stride + first, joined.data(), sizeof(joined));
    }
  }
}

MatrixTile lay_out(Warp& warp, int lane, const Block& owner, uint64_t bits, const MatrixTile::Shape& shape) {
  const Descriptor descriptor(bits, shape.transposed_bytes == 4);
  if (descriptor.swizzle.span == 0 && descriptor.base_offset != 0 && warp.is_checked) {
    warp.launch.bend(Bend::base_offset_without_swizzle, [&] {
      return warp.fault(
          FaultKind::illegal, lane_bit(lane),
          fmt::format("uses the descriptor {:#018x}, which has a base offset but no swizzle", bits));
    });
  }
  MatrixTile tile{shape};
  if (!tile.is_transposed() && descriptor.swizzle.span != 0 && descriptor.swizzle.span < shape.line_bytes) {
    warp.fail(FaultKind::illegal, lane_bit(lane),
              fmt::format("uses the descriptor {:#018x}, whose swizzle is narrower than the {} bytes along K",
                          bits, shape.line_bytes));
  }
  const int depth = depth_of(shape);
  for (int index = 0; index < shape.lines * shape.line_bytes / kPieceBytes; ++index) {
    const uint32_t offset = tile.is_transposed() ? descriptor.transposed(index / depth, index % depth)
                                                 : descriptor.k_major(index / depth, index % depth);
    tile.pieces.push_back(descriptor.swizzle.apply(descriptor.start + offset, descriptor.base_offset));
  }
  const auto [lowest, highest] = std::minmax_element(tile.pieces.begin(), tile.pieces.end());
  tile.region = locate(warp, lane, in_block(*lowest, owner.id.rank), Space::shared_cluster,
                       {*highest - *lowest + kPieceBytes})
                    .region;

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

std::shared_ptr<const MatrixTile> MatrixTile::of(Warp& warp, int lane, Block& owner, uint64_t descriptor,
                                                 const Shape& shape) {
  constexpr size_t kMaxKept = 1024;
  auto& kept = owner.matrix_tiles;
  if (kept.size() > kMaxKept) kept.clear();
  std::shared_ptr<const MatrixTile>& tile =
      kept[{descriptor, shape.lines << 16 | shape.line_bytes << 8 | shape.transposed_bytes}];
  if (tile == nullptr)
    tile = std::make_shared<const MatrixTile>(lay_out(warp, lane, owner, descriptor, shape));
  return tile;
}

void MatrixTile::read_words(const std::byte* shared, int padded_bits, uint32_t* words,
                            uint32_t stride) const {
  if (shape.transposed_bytes == 1) return read_transposed<uint8_t>(*this, shared, padded_bits, words, stride);
  if (shape.transposed_bytes == 2) return read_transposed<uint16_t>(*this, shared, 0, words, stride);
  if (shape.transposed_bytes == 4) return read_transposed<uint32_t>(*this, shared, 0, words, stride);
  const uint32_t* piece = pieces.data();
  for (int line = 0; line < shape.lines; ++line) {
    for (int first = 0; first < shape.line_bytes / 4; first += 4) {
      const auto four = read_piece<uint32_t>(shared + *piece++, padded_bits);
#pragma GCC unroll 4
      for (int word = 0; word < 4; ++word) words[(first + word) * stride + line] = four[word];
    }
  }
}

MatrixTile::Unwritten MatrixTile::find_unwritten(int padded_bits) const {
  const uint32_t used_bytes = padded_bits != 0 ? 2 * padded_bits : kPieceBytes;
  const size_t piece_lines = is_transposed() ? kPieceBytes / shape.transposed_bytes : 1;
  Unwritten found;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const uint64_t offset = pieces[index] - region->shadow_offset;
    for (int byte : each_bit(unwritten_bytes(*region, offset, used_bytes))) {
      found.lines.set(index / depth_of(shape) * piece_lines + byte * piece_lines / used_bytes);
      found.offset = offset + byte;
    }
  }
  return found;
}

}  // namespace smalt::emulator
