// Reads a module's header, computations and instructions, and resolves their names.
#include "compiler/formats/text/text_reader.h"

#include <algorithm>
#include <bitset>
#include <memory>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/attribute_table.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/text/attribute_reader.h"
#include "compiler/formats/text/literal_reader.h"
#include "compiler/formats/text/shape_reader.h"
#include "compiler/hlo/verifier.h"

namespace hlod::formats {
namespace {

using Position = Scanner::Position;

// These bear on no result.
constexpr std::string_view kIgnoredModuleAttributes[] = {
    "alias_passthrough_params",
    "allow_spmd_sharding_propagation_to_output",
    "allow_spmd_sharding_propagation_to_parameters",
    "debug_attributes",
    "frontend_attributes",
    "is_scheduled",
    "origin_recovery_table",
};
constexpr std::string_view kIgnoredInstructionAttributes[] = {
    "backend_config", "frontend_attributes", "origin", "parameter_replication",
    "sharding",       "statistics",
};

bool IsAmong(std::span<const std::string_view> keys, std::string_view key) {
  return std::ranges::find(keys, key) != keys.end();
}

// Whether nothing but the written shape says what the operation gives.
bool NeedsShape(Opcode opcode) {
  using enum Opcode;
  constexpr Opcode kOpen[] = {kAllGather,
                              kAllGatherStart,
                              kAsyncStart,
                              kBitcast,
                              kBitcastConvert,
                              kBroadcast,
                              kConstant,
                              kConvert,
                              kCustomCall,
                              kDynamicReshape,
                              kInfeed,
                              kIota,
                              kParameter,
                              kRecv,
                              kReduceScatter,
                              kReshape,
                              kRng,
                              kRngBitGenerator,
                              kRngGetAndUpdateState,
                              kStochasticConvert};
  return std::ranges::find(kOpen, opcode) != std::end(kOpen);
}

// `add-start` is an async-start of a computation that holds an `add`.
struct Spelling {
  Opcode opcode = Opcode::kTuple;
  std::optional<Opcode> wrapped;
};

std::optional<Spelling> FindSpelling(std::string_view name) {
  if (const auto opcode = OpcodeFromName(name)) return Spelling{*opcode};
  constexpr std::pair<std::string_view, Opcode> kSuffixes[] = {{"-start", Opcode::kAsyncStart},
                                                               {"-update", Opcode::kAsyncUpdate},
                                                               {"-done", Opcode::kAsyncDone}};
  for (const auto& [suffix, opcode] : kSuffixes) {
    if (!name.ends_with(suffix)) continue;
    const auto wrapped = OpcodeFromName(name.substr(0, name.size() - suffix.size()));
    if (wrapped) return Spelling{opcode, opcode == Opcode::kAsyncStart ? wrapped : std::nullopt};
  }
  return std::nullopt;
}

// A computation while it is read.
struct Scope {
  std::unique_ptr<Computation> computation = std::make_unique<Computation>();
  absl::flat_hash_map<std::string_view, Instruction*> names;
  // In a module that is a lone instruction, operands with a shape become its parameters.
  bool declares_operands = false;
  int64_t declared_operands = 0;
};

// What the header says of the entry computation, kept until that has been read.
struct Header {
  bool present = false;
  bool has_signature = false;
  std::vector<Alias> aliases;
  Position aliases_position = nullptr;
};

class TextReader {
 public:
  TextReader(std::string_view text, const ReadLimits& limits)
      : in_(text, limits.max_nesting), limits_(limits), budget_(limits) {}

  StatusOr<Module> Read() {
    ReadHeader();
    frames_ = ReadFrameTables(in_);
    if (in_.ok() && in_.AtEnd()) return NoComputation();
    do {
      if (!header_.present && module_.entry == nullptr && AtInstruction()) {
        ReadBareInstructions();
      } else {
        ReadComputation();
      }
    } while (!in_.AtEnd());
    RETURN_IF_ERROR(in_.status());

    if (module_.entry == nullptr) module_.entry = module_.computations.back().get();
    if (!header_.present) module_.name = module_.entry->name;
    if (!header_.has_signature) TakeSignatureFromEntry(module_);
    in_.Check(header_.aliases_position, SetDonations(module_, header_.aliases));
    RETURN_IF_ERROR(in_.status());
    return std::move(module_);
  }

 private:
  void ReadHeader() {
    header_.present = in_.AcceptWord("HloModule");
    if (!header_.present) return;
    // Front ends put more into this name than into others: `jit_<lambda>`.
    const std::string_view rest = in_.rest();
    const std::string_view name = rest.substr(0, rest.find_first_of(", \t\r\n/"));
    if (name.empty()) in_.FailExpected("the module's name");
    in_.MoveTo(name.data() + name.size());
    module_.name = name.substr(name.starts_with('%') ? 1 : 0);
    while (in_.Accept(',')) ReadModuleAttribute();
  }

  void ReadModuleAttribute() {
    const Position start = in_.position();
    const std::string_view key = ReadKey();
    if (key == "entry_computation_layout") {
      header_.has_signature = true;
      in_.Expect('{');
      module_.parameter_shapes.clear();
      in_.List('(', ')', [&] { module_.parameter_shapes.push_back(ReadShape(in_)); });
      in_.Expect("->");
      module_.result_shape = ReadShape(in_);
      in_.Expect('}');
    } else if (key == "input_output_alias" || key == "buffer_donor") {
      header_.aliases_position = start;
      for (Alias& alias : ReadAliases(in_, /*with_outputs=*/key == "input_output_alias")) {
        header_.aliases.push_back(std::move(alias));
      }
    } else if (key == "replica_count") {
      module_.replica_count = in_.Integer();
    } else if (key == "num_partitions") {
      module_.num_partitions = in_.Integer();
    } else if (IsAmong(kIgnoredModuleAttributes, key)) {
      in_.RawValue();
    } else {
      in_.Check(start, InvalidArgument("a module has no attribute {}", Excerpt(key)));
    }
  }

  std::string_view ReadKey() {
    const std::string_view key = in_.Name("an attribute");
    in_.Expect('=');
    return key;
  }

  // Whether `name =` comes next.
  bool AtDefinition() {
    const Position start = in_.position();
    in_.Accept('%');
    const bool found = !in_.Word().empty() && in_.Peek() == '=';
    in_.MoveTo(start);
    return found;
  }

  bool AtInstruction() {
    const Position start = in_.position();
    const bool is_root = in_.AcceptWord("ROOT");
    in_.MoveTo(start);
    return is_root || AtDefinition() || AtShape(in_);
  }

  // Instructions up to the end of the text, with no computation around them.
  void ReadBareInstructions() {
    Scope scope = {.declares_operands = true};
    scope.computation->name = "main";
    if (AtShape(in_)) ReadDefinition(scope, "", /*is_operand=*/false);
    while (!in_.AtEnd()) {
      ReadInstruction(scope);
      scope.declares_operands = false;
    }
    Finish(std::move(scope));
  }

  void ReadComputation() {
    const Position start = in_.position();
    const bool is_entry = in_.AcceptWord("ENTRY");
    if (is_entry && module_.entry != nullptr) {
      in_.Check(start, InvalidArgument("{} is already the ENTRY computation",
                                       Excerpt(module_.entry->name)));
    }
    const Position name_position = in_.position();
    const std::string_view name = in_.Name("a computation");
    if (computations_.contains(name)) {
      in_.Check(name_position, InvalidArgument("a computation is already named {}", Excerpt(name)));
    }
    const std::optional<Shape> result = ReadSignature();
    Computation* computation = ReadBody(name);
    while (in_.Accept(',')) {
      if (!in_.AcceptWord("execution_thread")) in_.FailExpected("`execution_thread`");
      in_.Expect('=');
      in_.String();
    }
    if (!in_.ok()) return;

    if (result && !Compatible(*result, computation->root->shape)) {
      in_.Check(name_position,
                InvalidArgument("{} is declared to give {}, but its root gives {}", Excerpt(name),
                                ToString(*result), ToString(computation->root->shape)));
    }
    computations_[name] = computation;
    if (is_entry) module_.entry = computation;
  }

  // Returns the result's shape. As in XLA, the parameters here are a comment.
  std::optional<Shape> ReadSignature() {
    if (in_.Peek() != '(') return std::nullopt;
    in_.List('(', ')', [&] {
      in_.Name("a parameter");
      in_.Expect(':');
      ReadShape(in_);
    });
    in_.Expect("->");
    return ReadShape(in_);
  }

  // Null after a failure, as with the other functions here that give a pointer.
  Computation* ReadBody(std::string_view name) {
    const Scanner::Level level(in_);
    Scope scope;
    scope.computation->name = name;
    in_.Expect('{');
    do {
      ReadInstruction(scope);
    } while (!in_.AtEnd() && in_.Peek() != '}');
    in_.Expect('}');
    return Finish(std::move(scope));
  }

  Computation* Finish(Scope scope) {
    if (!in_.ok()) return nullptr;
    Computation& computation = *scope.computation;
    if (computation.root == nullptr) computation.root = computation.instructions.back().get();
    const StatusOr<Computation*> added = FinishComputation(module_, std::move(scope.computation));
    in_.Check(in_.position(), added.status());
    return added.value_or(nullptr);
  }

  void ReadInstruction(Scope& scope) {
    const Position start = in_.position();
    const bool is_root = in_.AcceptWord("ROOT");
    if (const Instruction* root = scope.computation->root; is_root && root != nullptr) {
      in_.Check(start, InvalidArgument("{} is already the ROOT", Excerpt(root->name())));
    }
    const std::string_view name = in_.Name("an instruction");
    in_.Expect('=');
    Instruction* instruction = ReadDefinition(scope, name, /*is_operand=*/false);
    if (instruction == nullptr) return;
    if (const auto [other, is_new] = scope.names.try_emplace(name, instruction); !is_new) {
      in_.Check(name, InvalidArgument("{} is already defined, on line {}", Excerpt(name),
                                      other->second->provenance.location.line));
    }
    if (is_root) scope.computation->root = instruction;
  }

  // What follows `name =`. One that stands as an operand has no attributes, since the commas after
  // it belong to its user.
  Instruction* ReadDefinition(Scope& scope, std::string_view name, bool is_operand) {
    auto instruction = std::make_unique<Instruction>();
    const bool has_shape = AtShape(in_);
    if (has_shape) instruction->shape = ReadShape(in_);
    const Position start = in_.position();
    const std::string_view operation = in_.Name("an operation");
    const std::optional<Spelling> spelling = FindSpelling(operation);
    if (!spelling) {
      in_.Check(start, UnknownOperation(operation));
    } else if (!has_shape && NeedsShape(spelling->opcode)) {
      in_.Check(start, InvalidArgument("`{}` needs the shape of its result before it", operation));
    }
    if (!in_.ok()) return nullptr;

    instruction->opcode = spelling->opcode;
    instruction->provenance.name = name.empty() ? operation : name;
    instruction->provenance.location = in_.LocationOf(start);
    ReadArguments(scope, *instruction);
    Scope wrapper = spelling->wrapped ? Wrap(*instruction, *spelling->wrapped, start) : NoScope();
    if (!in_.ok()) return nullptr;

    Instruction& operative = spelling->wrapped ? *wrapper.computation->root : *instruction;
    ReadAttributes(scope, *instruction, operative, start, is_operand);
    if (in_.ok() && !has_shape) in_.Check(start, Infer(*instruction));
    if (!in_.ok()) return nullptr;
    Normalize(operative);
    if (spelling->wrapped) instruction->called = {Finish(std::move(wrapper))};
    return in_.ok() ? Append(*scope.computation, std::move(instruction)) : nullptr;
  }

  static Scope NoScope() { return {.computation = nullptr}; }

  void ReadArguments(Scope& scope, Instruction& instruction) {
    if (instruction.opcode == Opcode::kParameter) {
      in_.Expect('(');
      instruction.attributes.Set(Attr::kIndex, in_.Integer());
      in_.Expect(')');
    } else if (instruction.opcode == Opcode::kConstant) {
      in_.Expect('(');
      if (std::optional<Literal> value = ReadValue(in_, instruction.shape)) {
        instruction.literal = std::make_shared<Literal>(*std::move(value));
      }
      in_.Expect(')');
    } else {
      instruction.operands.reserve(std::max(Info(instruction.opcode).arity, 0));
      in_.List('(', ')', [&] { instruction.operands.push_back(ReadOperand(scope)); });
    }
  }

  Instruction* ReadOperand(Scope& scope) {
    const Position start = in_.position();
    std::optional<Shape> shape;
    if (AtShape(in_)) shape = ReadShape(in_);
    const bool is_declared = shape && scope.declares_operands;
    if (is_declared && (in_.Peek() == ',' || in_.Peek() == ')')) {
      return DeclareOperand(scope, "", *std::move(shape));
    }
    const std::string_view name = in_.Name("an operand");
    if (in_.Peek() == '(') {
      const Scanner::Level level(in_);
      in_.MoveTo(start);
      return ReadDefinition(scope, "", /*is_operand=*/true);
    }
    if (!in_.ok()) return nullptr;

    const auto found = scope.names.find(name);
    if (found == scope.names.end()) {
      if (is_declared) return scope.names[name] = DeclareOperand(scope, name, *std::move(shape));
      in_.Check(name, NotDefined(name));
      return nullptr;
    }
    if (shape && !Compatible(*shape, found->second->shape)) {
      in_.Check(start, InvalidArgument("{} is {}, not {}", Excerpt(name),
                                       ToString(found->second->shape), ToString(*shape)));
    }
    return found->second;
  }

  static Status NotDefined(std::string_view name) {
    return WithHint(InvalidArgument("no instruction is named {}", Excerpt(name)),
                    "an instruction is defined before it is used, in the same computation");
  }

  static Instruction* DeclareOperand(Scope& scope, std::string_view name, Shape shape) {
    auto parameter = std::make_unique<Instruction>();
    parameter->opcode = Opcode::kParameter;
    parameter->shape = std::move(shape);
    parameter->attributes.Set(Attr::kIndex, scope.declared_operands++);
    parameter->provenance.name = name.empty() ? "operand" : name;
    return Append(*scope.computation, std::move(parameter));
  }

  // The computation that `<op>-start` stands for.
  Scope Wrap(const Instruction& start, Opcode opcode, Position position) {
    if (start.shape.elements.size() < 2) {
      in_.Check(position, InvalidArgument("`{}-start` gives ((operands), result, ...), not {}",
                                          Name(opcode), ToString(start.shape)));
    } else if (opcode == Opcode::kParameter || opcode == Opcode::kConstant) {
      in_.Check(position, InvalidArgument("`{}` cannot be started", Name(opcode)));
    }
    if (in_.ok()) in_.Check(position, SpendOnOperandShapes(start));
    if (!in_.ok()) return NoScope();

    Scope scope;
    scope.computation->name = start.name();
    auto root = std::make_unique<Instruction>();
    root->opcode = opcode;
    root->shape = start.shape.elements[1];
    root->provenance = start.provenance;
    for (const Instruction* operand : start.operands) {
      root->operands.push_back(DeclareOperand(scope, "", operand->shape));
    }
    scope.computation->root = Append(*scope.computation, std::move(root));
    return scope;
  }

  // The attributes of the operation go to `operative`, which differs from `instruction` only for
  // `<op>-start`.
  void ReadAttributes(Scope& scope, Instruction& instruction, Instruction& operative,
                      Position start, bool is_operand) {
    const std::vector<AttributeSyntax>& table = AttributesOf(operative.opcode);
    std::bitset<64> seen;
    while (!is_operand && in_.Accept(',')) {
      const std::string_view key = ReadKey();
      const auto syntax = std::ranges::find(table, key, &AttributeSyntax::key);
      if (syntax == table.end()) {
        if (ReadCommonAttribute(scope, instruction, key)) continue;
        in_.Check(
            key, InvalidArgument("`{}` has no attribute {}", Name(operative.opcode), Excerpt(key)));
      } else if (seen[syntax - table.begin()]) {
        in_.Check(key, InvalidArgument("`{}` is given twice", key));
      } else {
        seen.set(syntax - table.begin());
        ReadOwnAttribute(*syntax, operative);
      }
    }
    for (size_t i = 0; i < table.size(); ++i) {
      if (!seen[i]) in_.Check(start, ApplyDefault(table[i], operative));
    }
    if (std::ranges::count(operative.called, nullptr) > 0) {
      in_.Check(start, InvalidArgument("`conditional` needs the attribute `true_computation`"));
    }
  }

  static Status ApplyDefault(const AttributeSyntax& syntax, Instruction& instruction) {
    // XLA prints a scalar's broadcast with `dimensions={}`, but reads it without.
    if (syntax.required && instruction.opcode != Opcode::kBroadcast) {
      return InvalidArgument("`{}` needs the attribute `{}`", Name(instruction.opcode), syntax.key);
    }
    if (syntax.default_value != 0) instruction.attributes.Set(syntax.attr, syntax.default_value);
    return OkStatus();
  }

  void ReadOwnAttribute(const AttributeSyntax& syntax, Instruction& instruction) {
    std::vector<Computation*>& called = instruction.called;
    if (syntax.form == Form::kCallee) {
      called.resize(std::max<size_t>(called.size(), syntax.slot + 1));
      called[syntax.slot] = ReadCallee(syntax.key);
    } else if (syntax.form == Form::kCallees) {
      in_.List('{', '}', [&] { called.push_back(ReadCallee(syntax.key)); });
    } else {
      ReadAttributeValue(in_, syntax, instruction, budget_);
    }
  }

  // Returns whether `key` is one that any instruction may carry.
  bool ReadCommonAttribute(Scope& scope, Instruction& instruction, std::string_view key) {
    if (key == "metadata") {
      ReadMetadata(in_, frames_, instruction.provenance);
    } else if (key == "control-predecessors") {
      in_.List('{', '}', [&] {
        const std::string_view name = in_.Name("an instruction");
        const auto found = scope.names.find(name);
        if (found == scope.names.end()) return in_.Check(name, NotDefined(name));
        instruction.control_predecessors.push_back(found->second);
      });
    } else if (IsAmong(kIgnoredInstructionAttributes, key) ||
               (instruction.opcode == Opcode::kAsyncStart && key.starts_with("async_"))) {
      in_.RawValue();
    } else {
      return false;
    }
    return true;
  }

  Computation* ReadCallee(std::string_view key) {
    if (in_.Peek() == '{') return ReadBody(key);
    const std::string_view name = in_.Name("a computation");
    const auto found = computations_.find(name);
    if (found != computations_.end()) return found->second;
    in_.Check(name, WithHint(InvalidArgument("no computation is named {}", Excerpt(name)),
                             "a computation is defined before the one that calls it"));
    return nullptr;
  }

  Status Infer(Instruction& instruction) {
    if (instruction.opcode == Opcode::kTuple) RETURN_IF_ERROR(SpendOnOperandShapes(instruction));
    // A product may widen its type. Unless told otherwise, it does not.
    if (!instruction.operands.empty()) instruction.shape.type = instruction.operands[0]->type();
    StatusOr<Shape> shape = InferShape(instruction);
    if (!shape.ok()) return ErrorAt(instruction, shape.status());
    instruction.shape = *std::move(shape);
    return SpendOnShape(instruction.shape, 0);
  }

  Status SpendOnOperandShapes(const Instruction& instruction) {
    for (const Instruction* operand : instruction.operands) {
      RETURN_IF_ERROR(SpendOnShape(operand->shape, 0));
    }
    return OkStatus();
  }

  // Holds a shape that was not written out to the limits of one that was.
  Status SpendOnShape(const Shape& shape, int64_t depth) {
    if (depth > limits_.max_nesting) return NestedTooDeeply(limits_.max_nesting);
    RETURN_IF_ERROR(budget_.Spend(1, sizeof(Shape) + shape.dims.size() * sizeof(int64_t)));
    for (const Shape& element : shape.elements) RETURN_IF_ERROR(SpendOnShape(element, depth + 1));
    return CheckSizes(shape);
  }

  Scanner in_;
  const ReadLimits& limits_;
  ExpansionBudget budget_;
  Module module_;
  Header header_;
  FrameTables frames_;
  absl::flat_hash_map<std::string_view, Computation*> computations_;
};

template <typename T>
StatusOr<T> ReadWhole(std::string_view text, T (&read)(Scanner&)) {
  Scanner in(text, ReadLimits().max_nesting);
  T value = read(in);
  if (!in.AtEnd()) in.FailExpected("nothing more");
  RETURN_IF_ERROR(in.status());
  return value;
}

}  // namespace

StatusOr<Module> ParseHloText(std::string_view text, const ReadLimits& limits) {
  return TextReader(text, limits).Read();
}

StatusOr<Shape> ParseShape(std::string_view text) { return ReadWhole(text, ReadShape); }

StatusOr<Literal> ParseLiteral(std::string_view text) { return ReadWhole(text, ReadLiteral); }

}  // namespace hlod::formats
