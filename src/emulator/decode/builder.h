#pragma once

#include <smalt/error.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>

#include "emulator/decode/code.h"
#include "emulator/decode/data_flow.h"
#include "emulator/syntax/module.h"

namespace smalt::emulator {

/// What a name stands for.
struct Symbol {
  enum class Kind : uint8_t { reg, label, targets, parameter, global, shared, local };
  Kind kind;
  /// A register's slot, a label's or variable's index, or the offset of a parameter or local variable.
  uint32_t index = 0;
  uint32_t size = 0;  ///< A register's bits, or the bytes of a parameter or local variable.
  const syntax::Statement* statement = nullptr;  ///< The list of `targets`.
};

/// Turns one kernel of a module into `Code`: resolves names, gives out slots and inlines calls.
class Builder {
 public:
  Builder(const syntax::Module& module, std::string_view source_name);

  Code build(std::string_view entry);

  Code& code() { return code_; }
  std::string_view target() const { return module_.target; }

  std::optional<Symbol> find(std::string_view name);
  Register new_register(int bits, std::string_view name);
  Register preset(Preset::Kind kind, uint32_t index, uint64_t value, int bits);
  /// The carry of `add.cc`.
  Register carry();
  RegisterRoles& roles() { return roles_; }

  /// Appends an instruction. A branch's target is a label's index until the end of `build`.
  void emit(Instruction instruction);
  uint32_t new_label();
  void place_label(uint32_t label) { labels_[label] = code_.instructions.size(); }
  /// Where `ret` goes, or nothing in the kernel itself.
  std::optional<uint32_t> return_label() const { return return_label_; }
  void inline_call(std::string_view name, const std::vector<Symbol>& results,
                   const std::vector<Symbol>& arguments);

  /// Throws an `Error` at the current statement.
  [[noreturn]] void fail(const std::string& message, ErrorCode code = ErrorCode::invalid_ptx) const;

 private:
  struct NameScope {
    std::unordered_map<std::string_view, Symbol> symbols;
    /// Declarations that get their storage when first used.
    std::unordered_map<std::string_view, const syntax::Variable*> declared;
    std::unordered_map<std::string_view, const syntax::Variable*> numbered;
  };

  const syntax::Function& find_entry(std::string_view entry) const;
  std::optional<Symbol> find_in(NameScope& scope, std::string_view name);
  Variable lay_out(const syntax::Variable& declaration);
  Symbol allocate(const syntax::Variable& declaration, std::string_view name);
  void declare(const syntax::Variable& declaration);
  void declare_parameters(const syntax::Function& kernel);
  void read_directives(const syntax::Function& kernel);
  void build_block(const std::vector<syntax::Statement>& body);

  const syntax::Module& module_;
  std::unordered_map<std::string_view, const syntax::Function*> callees_;
  Code code_;
  int line_ = 0;
  size_t inlined_bytes_ = 0;
  uint64_t global_bytes_ = 0;
  std::deque<NameScope> scopes_;
  /// Scopes below this belong to callers, except for the module's.
  size_t function_scope_ = 0;
  std::vector<uint32_t> labels_;
  std::optional<uint32_t> return_label_;
  std::optional<Register> carry_;
  RegisterRoles roles_;
  std::map<const syntax::Variable*, Symbol> static_variables_;
  std::map<std::tuple<Preset::Kind, uint32_t, uint64_t, int>, Register> presets_;
};

}  // namespace smalt::emulator
