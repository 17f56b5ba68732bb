#include <smalt/assembler.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

TEST(Assembler, FindsBlemishesThatPtxasOnlyMentions) {
  const std::string starved = [] {
    std::string ptx = ops::matmul_kernel({}, true, ops::Activation::gelu)
                          .compile({ArgumentType::row_major(bf16), ArgumentType::row_major(bf16),
                                    ArgumentType::row_major(bf16), ArgumentType::row_major(bf16, 1)},
                                   Target::sm_90a)
                          .ptx();
    const std::string budget = "setmaxnreg.inc.sync.aligned.u32 232";
    return ptx.replace(ptx.find(budget), budget.size(), "setmaxnreg.inc.sync.aligned.u32 168");
  }();
  EXPECT_THAT(blemishes_in(assemble(starved, Target::sm_90a).report),
              ::testing::Contains(HasSubstr("spill stores")));
  EXPECT_EQ(blemishes_in("ptxas info    : (C7510) Potential Performance Loss\nptxas warning : odd\nptxas "
                         "info    : Used 8 registers")
                .size(),
            2);
}

TEST(Assembler, PassesOnWhatPtxasRejects) {
  expect_error([] { assemble("not ptx", Target::sm_90a); }, ErrorCode::assembler_failure,
               {"ptxas", "line 1"});
}

}  // namespace
}  // namespace smalt
