#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>

#include "emulator/checks/clock.h"
#include "emulator/machine/signal.h"

namespace smalt::emulator {

class Block;
class Warp;

/// One `wgmma.mma_async`, from the first warp's issue to its completion.
class Product {
 public:
  virtual ~Product() = default;
  /// Does the arithmetic for the warps that have issued it and are not done.
  virtual void compute(uint32_t warps) = 0;

  /// A bit for each warp of the warpgroup.
  uint32_t issued = 0;
  uint32_t computed = 0;
};

/// Four warps that run `wgmma` and `setmaxnreg` together. Its signal is that all have issued a product.
class Warpgroup : public Signal {
 public:
  static constexpr uint32_t kAllWarps = (1 << kWarpsPerWarpgroup) - 1;

  std::string describe() const override;
  void start();

  /// Throws unless `warp` is whole, and the other warps ran the same instruction at this point of their
  /// order.
  void join(Warp& warp, LaneMask lanes);
  /// Throws if `warp`, which has exited, and another have not run the same instructions.
  void leave(const Warp& warp);

  /// How many products `warp` has issued.
  uint32_t issued_by(const Warp& warp) const;
  /// The next product of `warp`, which is null if no other warp has issued it.
  std::unique_ptr<Product>& next_product(const Warp& warp);
  /// Marks that product as issued by `warp`.
  void issue(const Warp& warp);
  /// Completes the products up to `number`. Returns false if some warp has yet to issue one of them.
  bool finish(uint32_t number);
  /// Gives `warp` the results of all that it has issued, without completing them.
  void compute_early(const Warp& warp);

  /// Stands for its products, numbered from 1.
  Agent agent;
  /// The mbarrier waits that its warps passed before they issued them.
  Times waits;

 private:
  std::deque<std::unique_ptr<Product>> products_;
  uint32_t finished_ = 0;
  std::array<uint32_t, kWarpsPerWarpgroup> issue_counts_{};
  /// The instructions that some of its warps have run and others have not, after the `agreed_` that all have.
  std::deque<uint32_t> instructions_;
  uint64_t agreed_ = 0;
  std::array<uint64_t, kWarpsPerWarpgroup> instruction_counts_{};
  uint32_t exited_ = 0;
};

}  // namespace smalt::emulator
