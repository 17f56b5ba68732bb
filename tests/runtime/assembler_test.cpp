#include <smalt/assembler.h>

#include "testing/kernels.h"

namespace smalt {
namespace {

TEST(Assembler, FindsBlemishesThatPtxasOnlyMentions) {
  const char* indexes_a_local_array = R"(
    .version 8.0
    .target sm_90a
    .address_size 64
    .visible .entry kernel(.param .u64 place) {
      .local .b32 array[64];
      .reg .b64 address, index, start;
      .reg .b32 word;
      ld.param.b64 address, [place];
      ld.global.b64 index, [address];
      mov.u64 start, array;
      add.s64 index, index, start;
      st.local.b32 [array], 1;
      ld.local.b32 word, [index];
      st.global.b32 [address], word;
    })";
  EXPECT_THAT(blemishes_in(assemble(indexes_a_local_array, Target::sm_90a).report),
              ElementsAre(HasSubstr("256 bytes stack frame")));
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
