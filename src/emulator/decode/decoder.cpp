#include "emulator/decode/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emulator/decode/builder.h"
#include "emulator/machine/cluster.h"

namespace smalt::emulator {
namespace {

using Operand = syntax::Operand;

struct SpecialName {
  std::string_view name;
  Special special;
  bool has_axes = false;
};

constexpr auto kSpecials = std::to_array<SpecialName>({
    {"%tid", Special::thread, true},
    {"%ntid", Special::block_size, true},
    {"%ctaid", Special::block, true},
    {"%nctaid", Special::grid_size, true},
    {"%clusterid", Special::cluster, true},
    {"%nclusterid", Special::cluster_count, true},
    {"%cluster_ctaid", Special::block_in_cluster, true},
    {"%cluster_nctaid", Special::cluster_size, true},
    {"%cluster_ctarank", Special::rank},
    {"%cluster_nctarank", Special::rank_count},
    {"%laneid", Special::lane},
    {"%warpid", Special::warp},
    {"%nwarpid", Special::warp_limit},
    {"%smid", Special::multiprocessor},
    {"%nsmid", Special::multiprocessor_count},
    {"%lanemask_eq", Special::lanes_equal},
    {"%lanemask_lt", Special::lanes_below},
    {"%lanemask_le", Special::lanes_to},
    {"%lanemask_ge", Special::lanes_from},
    {"%lanemask_gt", Special::lanes_above},
    {"%dynamic_smem_size", Special::dynamic_shared_bytes},
    {"%total_smem_size", Special::total_shared_bytes},
});

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::optional<uint64_t> literal_bits(const Operand& operand, const Type& type) {
  const bool is_single = operand.kind == Operand::Kind::f32;
  if (operand.kind == Operand::Kind::integer) {
    if (type.kind == Type::Kind::predicate) return operand.value != 0 ? 1 : 0;
    const bool is_real = type.is_float() && type.bits >= 32 && type.count == 1;
    return is_real ? from_real(type, static_cast<int64_t>(operand.value)) : operand.value;
  }
  if (!is_single && operand.kind != Operand::Kind::f64) return std::nullopt;
  if (type.total_bits() == (is_single ? 32 : 64)) return operand.value;
  return from_real(type.is_float() ? type : type_named(is_single ? "f64" : "f32"),
                   to_real(type_named(is_single ? "f32" : "f64"), operand.value));
}

Decoder::Decoder(Builder& builder, const syntax::Statement& statement)
    : builder_(builder),
      statement_(statement),
      modifiers_(split(statement.text, '.')),
      end_(statement.operands.size()) {
  if (!statement.guard.empty()) guard_ = resolve_name(statement.guard[0], type_named("pred")).slot;
  instruction_ = blank_instruction();
}

Instruction Decoder::blank_instruction() const {
  return {.guard = guard_,
          .guard_flip = !statement_.guard.empty() && statement_.guard[0].is_negated ? kAllLanes : 0,
          .line = statement_.line,
          .source_file = statement_.source.file,
          .source_line = statement_.source.line,
          .opcode = std::string(statement_.text)};
}

void Decoder::fail(const std::string& message) const {
  builder_.fail(fmt::format("{}: {}", opcode(), message));
}

void Decoder::unsupported(const std::string& detail) const {
  builder_.fail(
      fmt::format("the emulator does not support {}{}{}", opcode(), detail.empty() ? "" : ": ", detail),
      ErrorCode::unsupported_ptx);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

void Decoder::require(Words modifiers) {
  for (std::string_view modifier : modifiers) {
    if (!take(modifier)) unsupported(fmt::format("expected .{}", modifier));
  }
}

int Decoder::take_one_of(Words modifiers) {
  const auto* found = std::find_if(modifiers.begin(), modifiers.end(), [&](auto word) { return take(word); });
  return found != modifiers.end() ? static_cast<int>(found - modifiers.begin()) : -1;
}

int Decoder::require_one_of(Words modifiers) {
  const int position = take_one_of(modifiers);
  if (position < 0) unsupported(fmt::format("expected a modifier such as .{}", *modifiers.begin()));
  return position;
}

std::string_view Decoder::take_starting(std::string_view prefix) {
  for (std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier;
  }
  return {};
}

const Type& Decoder::take_type(std::string_view allowed) {
  const auto found = std::find_if(modifiers_.begin(), modifiers_.end(), find_type);
  if (found == modifiers_.end()) unsupported("expected a type that it knows");
  const Type& type = type_named(*found);
  const std::vector<std::string_view> names = split(allowed, ' ');
  if (!names.empty() && std::find(names.begin(), names.end(), type.name) == names.end()) {
    unsupported(fmt::format("the type .{} is not one of {}", type.name, allowed));
  }
  modifiers_.erase(found);
  return type;
}

Space Decoder::take_space() {
  if (take_one_of({"shared", "shared::cta"}) >= 0) return Space::shared;
  if (take("shared::cluster")) return Space::shared_cluster;
  if (take("local")) return Space::local;
  return take_one_of({"global", "const", "param", "param::entry", "param::func"}) >= 0 ? Space::global
                                                                                       : Space::generic;
}

Ordering Decoder::take_ordering(Ordering fallback) {
  Ordering ordering = fallback;
  if (const int semantics = take_one_of({"relaxed", "acquire", "release", "acq_rel", "sc"}); semantics >= 0) {
    ordering.acquires = semantics == 1 || semantics >= 3;
    ordering.releases = semantics >= 2;
  }
  constexpr std::array kScopes{Scope::block, Scope::cluster};
  if (const int scope = take_one_of({"cta", "cluster", "gpu", "sys", "gl", "volatile"}); scope >= 0) {
    ordering.scope = scope < kScopes.size() ? kScopes[scope] : Scope::device;
  }
  instruction_.scope = ordering.scope;
  return ordering;
}

int Decoder::take_vector_size() { return 1 << (take_one_of({"v2", "v4", "v8"}) + 1); }

void Decoder::skip_cache_hints() {
  if (take("L2::cache_hint") && operands_left() > 0) --end_;
  take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  while (!take_starting("L1::").empty() || !take_starting("L2::").empty()) continue;
}

void Decoder::require_architecture(int number) const {
  if (builder_.code().architecture < number) {
    fail(fmt::format("needs sm_{} or later, but the target is {}", number, builder_.target()));
  }
}

const Operand& Decoder::peek_operand() const {
  if (operands_left() == 0) fail("an operand is missing");
  return statement_.operands[next_];
}

const Operand& Decoder::next_operand() {
  const Operand& operand = peek_operand();
  ++next_;
  return operand;
}

bool Decoder::is_predicate(const Operand& operand) {
  const std::optional<Symbol> symbol = builder_.find(operand.name);
  return symbol && symbol->kind == Symbol::Kind::reg && symbol->size == 1;
}

Register Decoder::constant(uint64_t value, int bits) {
  return builder_.preset(Preset::Kind::constant, 0, value, bits == 1 ? 1 : std::max(bits, 32));
}

Register Decoder::emit_helper(int bits, std::function<void(Warp&, LaneMask, Register)> effect,
                              std::vector<Register> sources) {
  const Register value = builder_.new_register(bits, "a temporary");
  Instruction helper = blank_instruction();
  helper.is_pure = true;
  helper.is_continuation = true;
  helper.results = {value};
  helper.sources = std::move(sources);
  helper.effect = [value, effect = std::move(effect)](Warp& warp, LaneMask lanes) {
    effect(warp, lanes, value);
  };
  builder_.emit(std::move(helper));
  return value;
}

Register Decoder::resolve_special(std::string_view name, const Type& type) {
  const int bits = std::max(type.total_bits(), 32);
  if (name == "WARP_SZ") return constant(kWarpSize, bits);
  if (name == "%gridid" || name.starts_with("%envreg")) return constant(0, bits);
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer" || name == "%globaltimer_lo") {
    const auto read_clock = [](Warp& warp, LaneMask lanes, Register value) {
      warp.fill(value, lanes, warp.block.cluster.read_clock());
    };
    return emit_helper(bits, read_clock, {});
  }
  for (const SpecialName& known : kSpecials) {
    for (int axis = 0; axis < (known.has_axes ? 3 : 1); ++axis) {
      if (name.starts_with(known.name) &&
          name.substr(known.name.size()) == (known.has_axes ? std::array{".x", ".y", ".z"}[axis] : "")) {
        return builder_.preset(Preset::Kind::special, static_cast<uint32_t>(known.special), axis, bits);
      }
    }
  }
  fail(fmt::format("{} is neither declared nor a special register that the emulator has", name));
}

Register Decoder::resolve_name(const Operand& operand, const Type& type) {
  const std::optional<Symbol> symbol = builder_.find(operand.name);
  const bool is_register = symbol && symbol->kind == Symbol::Kind::reg;
  const int bits = type.total_bits();
  if ((bits == 1) != (is_register && symbol->size == 1) ||
      (is_register && (symbol->size < bits || symbol->size > 64))) {
    fail(fmt::format("{} is not a register of type .{}", operand.name, type.name));
  }
  if (!symbol) return resolve_special(operand.name, type);
  const int address_bits = std::max(bits, 32);
  using enum Preset::Kind;
  switch (symbol->kind) {
    case Symbol::Kind::reg:
      has_wider_register_ |= symbol->size > bits;
      return {symbol->index, static_cast<uint8_t>(symbol->size)};
    case Symbol::Kind::local: return Decoder::constant(symbol->index + operand.value, address_bits);
    case Symbol::Kind::shared:
      return builder_.preset(shared_variable, symbol->index, operand.value, address_bits);
    case Symbol::Kind::global:
      return builder_.preset(global_variable, symbol->index, operand.value, address_bits);
    case Symbol::Kind::parameter:
      return builder_.preset(parameter_block, 0, symbol->index + operand.value, address_bits);
    default: fail(fmt::format("the label {} is not a value", operand.name));
  }
}

Register Decoder::resolve(const Operand& operand, const Type& type) {
  if (const auto bits = literal_bits(operand, type)) return constant(*bits, type.total_bits());
  if (operand.kind == Operand::Kind::vector && operand.parts.size() == 1)
    return resolve(operand.parts[0], type);
  if (operand.kind != Operand::Kind::name) fail("expected a register or a number");
  const Register reg = resolve_name(operand, type);
  const bool is_displaced =
      operand.value != 0 && builder_.find(operand.name).value_or(Symbol{}).kind == Symbol::Kind::reg;
  if (!operand.is_negated && !is_displaced) return reg;
  const auto adjust = [reg, offset = operand.value](Warp& warp, LaneMask lanes, Register value) {
    for (int lane : each_bit(lanes))
      warp.write(value, lane, (warp.read(reg, lane) ^ (reg.bits == 1 ? 1 : 0)) + offset);
  };
  return emit_helper(reg.bits, adjust, {reg});
}

Register Decoder::result(const Operand& operand, const Type& type) {
  Register reg{kSinkSlot, static_cast<uint8_t>(type.total_bits())};
  if (operand.kind == Operand::Kind::vector && operand.parts.size() == 1)
    return result(operand.parts[0], type);
  if (operand.name != "_") {
    const std::optional<Symbol> symbol = builder_.find(operand.name);
    if (!symbol || symbol->kind != Symbol::Kind::reg) {
      fail(fmt::format("the result '{}' is not a declared register", operand.name));
    }
    reg = resolve_name(operand, type);
  }
  return instruction_.results.emplace_back(reg);
}

Register Decoder::source(const Operand& operand, const Type& type) {
  return instruction_.sources.emplace_back(resolve(operand, type));
}

Register Decoder::demand(const Operand& operand, const Type& type) {
  return instruction_.demands.emplace_back(resolve(operand, type));
}

std::vector<Operand> Decoder::elements(size_t count) {
  const Operand& operand = next_operand();
  std::vector<Operand> parts = operand.kind == Operand::Kind::vector ? operand.parts : std::vector{operand};
  if (parts.size() != count)
    fail(fmt::format("an operand has {} elements, but needs {}", parts.size(), count));
  return parts;
}

std::vector<Register> Decoder::results(const Type& type, size_t count) {
  std::vector<Register> registers;
  for (const Operand& element : elements(count)) registers.push_back(result(element, type));
  return registers;
}

std::vector<Register> Decoder::sources(const Type& type, size_t count) {
  std::vector<Register> registers;
  for (const Operand& element : elements(count)) registers.push_back(source(element, type));
  return registers;
}

std::array<Register, 2> Decoder::halves(const Operand& operand) {
  const std::optional<Symbol> symbol = builder_.find(operand.name);
  if (!symbol || symbol->kind != Symbol::Kind::reg || symbol->size != 128)
    fail("expected a register of type .b128");
  return {{{symbol->index, 64}, {symbol->index + 2, 64}}};
}

std::pair<Register, Register> Decoder::result_pair(const Type& first) {
  const Operand& operand = next_operand();
  if (operand.kind != Operand::Kind::pair) return {result(operand, first), {kSinkSlot, 1}};
  return {result(operand.parts[0], first), result(operand.parts[1], type_named("pred"))};
}

Address Decoder::address(Space space) {
  const Operand& brackets = next_operand();
  if (brackets.kind != Operand::Kind::address || brackets.parts.empty())
    fail("expected an address in brackets");
  Operand base = brackets.parts[0];
  const std::optional<Symbol> symbol = builder_.find(base.name);
  const int64_t offset = symbol ? std::exchange(base.value, 0) : 0;
  if (symbol && symbol->kind == Symbol::Kind::local) {
    if (window_of(space) == kSharedWindow) fail(fmt::format("{} is not in shared memory", base.name));
    space = Space::local;
  }
  if (symbol && symbol->kind == Symbol::Kind::shared && space == Space::generic) space = Space::shared;
  const bool is_short = space != Space::generic && space != Space::global;
  return {demand(base, type_named(is_short ? "b32" : "b64")), offset, space};
}

Address Decoder::destination(Space space) {
  const Address target = address(space);
  if (window_of(target.space) == 0) builder_.roles().written_pointers.push_back(target.base);
  return target;
}

uint64_t Decoder::immediate(uint64_t limit) {
  const Operand& operand = next_operand();
  if (operand.kind != Operand::Kind::integer) fail("expected a constant integer");
  if (operand.value > limit) fail(fmt::format("the constant {} is above {}", operand.value, limit));
  return operand.value;
}

Register Decoder::members() {
  instruction_.gather = Gather::members;
  return instruction_.members = demand(type_named("b32"));
}

void Decoder::compute(LaneFunction function, std::string_view opcode) {
  const std::vector<Register>& sources = instruction_.sources;
  const Register result = instruction_.results.at(0);
  instruction_.is_pure = true;
  instruction_.definition = function;
  if (!has_wider_register_ && sources.size() <= 3) instruction_.kernel = find_lane_kernel(opcode);
  if (instruction_.kernel != nullptr) {
    instruction_.kernel_slots = {result.slot, kTrueSlot, kTrueSlot, kTrueSlot};
    for (size_t index = 0; index < sources.size(); ++index)
      instruction_.kernel_slots[index + 1] = sources[index].slot;
    return;
  }
  perform([function = std::move(function), sources, result](Warp& warp, LaneMask lanes) {
    LaneSources values{};
    for (int lane : each_bit(lanes)) {
      for (size_t index = 0; index < sources.size(); ++index) values[index] = warp.read(sources[index], lane);
      warp.write(result, lane, function(values));
    }
  });
}

void Decoder::move(Register to, Register from) {
  instruction_.results = {to};
  instruction_.sources = {from};
  instruction_.is_move = true;
  instruction_.is_partwise = true;
  const std::string_view kernel = to.bits == 1 ? "mov.pred" : (to.bits <= 32 ? "mov.b32" : "mov.b64");
  compute([](const LaneSources& x) { return x[0]; }, to.bits <= 32 || from.bits > 32 ? kernel : "");
}

void Decoder::next_step() {
  instruction_.is_continuation = steps_++ > 0;
  builder_.emit(std::exchange(instruction_, blank_instruction()));
}

void Decoder::require_no_modifiers() const {
  if (!modifiers_.empty()) unsupported(fmt::format("it lacks the modifier .{} here", modifiers_.front()));
}

void Decoder::finish() {
  require_no_modifiers();
  if (operands_left() > 0) fail("there are too many operands");
  if (instruction_.kernel != nullptr || instruction_.effect || instruction_.control != Control::next)
    next_step();
}

}  // namespace smalt::emulator
