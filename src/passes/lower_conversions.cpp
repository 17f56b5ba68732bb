#include <algorithm>

#include "ir/builder.h"
#include "passes/passes.h"

namespace smalt::passes {

using namespace ir;

void lower_conversions(Function& function) {
  int scratch = -1;
  rewrite(function, function.body, Op::convert_layout, [&](Builder& builder, Operation& conversion) {
    const Type type = function[conversion.result].type;
    const DType stored = type.dtype == boolean ? i32 : type.dtype;
    auto layout = layout::SharedLayout::row_major(type.shape, byte_size(stored));
    if (scratch < 0)
      scratch = function.add_shared_buffer({"a change of layout", conversion.where, 0, layout.alignment()});
    int64_t& bytes = function.shared_buffers[scratch].bytes;
    bytes = std::max(bytes, layout.bytes());

    const ValueId tile =
        builder.shared_tile(builder.index(Op::shared_address, scratch), stored, std::move(layout));
    builder.effect(Op::store_shared, {builder.cast(conversion.operands[0], stored), tile});
    builder.effect(Op::sync_compute);
    const ValueId loaded = builder.value(Op::load_shared, {stored, type.shape}, {tile});
    function[loaded].layout = function[conversion.result].layout;
    builder.effect(Op::sync_compute);  // The next conversion reuses the buffer.
    conversion.op = Op::cast;
    conversion.operands = {loaded};
    builder.append(std::move(conversion));
  });
}

}  // namespace smalt::passes
