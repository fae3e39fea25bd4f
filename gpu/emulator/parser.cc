// Reads PTX's directives, declarations, labels and instructions.
#include "gpu/emulator/parser.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "gpu/emulator/instructions/decoder.h"
#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/ptx/control_flow.h"
#include "gpu/emulator/ptx/lexer.h"
#include "gpu/emulator/ptx/program_builder.h"
#include "gpu/emulator/ptx/syntax.h"

namespace hlod::emulator {
namespace {

// What fits into the windows of program.h.
constexpr uint64_t kMaxVariableBytes = 512 << 10;
constexpr size_t kMaxVariables = 2048;
constexpr uint64_t kMaxAlignment = 4096;
constexpr uint32_t kMaxRegisters = 1 << 24;

std::optional<uint64_t> ParseDigits(std::string_view digits, int base) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.begin(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<Term> ParseNumber(std::string_view text) {
  Term term{.text = text};
  std::optional<uint64_t> value;
  const char prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  if (prefix == 'f' || prefix == 'd') {
    term.kind = prefix == 'f' ? Term::kSingle : Term::kDouble;
    value = ParseDigits(text.substr(2), 16);
  } else if (text.find('.') != std::string_view::npos) {
    double number = 0;
    term.kind = Term::kDouble;
    if (std::from_chars(text.begin(), text.end(), number).ptr == text.end()) {
      value = std::bit_cast<uint64_t>(number);
    }
  } else {
    if (text.ends_with('U')) text.remove_suffix(1);
    value = prefix == 'x'   ? ParseDigits(text.substr(2), 16)
            : prefix == 'b' ? ParseDigits(text.substr(2), 2)
                            : ParseDigits(text, text.starts_with('0') ? 8 : 10);
  }
  if (!value) return std::nullopt;
  term.value = *value;
  return term;
}

std::optional<Space> FindSpace(std::string_view directive) {
  if (directive == ".global") return Space::kGlobal;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".const") return Space::kConst;
  return std::nullopt;
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  StatusOr<Program> Parse() && {
    while (!lexer_.Peek().empty()) RETURN_IF_ERROR(ParseModuleDirective());
    if (program().name.empty()) return Error("the module has no .entry");
    RETURN_IF_ERROR(ResolveBranches());
    MarkFirstGuesses(program());
    RankSegments(program());
    AllocateRegisters(program());
    return std::move(program());
  }

 private:
  // A name is keyed by the pair of braces that declares it.
  using ScopedName = std::pair<int, std::string_view>;
  template <typename T>
  using Names = absl::flat_hash_map<ScopedName, T>;

  struct RegisterRange {
    Term first;
    uint64_t count;
  };

  struct Branch {
    int segment;
    int scope;
    std::string_view label;
  };

  Program& program() { return builder_.program(); }

  template <typename... Args>
  Status Error(fmt::format_string<Args...> format, Args&&... args) const {
    return InvalidArgument("PTX line {}: {}", lexer_.line(),
                           fmt::format(format, std::forward<Args>(args)...));
  }

  Status Expect(std::string_view token) {
    if (lexer_.Take(token)) return OkStatus();
    return Error("expected `{}`, found `{}`", token, lexer_.Peek());
  }

  template <typename T>
  const T* Find(const Names<T>& names, int scope, std::string_view name) const {
    for (; scope >= 0; scope = parents_[scope]) {
      if (const auto found = names.find({scope, name}); found != names.end()) return &found->second;
    }
    return nullptr;
  }

  StatusOr<Term> ParseLiteral() {
    const bool negative = lexer_.Take("-");
    std::optional<Term> term = ParseNumber(lexer_.Peek());
    if (!term) return Error("expected a number, found `{}`", lexer_.Peek());
    lexer_.Next();
    if (negative && term->kind == Term::kInteger) {
      term->value = -term->value;
    } else if (negative) {
      term->value ^= (term->kind == Term::kSingle ? kF32 : kF64).sign_mask();
    }
    return *term;
  }

  StatusOr<uint64_t> ParseCount(uint64_t limit) {
    const std::optional<uint64_t> count = ParseDigits(lexer_.Peek(), 10);
    if (!count || *count > limit) {
      return Error("expected a number up to {}, found `{}`", limit, lexer_.Peek());
    }
    lexer_.Next();
    return *count;
  }

  StatusOr<DataType> ParseType() {
    const std::string_view token = lexer_.Peek();
    const auto type = token.starts_with('.') ? FindDataType(token.substr(1)) : std::nullopt;
    if (!type) return Error("expected a type, found `{}`", token);
    lexer_.Next();
    return *type;
  }

  Status ParseModuleDirective() {
    const std::string_view token = lexer_.Peek();
    if (lexer_.Take(".target")) return ParseTarget();
    if (token == ".version" || token == ".file") {
      lexer_.SkipLine();
      return OkStatus();
    }
    if (lexer_.Take(".address_size")) return Expect("64");
    if (lexer_.Take(".visible") || lexer_.Take(".weak")) return OkStatus();
    if (lexer_.Take(".entry")) return ParseEntry();
    const bool external = lexer_.Take(".extern");
    if (lexer_.Peek() == ".func") return Error("a function was not inlined into the kernel");
    const std::optional<Space> space = FindSpace(lexer_.Peek());
    if (!space || (external && space != Space::kShared)) {
      return Error("unknown directive `{}`", token);
    }
    lexer_.Next();
    RETURN_IF_ERROR(ParseVariable(*space, external));
    return Expect(";");
  }

  Status ParseTarget() {
    do {
      const std::string_view name = lexer_.Next();
      if (!name.starts_with("sm_") || !name.ends_with('a')) continue;
      program().only_sm = ParseDigits(name.substr(3, name.size() - 4), 10).value_or(0);
    } while (lexer_.Take(","));
    return OkStatus();
  }

  StatusOr<uint64_t> ParseAlignment() {
    if (!lexer_.Take(".align")) return 1;
    ASSIGN_OR_RETURN(const uint64_t alignment, ParseCount(kMaxAlignment));
    if (!std::has_single_bit(alignment)) return Error("an alignment is a power of two");
    return alignment;
  }

  Status ParseVariable(Space space, bool dynamic) {
    ASSIGN_OR_RETURN(uint64_t alignment, ParseAlignment());
    ASSIGN_OR_RETURN(const DataType type, ParseType());
    if (lexer_.Take(".ptr")) {
      if (FindSpace(lexer_.Peek())) lexer_.Next();
      RETURN_IF_ERROR(ParseAlignment().status());
    }
    const uint64_t element_bytes = (type.total_bits() + 7) / 8;
    alignment = std::max(alignment, element_bytes);
    const std::string_view name = lexer_.Next();
    uint64_t elements = dynamic ? 0 : 1;
    if (lexer_.Take("[")) {
      if (!dynamic) {
        ASSIGN_OR_RETURN(elements, ParseCount(kMaxVariableBytes / element_bytes));
      }
      RETURN_IF_ERROR(Expect("]"));
    }
    if (program().layout(space).variables.size() == kMaxVariables) {
      return Error("more than {} variables in one state space", kMaxVariables);
    }
    const Variable& variable =
        builder_.AddVariable(space, name, elements * element_bytes, alignment, dynamic);
    terms_[{scope_, name}] = {.kind = Term::kVariable, .space = space, .value = variable.address};
    const bool is_table = space == Space::kGlobal || space == Space::kConst;
    if (!is_table || !lexer_.Take("=")) return OkStatus();
    return ParseInitializer(
        type, std::span(program().layout(space).contents).subspan(variable.offset, variable.bytes));
  }

  Status ParseInitializer(DataType type, std::span<std::byte> contents) {
    const size_t element_bytes = (type.total_bits() + 7) / 8;
    const bool braced = lexer_.Take("{");
    do {
      ASSIGN_OR_RETURN(const Term term, ParseLiteral());
      const std::optional<uint64_t> bits = LiteralBits(term, type);
      if (!bits || contents.empty()) return Error("`{}` does not fit the variable", term.text);
      std::memcpy(contents.data(), &*bits, element_bytes);
      contents = contents.subspan(element_bytes);
    } while (braced && lexer_.Take(","));
    return braced ? Expect("}") : OkStatus();
  }

  Status ParseEntry() {
    if (!program().name.empty()) return Error("the module has a second .entry");
    program().name = lexer_.Next();
    if (lexer_.Take("(") && !lexer_.Take(")")) {
      do {
        RETURN_IF_ERROR(Expect(".param"));
        RETURN_IF_ERROR(ParseVariable(Space::kParam, false));
      } while (lexer_.Take(","));
      RETURN_IF_ERROR(Expect(")"));
    }
    while (lexer_.Peek() != "{") RETURN_IF_ERROR(ParseTuningDirective());
    do {
      RETURN_IF_ERROR(ParseBodyItem());
    } while (scope_ != 0);
    builder_.StartStatement(lexer_.line(), std::nullopt);
    builder_.segment().flow = Flow::kExit;
    return OkStatus();
  }

  Status ParseTuningDirective() {
    int64_t ignored = 0;
    int64_t* product = lexer_.Take(".reqntid")        ? &program().required_threads
                       : lexer_.Take(".maxntid")      ? &program().max_threads
                       : lexer_.Take(".minnctapersm") ? &ignored
                       : lexer_.Take(".maxnreg")      ? &program().max_registers
                                                      : nullptr;
    if (product == nullptr) return Error("unknown directive `{}`", lexer_.Peek());
    *product = 1;
    do {
      ASSIGN_OR_RETURN(const uint64_t factor, ParseCount(1024 / std::max<int64_t>(*product, 1)));
      *product *= factor;
    } while (lexer_.Take(","));
    return OkStatus();
  }

  Status ParseBodyItem() {
    const std::string_view token = lexer_.Peek();
    if (token.empty()) return Error("the kernel has no closing brace");
    if (token.starts_with('.')) return ParseBodyDirective();
    if (lexer_.Take("{")) {
      parents_.push_back(scope_);
      scope_ = parents_.size() - 1;
    } else if (lexer_.Take("}")) {
      scope_ = parents_[scope_];
    } else {
      return ParseLabelOrInstruction();
    }
    return OkStatus();
  }

  Status ParseBodyDirective() {
    if (lexer_.Peek() == ".loc") {
      lexer_.SkipLine();
      return OkStatus();
    }
    if (lexer_.Take(".pragma")) {
      ReadPragma(lexer_.Next());
    } else if (lexer_.Take(".reg")) {
      RETURN_IF_ERROR(ParseRegisters());
    } else if (const std::optional<Space> space = FindSpace(lexer_.Peek())) {
      lexer_.Next();
      RETURN_IF_ERROR(ParseVariable(*space, false));
    } else {
      return Error("unknown directive `{}`", lexer_.Peek());
    }
    return Expect(";");
  }

  void ReadPragma(std::string_view quoted) {
    constexpr std::string_view kUsedBytes = "\"used_bytes_mask ";
    if (!quoted.starts_with(kUsedBytes)) return;
    quoted.remove_prefix(kUsedBytes.size());
    if (const std::optional<Term> mask = ParseNumber(quoted.substr(0, quoted.find('"')))) {
      statement_.used_bytes = mask->value;
    }
  }

  Status ParseRegisters() {
    ASSIGN_OR_RETURN(const DataType type, ParseType());
    do {
      const ScopedName name{scope_, lexer_.Next()};
      Term term{.kind = Term::kRegister, .bits = type.total_bits()};
      if (lexer_.Take("<")) {
        ASSIGN_OR_RETURN(const uint64_t count,
                         ParseCount(kMaxRegisters - std::min(program().rows, kMaxRegisters)));
        term.reg = builder_.NewRegisters(type.wide(), count);
        ranges_[name] = {term, count};
        RETURN_IF_ERROR(Expect(">"));
      } else {
        term.reg = builder_.NewRegisters(type.wide(), 1);
        terms_[name] = term;
      }
    } while (lexer_.Take(","));
    return OkStatus();
  }

  Status ParseLabel(std::string_view name) {
    if (!lexer_.Take(".branchtargets")) {
      const bool added = labels_.try_emplace({scope_, name}, builder_.PlaceLabel()).second;
      return added ? OkStatus() : Error("label `{}` is defined twice", name);
    }
    std::vector<std::string_view>& table = branch_tables_[{scope_, name}];
    do {
      table.push_back(lexer_.Next());
    } while (lexer_.Take(","));
    return Expect(";");
  }

  Status ParseLabelOrInstruction() {
    statement_.line = lexer_.line();
    statement_.guard.reset();
    statement_.operands.clear();
    if (lexer_.Take("@")) {
      ASSIGN_OR_RETURN(statement_.guard, ParseTerm());
      if (statement_.guard->bits != 1) {
        return Error("`{}` is not a predicate", statement_.guard->text);
      }
    }
    statement_.mnemonic = lexer_.Next();
    if (!statement_.guard && lexer_.Take(":")) return ParseLabel(statement_.mnemonic);
    if (lexer_.Peek() != ";") {
      do {
        RETURN_IF_ERROR(ParseOperand(statement_.operands.emplace_back()));
      } while (lexer_.Take(","));
    }
    RETURN_IF_ERROR(Expect(";"));
    RETURN_IF_ERROR(DecodeStatement(statement_, builder_));
    statement_.used_bytes = ~0u;
    if (builder_.segment().flow == Flow::kBranch) {
      const int segment = program().segments.size() - 1;
      branches_.push_back({segment, scope_, statement_.operands.back().terms[0].text});
    }
    return OkStatus();
  }

  Status ParseOperand(Operand& operand) {
    const bool braced = lexer_.Take("{");
    const bool bracketed = !braced && lexer_.Take("[");
    do {
      ASSIGN_OR_RETURN(operand.terms.emplace_back(), ParseTerm());
    } while (!bracketed && lexer_.Take(braced ? "," : "|"));
    if (braced || operand.terms.size() > 1) operand.form = Operand::kList;
    if (braced) return Expect("}");
    const bool is_variable = operand.terms[0].kind == Term::kVariable;
    if ((bracketed || is_variable) && (lexer_.Take("+") || lexer_.Peek() == "-")) {
      ASSIGN_OR_RETURN(const Term offset, ParseLiteral());
      if (is_variable) {
        operand.terms[0].value += offset.value;
      } else {
        operand.offset = offset.value;
      }
    }
    if (!bracketed) return OkStatus();
    operand.form = Operand::kAddress;
    if (lexer_.Take(",")) {
      Operand coordinates;
      RETURN_IF_ERROR(ParseOperand(coordinates));
      std::ranges::copy(coordinates.terms, std::back_inserter(operand.terms));
    }
    return Expect("]");
  }

  StatusOr<Term> ParseTerm() {
    const bool negated = lexer_.Take("!");
    if (lexer_.Peek().empty() || lexer_.Peek() == "-" || IsDigit(lexer_.Peek()[0])) {
      return ParseLiteral();
    }
    const std::string_view name = lexer_.Next();
    Term term = Resolve(name);
    term.negated = negated;
    term.text = name;
    return term;
  }

  Term Resolve(std::string_view name) const {
    size_t digits = name.size();
    while (digits > 0 && IsDigit(name[digits - 1])) --digits;
    const std::optional<uint64_t> number = ParseDigits(name.substr(digits), 10);
    for (int scope = scope_; scope >= 0; scope = parents_[scope]) {
      const auto range = ranges_.find({scope, name.substr(0, digits)});
      if (number && range != ranges_.end() && *number < range->second.count) {
        Term term = range->second.first;
        term.reg.row += *number;
        return term;
      }
      if (const auto term = terms_.find({scope, name}); term != terms_.end()) return term->second;
    }
    return {.kind = Term::kName};
  }

  Status ResolveBranches() {
    for (const Branch& branch : branches_) {
      Segment& segment = program().segments[branch.segment];
      std::span<const std::string_view> labels(&branch.label, 1);
      if (const auto* table = Find(branch_tables_, branch.scope, branch.label)) labels = *table;
      for (const std::string_view label : labels) {
        const int* target = Find(labels_, branch.scope, label);
        if (target == nullptr) {
          return InvalidArgument("PTX line {}: unknown label `{}`", segment.line, label);
        }
        segment.targets.push_back(*target);
      }
    }
    return OkStatus();
  }

  Lexer lexer_;
  ProgramBuilder builder_;
  Statement statement_;  // Kept for its capacity.
  int scope_ = 0;
  std::vector<int> parents_ = {-1};
  Names<Term> terms_;
  Names<RegisterRange> ranges_;
  Names<int> labels_;
  Names<std::vector<std::string_view>> branch_tables_;
  std::vector<Branch> branches_;
};

}  // namespace

StatusOr<Program> ParsePtx(std::string_view text) { return Parser(text).Parse(); }

}  // namespace hlod::emulator
