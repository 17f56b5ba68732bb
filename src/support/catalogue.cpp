#include <smalt/explain.h>

#include <algorithm>

#include "support/diagnostics.h"

namespace smalt {
namespace {

// docs/errors.md is generated from this, and the tests compile and run every example.
constexpr Explanation kCatalogue[] = {
    {ErrorCode::shape_mismatch, "Shapes that must agree do not.",
     "Tiles meet by NumPy's broadcasting rules, a product is M x K times K x N into M x N, and an index from "
     "tiles() or pipeline() that is used on two tensors needs their extents to agree.",
     "An accumulator of another size than its operands; an operand that needs transposing; a row vector "
     "without expand_dims; tensors of different lengths.",
     "Name the tile sizes once, and build every shape from those names. Reduce with keep_dims.",
     R"example(
const Kernel kernel([](Ref a, Ref b, Ref c) {
  for (auto [i, j] : tiles(c, {64, 128})) {
    Accumulator acc({64, 64});
    for (auto [x, y] : pipeline({a.tile_row(i, {64, 64}), b.tile_column(j, {64, 128})})) mma(acc, x, y);
    store(c.tile({i, j}, {64, 128}), acc.value());
  }
});
kernel.compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_90a);
)example",
     R"example(
const Kernel kernel([](Ref a, Ref b, Ref c) {
  for (auto [i, j] : tiles(c, {64, 128})) {
    Accumulator acc({64, 128});
    for (auto [x, y] : pipeline({a.tile_row(i, {64, 64}), b.tile_column(j, {64, 128})})) mma(acc, x, y);
    store(c.tile({i, j}, {64, 128}), acc.value());
  }
});
kernel.compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_90a);
)example"},
    {ErrorCode::dtype_mismatch, "An operation does not take this dtype.",
     "Numbers and values are promoted where nothing is lost. A conversion that drops fractions, and one that "
     "decides which instruction runs, must be written.",
     "Storing floats to an integer tensor; f32 operands for the tensor cores; a mask that is not boolean; a "
     "variable that changes dtype in a loop.",
     "Cast where data enters the kernel, and start variables with full(shape, value, dtype).",
     R"example(
const Kernel kernel([](Ref out) {
  store(out.tile({0}, {100}), iota({100}, 0) * 0.5);
});
kernel(Tensor::empty({100}, i32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out.tile({0}, {100}), cast(iota({100}, 0) * 0.5, i32));
});
kernel(Tensor::empty({100}, i32));
)example"},
    {ErrorCode::invalid_tile, "No tile has this shape.",
     "A tile has 1 to 5 axes of positive extent. An accumulator has a multiple of 16 rows and 8 columns, and "
     "a product's K is a multiple of 32 bytes.",
     "Sizing a tile to the tensor; a size that was computed as zero.",
     "Round tile sizes up. Tiles may overhang their tensors, and are masked.",
     R"example(
const Kernel kernel([](Ref out) {
  Accumulator acc({100, 100});
  store(out.tile({0, 0}, acc.value().shape()), acc.value());
});
kernel(Tensor::empty({100, 100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  Accumulator acc({112, 104});
  store(out.tile({0, 0}, acc.value().shape()), acc.value());
});
kernel(Tensor::empty({100, 100}, f32));
)example"},
    {ErrorCode::invalid_layout, "A layout is malformed, or does not suit its use.",
     "The digits of a layout count through each axis without gap or repeat, for as many warps as run. wgmma "
     "reads only swizzled buffers, and only 16-bit ones across K.",
     "A wrong stride in a digit; a layout made for another number of warps; strides whose tiles would "
     "overlap.",
     "Start from Layout::blocked, accumulator, mma_left or mma_right, and look at it with `smalt layout`.",
     R"example(
const Layout pairs({64}, {{2, 0, 1}}, {{32, 0, 1}});
)example",
     R"example(
const Layout pairs({64}, {{2, 0, 1}}, {{32, 0, 2}});
)example"},
    {ErrorCode::invalid_view, "A view is out of range, or is not the kind that is needed.",
     "Loads and stores need extents known at compile time, positions that are known must be inside the view, "
     "and copies and products need a plain block of the right memory.",
     "Loading a whole tensor in place of a tile; an index past a shared buffer; passing a tensor to mma in "
     "place of a staged tile.",
     "Choose a tile with .tile(index, shape) last, after any other views.",
     R"example(
const Kernel kernel([](Ref out) {
  store(out, 1);
});
kernel(Tensor::empty({100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out.tile({0}, {128}), 1);
});
kernel(Tensor::empty({100}, f32));
)example"},
    {ErrorCode::not_divisible, "A size is not a multiple of what must divide it.",
     "tile_shape, tile_strides, .tiled() of a compile-time extent, expand_batch_dims and bitcast are exact: "
     "they do not round.",
     "A length that is not a multiple of the tile; a row that was not padded; columns that a batch does not "
     "share equally.",
     "Use tiles() and .tile(), which mask the last tile, unless the storage itself must be tiled.",
     R"example(
tile_shape({1000, 128}, {128, 128});
)example",
     R"example(
tile_shape({1024, 128}, {128, 128});
)example"},
    {ErrorCode::unmasked_padding, "A reduction cannot tell which positions are data.",
     "Reductions skip the positions that were loaded from outside a tensor. Once tiles from different places "
     "have been combined, a position may be data in one and padding in the other.",
     "Combining neighbouring tiles, or shifted ones, and then reducing along that axis.",
     "Say what the padding counts as, with fill_padding() or keep_padding(), before tiles from different "
     "places meet.",
     R"example(
const Kernel kernel([](Ref x, Ref out) {
  const auto part = [&](int i) { return load(x.tile({i}, {64})); };
  store(out[0], max(maximum(part(0), part(1)), 0));
});
kernel(Tensor::from(std::vector<float>(100, -1), {100}, f32), Tensor::empty({1}, f32));
)example",
     R"example(
const Kernel kernel([](Ref x, Ref out) {
  const auto part = [&](int i) { return fill_padding(load(x.tile({i}, {64})), -1e30); };
  store(out[0], max(maximum(part(0), part(1)), 0));
});
kernel(Tensor::from(std::vector<float>(100, -1), {100}, f32), Tensor::empty({1}, f32));
)example"},
    {ErrorCode::invalid_argument, "An argument or option is outside its range.",
     "The message gives the value and the range.",
     "Too few or too many arguments for a kernel; a number for a Ref; tensors on different devices; a count "
     "that is zero or negative.",
     "Give the kernel argument_names, so that messages use them.",
     R"example(
const Kernel kernel([](Ref out, Value fill) {
  store(out.tile({0}, {100}), fill);
});
kernel(Tensor::empty({100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out, Value fill) {
  store(out.tile({0}, {100}), fill);
});
kernel(Tensor::empty({100}, f32), 1.5F);
)example"},
    {ErrorCode::misaligned_tensor, "Memory is not aligned as an instruction needs.",
     "TMA needs addresses and strides that are multiples of 16 bytes, cp.async multiples of 4, and every "
     "tensor a multiple of its element. Only the hardware level refuses; the tile level takes another path.",
     "An odd row length; a view that starts a few elements in.",
     "Use pipeline(), load() and store(), or pad the rows.",
     R"example(
const Kernel kernel([](Ref x) {
  cp_async(shared({8, 64}, bf16), x.tile({0, 0}, {8, 64}));
  cp_async_commit();
  cp_async_wait(0);
});
kernel(Tensor::from(std::vector<float>(8 * 64), {8, 64}, bf16).slice(1, 1, 64));
)example",
     R"example(
const Kernel kernel([](Ref x) {
  cp_async(shared({8, 64}, bf16), x.tile({0, 0}, {8, 64}));
  cp_async_commit();
  cp_async_wait(0);
});
kernel(Tensor::from(std::vector<float>(8 * 64), {8, 64}, bf16).slice(1, 2, 64));
)example"},
    {ErrorCode::overlapping_tensors, "A tensor that is stored to shares memory.",
     "Blocks run in no order, and pipelines load ahead of time, so an output may overlap neither itself nor "
     "another argument.",
     "Passing one tensor as input and output; an output with a stride of zero.",
     "To update a tensor in place, load and store it through one parameter.",
     R"example(
const Tensor x = Tensor::from(std::vector<float>(100), {100}, f32);
const Kernel kernel([](Ref in, Ref out) {
  store(out.tile({0}, {100}), load(in.tile({0}, {100})) + 1);
});
kernel(x, x);
)example",
     R"example(
const Tensor x = Tensor::from(std::vector<float>(100), {100}, f32);
const Kernel kernel([](Ref in, Ref out) {
  store(out.tile({0}, {100}), load(in.tile({0}, {100})) + 1);
});
kernel(x, Tensor::empty({100}, f32));
)example"},
    {ErrorCode::shared_memory_exceeded, "The kernel needs more shared memory than the target has.",
     "Pipeline stages, buffers, the staging of stores and changes of layout all share it. The message lists "
     "what uses how much.",
     "A stage count that suited a larger card; tiles that are too deep.",
     "Leave `stages` at 0, and the compiler takes as many as fit.",
     R"example(
const Kernel kernel([](Ref a, Ref b, Ref c) {
  for (auto [i, j] : tiles(c, {64, 128})) {
    Accumulator acc({64, 128});
    for (auto [x, y] : pipeline({a.tile_row(i, {64, 64}), b.tile_column(j, {64, 128})}, {.stages = 12})) mma(acc, x, y);
    store(c.tile({i, j}, {64, 128}), acc.value());
  }
});
kernel.compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_90a);
)example",
     R"example(
const Kernel kernel([](Ref a, Ref b, Ref c) {
  for (auto [i, j] : tiles(c, {64, 128})) {
    Accumulator acc({64, 128});
    for (auto [x, y] : pipeline({a.tile_row(i, {64, 64}), b.tile_column(j, {64, 128})}, {.stages = 0})) mma(acc, x, y);
    store(c.tile({i, j}, {64, 128}), acc.value());
  }
});
kernel.compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_90a);
)example"},
    {ErrorCode::tensor_memory_exceeded, "The kernel needs more tensor memory than a block has.",
     "There are 512 columns of 32-bit cells, and a batch lies side by side in them. The message lists what "
     "uses how much.",
     "Too many accumulators; narrow operands that are not packed.",
     "Overlay buffers that are in use at different times with `tensor_memory_union`.",
     R"example(
const Kernel kernel([](Ref out) {
  const TensorMemory sums = tensor_memory({3, 128, 256}, f32);
  store(sums[0], 1);
  store(out.tile({0, 0}, {128, 64}), load(sums[0].columns(0, 64)));
});
kernel.compile({ArgumentType::row_major(f32)}, Target::sm_100a);
)example",
     R"example(
const Kernel kernel([](Ref out) {
  const TensorMemory sums = tensor_memory({2, 128, 256}, f32);
  store(sums[0], 1);
  store(out.tile({0, 0}, {128, 64}), load(sums[0].columns(0, 64)));
});
kernel.compile({ArgumentType::row_major(f32)}, Target::sm_100a);
)example"},
    {ErrorCode::registers_exceeded, "The kernel needs more registers than a block has.",
     "Accumulators that are in use together must fit the registers of the compute warps, and the budgets of "
     "roles must fit the block's 65,536.",
     "Too large a tile; several accumulators at once; role budgets that add up to too much.",
     "Keep the accumulators to 128 x 256 elements in all, and loop over smaller tiles.",
     R"example(
const Kernel kernel([](Ref out) {
  store(out.tile({0, 0}, {1024, 1024}), 0);
});
kernel(Tensor::empty({100, 100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out.tile({0, 0}, {8, 1024}), 0);
});
kernel(Tensor::empty({100, 100}, f32));
)example"},
    {ErrorCode::layout_conflict, "Two operations want different layouts of one tile.",
     "The compiler converts between layouts unless that is forbidden, or two pinned layouts meet in "
     "arithmetic. The message names the operations on both sides.",
     "with_layout() on one side of an operator only; a transposition in a kernel that forbids conversions.",
     "Pin layouts only where they matter, and read CompiledKernel::conversions().",
     R"example(
const Kernel kernel([](Ref out) {
  const Value rows = with_layout(iota({64, 64}, 0), Layout::blocked({64, 64}, 1, 4, 4));
  const Value moved = with_layout(rows, Layout::accumulator({64, 64}, 4), Conversion::forbidden);
  store(out.tile({0, 0}, {64, 64}), moved);
});
kernel(Tensor::empty({64, 64}, i32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  const Value rows = with_layout(iota({64, 64}, 0), Layout::blocked({64, 64}, 1, 4, 4));
  const Value moved = with_layout(rows, Layout::accumulator({64, 64}, 4), Conversion::allowed);
  store(out.tile({0, 0}, {64, 64}), moved);
});
kernel(Tensor::empty({64, 64}, i32));
)example"},
    {ErrorCode::escaped_value, "A value is used outside the loop, branch or kernel that made it.",
     "A traced value exists only within its scope. To carry one out, give the variable contents before the "
     "scope and assign to it inside.",
     "A Value declared empty before a loop; a Ref or Value kept between kernels.",
     "Start every carried variable with a number or full().",
     R"example(
const Kernel kernel([](Ref out) {
  Value last;
  for (const Value& i : range(4)) last = i;
  store(out[0], last);
});
kernel(Tensor::empty({100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  Value last = 0;
  for (const Value& i : range(4)) last = i;
  store(out[0], last);
});
kernel(Tensor::empty({100}, f32));
)example"},
    {ErrorCode::host_control_flow, "The host's control flow depends on a traced value.",
     "The function runs once, to be traced, so `if`, `&&`, `break` and `return` cannot depend on what the "
     "kernel will compute.",
     "`if` on a Value; leaving a traced loop early.", "Use when(), select() and while_loop().",
     R"example(
const Kernel kernel([](Ref out, Value n) {
  if (n > 0) store(out[0], 1);
});
kernel(Tensor::empty({100}, f32), 3);
)example",
     R"example(
const Kernel kernel([](Ref out, Value n) {
  when(n > 0, [&] { store(out[0], 1); });
});
kernel(Tensor::empty({100}, f32), 3);
)example"},
    {ErrorCode::misplaced_operation, "An operation is in a scope where it has no meaning.",
     "Iterations of tiles() run on different blocks, a tile belongs to all threads of its role, TMA is "
     "issued by one thread, and a pipeline's loader runs ahead of everything else.",
     "Carrying a sum from tile to tile; a second tiles() loop; TMA outside one_thread(); the language "
     "outside a kernel.",
     "Use range() for steps that depend on each other, and atomic() to combine blocks.",
     R"example(
const Kernel kernel([](Ref out) {
  Value count = 0;
  for (auto [i] : tiles(out, {10})) count += 1;
  store(out[0], count);
});
kernel(Tensor::empty({100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  Value count = 0;
  for (const Value& i : range(10)) count += 1;
  store(out[0], count);
});
kernel(Tensor::empty({100}, f32));
)example"},
    {ErrorCode::limit_exceeded, "Something is larger than a stated limit.",
     "The limits keep compiles fast and positions within 32 bits. The message gives the limit.",
     "A C++ loop that unrolls thousands of times; a tile as large as the tensor; an axis of 2^31 elements.",
     "Use range() for long loops, and tiles() for large tensors.",
     R"example(
const Kernel kernel([](Ref out) {
  constexpr int kTile = 1 << 24;
  for (auto [i] : tiles(out, {kTile})) store(out.tile({i}, {kTile}), 0);
});
kernel(Tensor::empty({100}, f32));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  constexpr int kTile = 1 << 12;
  for (auto [i] : tiles(out, {kTile})) store(out.tile({i}, {kTile}), 0);
});
kernel(Tensor::empty({100}, f32));
)example"},
    {ErrorCode::unsupported_target, "The target lacks a feature, or is not one.",
     "The hardware level maps to instructions, and refuses those that the target does not have. The message "
     "names the targets that do, and the portable form.",
     "wgmma or TMA before Hopper; rounding to an 8-bit float before sm_89; clusters on Ampere.",
     "Use mma(), pipeline() and store(), or choose by current_target().",
     R"example(
const Kernel kernel([](Ref a, Ref b, Ref c) {
  Accumulator acc({64, 64});
  for (auto [x, y] : pipeline({a.tile_row(0, {64, 64}), b.tile_column(0, {64, 64})})) wgmma(acc, x, y);
  store(c.tile({0, 0}, {64, 64}), acc.value());
});
kernel.compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_80);
)example",
     R"example(
const Kernel kernel([](Ref a, Ref b, Ref c) {
  Accumulator acc({64, 64});
  for (auto [x, y] : pipeline({a.tile_row(0, {64, 64}), b.tile_column(0, {64, 64})})) mma(acc, x, y);
  store(c.tile({0, 0}, {64, 64}), acc.value());
});
kernel.compile(Signature(3, ArgumentType::row_major(bf16)), Target::sm_80);
)example"},
    {ErrorCode::invalid_launch, "A launch, or a launch file, breaks a rule.",
     "Grids, blocks, clusters, parameters and tensor maps are checked against the CUDA driver's rules before "
     "anything runs. For a file, the place is the key.",
     "A block count for a kernel that has a tiles() loop; a grid that its cluster does not divide; a "
     "misspelt key.",
     "Let tiles() size the grid.",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[block_index()], 1);
});
const Tensor out = Tensor::empty({100}, f32);
kernel.launch({out}, {.blocks = -100});
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[block_index()], 1);
});
const Tensor out = Tensor::empty({100}, f32);
kernel.launch({out}, {.blocks = 100});
)example"},
    {ErrorCode::invalid_ptx, "PTX text is malformed.",
     "The emulator parses a whole kernel before it runs any of it, and names the line.",
     "A missing semicolon or operand in inline PTX; a truncated file; an entry name that the file lacks.",
     "Assemble the text with ptxas too, which `smalt compile --emit report` does.",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[0], inline_ptx("brev.b32 $0, $1, ;", i32, {7}));
});
kernel(Tensor::empty({1}, i32, Device::emulator()));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[0], inline_ptx("brev.b32 $0, $1;", i32, {7}));
});
kernel(Tensor::empty({1}, i32, Device::emulator()));
)example"},
    {ErrorCode::unsupported_ptx, "The emulator does not have an instruction.",
     "It is refused by name and line before anything runs. docs/emulator.md lists the families that it has.",
     "Textures, surfaces, multi-GPU instructions; a misspelt instruction.",
     "Run such a kernel on a GPU, or use an instruction from the table.",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[0], inline_ptx("tex.1d.v4.s32.s32 $0, $1;", i32, {7}));
});
kernel(Tensor::empty({1}, i32, Device::emulator()));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[0], inline_ptx("brev.b32 $0, $1;", i32, {7}));
});
kernel(Tensor::empty({1}, i32, Device::emulator()));
)example"},
    {ErrorCode::device_failure, "A device is missing, or its driver refused.",
     "The message names the driver's call and its result.",
     "No driver, or one before CUDA 12.4; an ordinal past the last GPU; no memory left.",
     "Use Device::best(), and look at `smalt devices`.",
     R"example(
Device::cuda(1000);
)example",
     R"example(
Device::best();
)example"},
    {ErrorCode::file_failure, "A file cannot be read or written.",
     "The message gives the path and the system's reason. Outputs are replaced only once all have been "
     "written.",
     "A path that is relative to another folder; a file over its size limit; a full disk.",
     "Remember that paths in a launch file are relative to that file.",
     R"example(
read_file("/dev/no-such-file", 1000);
)example",
     R"example(
read_file("/dev/null", 1000);
)example"},
    {ErrorCode::assembler_failure, "ptxas is missing, or refused the PTX.",
     "Only machine code and resource reports need ptxas; launches use the driver.",
     "No ptxas on the PATH; one too old for the target; a mistake in inline PTX.",
     "Put the ptxas of CUDA 12.8 or later on the PATH.",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[0], inline_ptx("brev.b16 $0, $1;", i32, {7}));
});
assemble(kernel.compile({ArgumentType::row_major(i32, 1)}, Target::sm_80).ptx(), Target::sm_80);
)example",
     R"example(
const Kernel kernel([](Ref out) {
  store(out[0], inline_ptx("brev.b32 $0, $1;", i32, {7}));
});
assemble(kernel.compile({ArgumentType::row_major(i32, 1)}, Target::sm_80).ptx(), Target::sm_80);
)example"},
    {ErrorCode::kernel_fault, "A running kernel did something wrong.",
     "The message starts with the kind: race, deadlock, out_of_bounds, misaligned, uninitialized, illegal or "
     "unordered. It names the accesses and what would order them. docs/emulator.md describes each.",
     "At the hardware level, a missing barrier, fence or wait, or a wrong count of arrivals or bytes.",
     "Run on the emulator first, with few SMs so that each block gets several tiles.",
     R"example(
const Kernel kernel([](Ref out) {
  const Ref buffer = shared({64, 64}, f32);
  store(buffer, iota({64, 64}, 0));
  store(out.tile({0, 0}, {64, 64}), load(buffer.transposed()));
});
kernel(Tensor::empty({64, 64}, f32, Device::emulator()));
)example",
     R"example(
const Kernel kernel([](Ref out) {
  const Ref buffer = shared({64, 64}, f32);
  store(buffer, iota({64, 64}, 0));
  sync_threads();
  store(out.tile({0, 0}, {64, 64}), load(buffer.transposed()));
});
kernel(Tensor::empty({64, 64}, f32, Device::emulator()));
)example"},
    {
        ErrorCode::internal,
        "Smalt broke one of its own rules.",
        "The compiler verifies its work after every pass, and stops rather than emit a wrong kernel.",
        "A fault in Smalt, never in the kernel.",
        "Please report it, with the kernel and its arguments' types.",
    },
};
static_assert(std::size(kCatalogue) == static_cast<size_t>(ErrorCode::internal) + 1);

}  // namespace

std::span<const Explanation> catalogue() { return kCatalogue; }

const Explanation& explain(std::string_view code) {
  const Explanation* found =
      std::ranges::find(kCatalogue, code, [](const Explanation& entry) { return name_of(entry.code); });
  if (found == std::end(kCatalogue))
    fail(ErrorCode::invalid_argument, {}, fmt::format("there is no error code '{}'", code),
         "`smalt explain` lists them");
  return *found;
}

std::string to_string(const Explanation& entry) {
  std::string text =
      fmt::format("## {}\n\n{} {}\n\nUsual causes: {}\n\nPrevention: {}\n", name_of(entry.code),
                  entry.summary, entry.explanation, entry.causes, entry.prevention);
  if (!entry.failing.empty())
    text += fmt::format("\nThis fails:\n\n```cpp{}```\n\nThis works:\n\n```cpp{}```\n", entry.failing,
                        entry.mended);
  return text;
}

}  // namespace smalt
