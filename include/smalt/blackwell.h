#pragma once

// The hardware level of sm_100a. docs/blackwell.md is the reference.

#include <smalt/hardware.h>

namespace smalt {

/// What a buffer of tensor memory holds, which decides how it lies there.
enum class Contents : uint8_t {
  matrix,
  scales,        ///< (rows of A or columns of B, blocks along K), filled by `tcgen05_copy`.
  split_scales,  ///< B's, for a collective product of 64 rows in each block.
};

struct TensorMemoryOptions {
  /// Whether narrow elements share a 32-bit cell, as those of a left operand and of metadata must.
  bool is_packed = false;
  /// Whether pairs of blocks multiply together. All of a kernel's tensor memory must agree.
  bool is_collective = false;
  Contents contents = Contents::matrix;
};

struct TensorMemorySpec {
  Shape shape;
  DType dtype;
  TensorMemoryOptions options;
};

/// A view of tensor memory: matrices of 64 or 128 rows, side by side in its columns.
class TensorMemory {
 public:
  TensorMemory(const Value& address, TensorMemorySpec spec) : address_(address), spec_(std::move(spec)) {}
  TensorMemory(const TensorMemory&) = default;
  TensorMemory& operator=(const TensorMemory&) = delete;
  ~TensorMemory() = default;

  const Shape& shape() const { return spec_.shape; }
  DType dtype() const { return spec_.dtype; }
  const TensorMemoryOptions& options() const { return spec_.options; }
  const Value& address() const { return address_; }

  /// Position `index`, which may be a run-time value, along the first batch axis.
  TensorMemory operator[](Operand index) const;
  /// `length` of a matrix's columns from `start`, which may be a run-time value.
  TensorMemory columns(Operand start, int64_t length) const;
  /// (b..., m, n) as (m, prod(b) n), and the reverse.
  TensorMemory collapse_batch(SourceLocation where = SourceLocation::current()) const;
  TensorMemory expand_batch(const Shape& batch, SourceLocation where = SourceLocation::current()) const;

 private:
  Value address_;
  TensorMemorySpec spec_;
};

/// A buffer that lasts for the whole kernel; the compiler allocates and frees it.
TensorMemory tensor_memory(const Shape& shape, DType dtype, TensorMemoryOptions options = {},
                           SourceLocation where = SourceLocation::current());
/// Groups of buffers that occupy the same columns, and so must be in use at different times.
std::vector<std::vector<TensorMemory>> tensor_memory_union(
    const std::vector<std::vector<TensorMemorySpec>>& groups,
    SourceLocation where = SourceLocation::current());

struct TensorLoadOptions {
  /// Gives each thread a row, in place of an accumulator's fragments. It needs 128 rows, or a collective
  /// buffer.
  bool by_rows = false;
};

// All threads of a role of one or two warpgroups call these, which wait and fence for themselves.
Value load(const TensorMemory& memory, TensorLoadOptions options = {},
           SourceLocation where = SourceLocation::current());
void store(const TensorMemory& memory, Operand value);

// One thread starts each of these. In a collective kernel, one thread of a pair's first block does it for
// both.

/// Copies a packed matrix of 128 rows, or scales as `ops::arrange_scales` leaves them, from shared memory.
void tcgen05_copy(const TensorMemory& destination, const Ref& source,
                  SourceLocation where = SourceLocation::current());

struct Tcgen05Options {
  /// A scalar boolean. Where it is false, the product replaces the accumulator.
  std::optional<Value> accumulate;
  /// To commit to at once.
  std::optional<Barrier> barrier;
  /// Makes the left operand sparse: it then holds half of K. See `ops::compress_sparse`.
  std::optional<TensorMemory> metadata;
  std::optional<TensorMemory> a_scales;
  std::optional<TensorMemory> b_scales;
};

/// Starts accumulator += a b. In a collective kernel each block has its own rows of `a`, and half of `b`'s
/// columns.
void tcgen05_mma(const TensorMemory& accumulator, const std::variant<Ref, TensorMemory>& a, const Ref& b,
                 const Tcgen05Options& options = {}, SourceLocation where = SourceLocation::current());
/// Arrives, in both blocks if collective, once this thread's products and copies have finished.
void tcgen05_commit(const Barrier& barrier, SourceLocation where = SourceLocation::current());

/// Copies between a shared matrix and the `rows` of `columns`, which is a slice of a matrix's columns. There
/// is a scalar for each row, and a multiple of 4 of them. They complete as `tma_load` and `tma_store` do.
void tma_gather(const Ref& destination, const Ref& columns, const Operands& rows, const Barrier& barrier,
                SourceLocation where = SourceLocation::current());
void tma_scatter(const Ref& columns, const Operands& rows, const Ref& source,
                 SourceLocation where = SourceLocation::current());

/// One thread of the cluster asks to take over a cluster that has not started. The answer arrives in every
/// block, as 16 bytes in the shared buffer `answer`, counted on `barrier`.
void try_steal(const Ref& answer, const Barrier& barrier, SourceLocation where = SourceLocation::current());
/// The index of the stolen cluster's first block, or -1, after which the cluster must not ask again.
Value stolen_block(const Ref& answer, SourceLocation where = SourceLocation::current());

/// The loop around those two, for a launch with a block for each piece of work.
class WorkStealing {
 public:
  /// `warps` of each block walk the loop.
  explicit WorkStealing(int warps, SourceLocation where = SourceLocation::current());

  /// Calls `body` on the block's own index, and then on each that it takes over. Exactly one role `asks`.
  void for_each(const std::function<void(const Value& block)>& body, bool asks = true,
                SourceLocation where = SourceLocation::current()) const;

 private:
  Ref answers_;
  Barriers answered_;
  Barriers read_;
};

}  // namespace smalt
