#pragma once

// Rows of any length, for operations along the last axis.

#include "ops/common.h"

namespace smalt::ops {

struct RowConfig {
  int64_t rows = 1;
  int64_t width = 4096;
  int cluster_blocks = 1;  ///< That each hold a part of a row.
  bool loops = false;      ///< Whether a row is too long to hold, and so is read once for each pass.

  auto operator<=>(const RowConfig&) const = default;
};

/// `inputs` is how many tensors of such rows a kernel holds at once.
RowConfig choose_row_config(int64_t length, int inputs, Target target, int sm_count);

/// A tile of rows. Whether one block holds it, a cluster does, or nobody can, it looks like a sequence of
/// parts.
class Rows {
 public:
  struct Part {
    /// The same columns of a vector, in `f32`.
    Value columns_of(const Ref& vector) const;
    void write(const Ref& out, const Value& value) const { store(out.tile(index, shape), value); }
    /// To a tensor whose rows have one element. Only a row's first part does it.
    void write_for_row(const Ref& out, const Value& value) const;

    std::vector<Value> index;
    Shape shape;
    Value length;               ///< In `f32`, and without padding.
    std::vector<Value> inputs;  ///< In `f32`.
  };
  /// Some numbers for each row.
  using Summary = std::vector<Value>;
  using Merge = std::function<Summary(const Summary&, const Summary&)>;

  /// Calls `visit` on this block's rows of `inputs`, which have one shape of 2 axes or more.
  static void for_each(std::span<const Ref> inputs, const RowConfig& config,
                       const std::function<void(const Rows&)>& visit);

  /// Without `merge`, the parts' summaries are added.
  Summary reduce(const std::function<Summary(const Part&)>& summarize, const Merge& merge = {}) const;
  void for_parts(const std::function<void(const Part&)>& visit) const;

 private:
  Rows(std::span<const Ref> inputs, const RowConfig& config, std::vector<Value> index);
  Part read(const Value& number) const;

  std::span<const Ref> inputs_;
  RowConfig config_;
  std::vector<Value> index_;
  std::optional<Part> held_;
};

/// Launches a kernel made with `config`. It takes `rows`, which have one shape, and then the `others`.
void launch_on_rows(const Kernel& kernel, const RowConfig& config, std::vector<Tensor> rows,
                    const std::vector<Argument>& others, Stream stream);

}  // namespace smalt::ops
