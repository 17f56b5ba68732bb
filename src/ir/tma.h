#pragma once

#include "ir/view.h"

namespace smalt::ir {

/// The TMA instructions that copy between a view of a tensor and a view of shared memory of the same shape.
class TmaCopy {
 public:
  /// `sharers` blocks each load a share of the boxes, and multicast them to all. With `has_own_map`, a tensor
  /// map made on the device covers just the view's limits.
  TmaCopy(const Function& function, View global, View shared, bool is_store, int sharers = 1,
          bool has_own_map = false);

  /// Why TMA cannot do this copy. The other members need this to be empty.
  const std::string& obstacle() const { return obstacle_; }
  const Parameter& map() const { return map_; }

  /// One thread runs each. `map` is the address of the tensor map.
  void load(Builder& builder, ValueId map, ValueId barrier, bool is_leader_tracked = false) const;
  void store(Builder& builder, ValueId map, std::optional<Atomic> reduction = {}) const;
  void prefetch(Builder& builder, ValueId map) const;

 private:
  std::string check_tensor(const Function& function, bool is_store) const;
  std::string plan_boxes(const Function& function);
  Expr address_of(Builder& builder, const std::vector<ValueId>& box) const;
  std::vector<ValueId> coordinates_of(Builder& builder, const std::vector<ValueId>& box) const;
  std::vector<ValueId> constant_box(Builder& builder, size_t index) const;

  View global_;
  View shared_;
  int sharers_;
  bool has_own_map_;
  Parameter map_;
  std::vector<Shape> boxes_;  // Where each starts in the views.
  std::string obstacle_;
};

}  // namespace smalt::ir
