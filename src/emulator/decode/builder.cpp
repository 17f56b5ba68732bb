#include "emulator/decode/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "emulator/decode/decoder.h"
#include "emulator/instructions/instruction_set.h"
#include "emulator/limits.h"
#include "support/arithmetic.h"

namespace smalt::emulator {

using Kind = syntax::Statement::Kind;

std::string Code::place(uint32_t pc) const {
  const Instruction& instruction = instructions[pc];
  for (const auto& [index, name] : files) {
    if (index == instruction.source_file && instruction.source_line > 0) {
      return fmt::format("{}:{}", name, instruction.source_line);
    }
  }
  return fmt::format("{}:{}", source_name, instruction.line);
}

std::string Code::describe(uint32_t pc) const {
  const std::string authors = place(pc);
  const std::string own = fmt::format("{}:{}", source_name, instructions[pc].line);
  return fmt::format("{} at {}{}", instructions[pc].opcode, authors, authors == own ? "" : " (" + own + ")");
}

Builder::Builder(const syntax::Module& module, std::string_view source_name) : module_(module) {
  code_.source_name = source_name;
  code_.files.assign(module.files.begin(), module.files.end());
  code_.slot_names.resize(kFirstFreeSlot);
  for (const syntax::Function& function : module.functions) {
    if (function.is_defined && !function.is_entry) callees_.emplace(function.name, &function);
  }
  const std::string_view digits = module.target.substr(module.target.find('_') + 1);
  std::from_chars(digits.begin(), digits.end(), code_.architecture);
}

void Builder::fail(const std::string& message, ErrorCode code) const {
  throw Error(code, line_ > 0 ? fmt::format("{}:{}", code_.source_name, line_) : code_.source_name, message);
}

const syntax::Function& Builder::find_entry(std::string_view entry) const {
  std::string known;
  for (const syntax::Function& function : module_.functions) {
    if (!function.is_entry || !function.is_defined) continue;
    if (function.name == entry) return function;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", function.name);
  }
  fail(fmt::format("there is no kernel named '{}'; the module has: {}", entry,
                   known.empty() ? "none" : known));
}

Code Builder::build(std::string_view entry) {
  const syntax::Function& kernel = find_entry(entry);
  read_directives(kernel);
  scopes_.emplace_back();
  for (const syntax::Variable& variable : module_.variables) declare(variable);
  declare_parameters(kernel);
  build_block(kernel.body);
  emit({.control = Control::exit, .is_continuation = true, .line = line_, .opcode = "ret"});

  for (Instruction& instruction : code_.instructions) {
    if (instruction.control == Control::branch) instruction.target = labels_[instruction.target];
  }
  analyze_data_flow(code_, roles_);
  return std::move(code_);
}

void Builder::read_directives(const syntax::Function& kernel) {
  const auto extents = [&](std::string_view name) {
    const auto found = kernel.directives.find(name);
    if (found == kernel.directives.end()) return Dim3{};
    if (found->second.empty() || found->second.size() > 3)
      fail(fmt::format(".{} takes 1 to 3 numbers", name));
    Dim3 result{1, 1, 1};
    std::copy(found->second.begin(), found->second.end(), result.begin());
    return result;
  };
  code_.required_block = extents("reqntid");
  code_.required_cluster = extents("reqnctapercluster");
  code_.max_threads = std::max(volume(extents("maxntid")), volume(code_.required_block));
  code_.registers_per_thread = std::min<uint32_t>(extents("maxnreg")[0], 256);
  code_.min_blocks = std::clamp<uint32_t>(extents("minnctapersm")[0], 1, 32);
}

void Builder::declare_parameters(const syntax::Function& kernel) {
  scopes_.emplace_back();
  function_scope_ = 1;
  for (const syntax::Variable& declaration : kernel.parameters) {
    line_ = declaration.line;
    const Variable parameter = lay_out(declaration);
    const uint64_t offset = round_up(code_.parameter_bytes, parameter.alignment);
    if (offset + parameter.size > limits::kParameterBytes) {
      fail(fmt::format("the parameters take more than {} bytes", limits::kParameterBytes),
           ErrorCode::limit_exceeded);
    }
    const ParameterSlot slot{static_cast<uint32_t>(offset), static_cast<uint32_t>(parameter.size)};
    code_.parameters.push_back(slot);
    code_.parameter_bytes = slot.offset + slot.size;
    scopes_.back().symbols[declaration.name] = {Symbol::Kind::parameter, slot.offset, slot.size};
  }
}

Variable Builder::lay_out(const syntax::Variable& declaration) {
  const Type* type = find_type(declaration.type);
  if (type == nullptr || type->bytes() == 0) {
    fail(fmt::format("the emulator lacks variables of type .{}", declaration.type),
         ErrorCode::unsupported_ptx);
  }
  Variable variable{.name = std::string(declaration.name),
                    .size = declaration.elements * type->bytes(),
                    .alignment = std::max<uint64_t>(declaration.alignment, type->bytes()),
                    .is_writable = declaration.space != "const",
                    .is_dynamic = declaration.elements == 0};
  if (declaration.initializer.size() > declaration.elements) fail(variable.name + " has too many values");
  for (const syntax::Operand& value : declaration.initializer) {
    const std::optional<uint64_t> bits = literal_bits(value, *type);
    if (!bits) fail("the emulator lacks the initial value of " + variable.name, ErrorCode::unsupported_ptx);
    const auto* bytes = reinterpret_cast<const std::byte*>(&*bits);
    variable.initial.insert(variable.initial.end(), bytes, bytes + type->bytes());
  }
  return variable;
}

void Builder::declare(const syntax::Variable& declaration) {
  NameScope& scope = scopes_.back();
  (declaration.numbered > 0 ? scope.numbered : scope.declared)[declaration.name] = &declaration;
}

Symbol Builder::allocate(const syntax::Variable& declaration, std::string_view name) {
  if (declaration.space == "reg") {
    const Type* type = find_type(declaration.type);
    if ((type == nullptr && declaration.type != "b128") || declaration.elements != 1) {
      fail(fmt::format("the emulator lacks registers such as {}, of type .{}", name, declaration.type),
           ErrorCode::unsupported_ptx);
    }
    const Register reg = new_register(type != nullptr ? type->total_bits() : 128, name);
    return {Symbol::Kind::reg, reg.slot, reg.bits};
  }
  // A function that is inlined twice still has one of each of these.
  if (const auto known = static_variables_.find(&declaration); known != static_variables_.end()) {
    return known->second;
  }
  Variable variable = lay_out(declaration);
  if (declaration.space == "local" || declaration.space == "param") {
    const uint64_t offset = round_up(code_.local_bytes, std::max<uint64_t>(variable.alignment, 16));
    if (offset + variable.size > limits::kLocalBytes) {
      fail(fmt::format("a thread needs more than {} bytes of local memory", limits::kLocalBytes),
           ErrorCode::limit_exceeded);
    }
    code_.local_bytes = offset + variable.size;
    return {Symbol::Kind::local, static_cast<uint32_t>(offset), static_cast<uint32_t>(variable.size)};
  }
  const bool is_shared = declaration.space == "shared";
  global_bytes_ += is_shared ? 0 : variable.size + variable.alignment;
  if (global_bytes_ > limits::kVariableBytes) {
    fail(fmt::format("the module's variables take more than {} bytes", limits::kVariableBytes),
         ErrorCode::limit_exceeded);
  }
  auto& variables = is_shared ? code_.shared_variables : code_.global_variables;
  variables.push_back(std::move(variable));
  return static_variables_[&declaration] = {is_shared ? Symbol::Kind::shared : Symbol::Kind::global,
                                            static_cast<uint32_t>(variables.size() - 1)};
}

std::optional<Symbol> Builder::find_in(NameScope& scope, std::string_view name) {
  if (const auto found = scope.symbols.find(name); found != scope.symbols.end()) return found->second;
  if (const auto found = scope.declared.find(name); found != scope.declared.end()) {
    return scope.symbols[name] = allocate(*found->second, name);
  }
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  const auto family = scope.numbered.find(name.substr(0, stem));
  uint64_t number = UINT64_MAX;
  std::from_chars(name.begin() + stem, name.end(), number);
  if (family == scope.numbered.end() || number >= family->second->numbered) return std::nullopt;
  return scope.symbols[name] = allocate(*family->second, name);
}

std::optional<Symbol> Builder::find(std::string_view name) {
  for (size_t index = scopes_.size(); index-- > function_scope_;) {
    if (const auto symbol = find_in(scopes_[index], name)) return symbol;
  }
  return find_in(scopes_.front(), name);
}

Register Builder::new_register(int bits, std::string_view name) {
  const Register reg{code_.slot_count, static_cast<uint8_t>(bits)};
  code_.slot_count += ceil_div(bits, 32);
  if (code_.slot_count > limits::kRegisters) {
    fail(fmt::format("the kernel uses more than {} registers and constants", limits::kRegisters),
         ErrorCode::limit_exceeded);
  }
  code_.slot_names.resize(code_.slot_count, std::string(name));
  return reg;
}

Register Builder::preset(Preset::Kind kind, uint32_t index, uint64_t value, int bits) {
  const auto [entry, is_new] = presets_.try_emplace({kind, index, value, bits});
  if (is_new) {
    entry->second = new_register(bits, "a constant");
    code_.presets.push_back({entry->second, kind, index, value});
  }
  return entry->second;
}

Register Builder::carry() {
  if (!carry_) carry_ = new_register(32, "the carry");
  return *carry_;
}

void Builder::emit(Instruction instruction) {
  if (code_.instructions.size() + 1 >= limits::kInstructions) {
    fail(fmt::format("the kernel has more than {} instructions", limits::kInstructions),
         ErrorCode::limit_exceeded);
  }
  code_.instructions.push_back(std::move(instruction));
}

uint32_t Builder::new_label() {
  labels_.push_back(0);
  return labels_.size() - 1;
}

void Builder::build_block(const std::vector<syntax::Statement>& body) {
  if (scopes_.size() > 2 * limits::kNesting) {
    fail("the calls recurse, or are too deep to inline", ErrorCode::limit_exceeded);
  }
  NameScope& scope = scopes_.emplace_back();
  for (const syntax::Statement& statement : body) {
    if (statement.kind != Kind::label && statement.kind != Kind::branch_targets) continue;
    line_ = statement.line;
    const Symbol label{statement.kind == Kind::label ? Symbol::Kind::label : Symbol::Kind::targets,
                       new_label(), 0, &statement};
    if (!scope.symbols.emplace(statement.text, label).second) {
      fail(fmt::format("the label {} stands twice", statement.text));
    }
  }
  for (const syntax::Statement& statement : body) {
    line_ = statement.line;
    if (statement.kind == Kind::label) place_label(scope.symbols.at(statement.text).index);
    if (statement.kind == Kind::block) build_block(statement.body);
    for (const syntax::Variable& variable : statement.variables) declare(variable);
    if (statement.kind == Kind::instruction) {
      Decoder decoder(*this, statement);
      decode_instruction(decoder);
    }
  }
  scopes_.pop_back();
}

void Builder::inline_call(std::string_view name, const std::vector<Symbol>& results,
                          const std::vector<Symbol>& arguments) {
  const auto found = callees_.find(name);
  if (found == callees_.end()) {
    fail(fmt::format("the emulator cannot call {}, which is not a function of this module", name),
         ErrorCode::unsupported_ptx);
  }
  const syntax::Function* callee = found->second;
  inlined_bytes_ += callee->text_bytes;
  if (inlined_bytes_ > limits::kInlinedBytes) {
    fail(fmt::format("the calls inline more than {} bytes of PTX", limits::kInlinedBytes),
         ErrorCode::limit_exceeded);
  }
  if (results.size() != callee->results.size() || arguments.size() != callee->parameters.size()) {
    fail(fmt::format("the call does not match the parameters of {}", name));
  }
  const size_t caller_scope = std::exchange(function_scope_, scopes_.size());
  const std::optional<uint32_t> caller_return = std::exchange(return_label_, new_label());
  NameScope& scope = scopes_.emplace_back();
  for (size_t index = 0; index < results.size(); ++index)
    scope.symbols[callee->results[index].name] = results[index];
  for (size_t index = 0; index < arguments.size(); ++index) {
    scope.symbols[callee->parameters[index].name] = arguments[index];
  }
  build_block(callee->body);
  place_label(*return_label_);
  scopes_.pop_back();
  return_label_ = caller_return;
  function_scope_ = caller_scope;
}

}  // namespace smalt::emulator
