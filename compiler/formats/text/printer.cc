// Prints a module's header, computations and instructions, each under a name of its own.
#include "compiler/formats/text/printer.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/formats/common/element_text.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/text/attribute_printer.h"

namespace hlod::formats {
namespace {

constexpr ArrayPunctuation kHloPunctuation = {"{}", "()", ", "};
constexpr int64_t kLargestUnelidedConstant = 10;

// A row-major layout goes without saying.
std::string PrintShape(const Shape& shape) {
  if (shape.is_tuple()) return '(' + Join(shape.elements, ", ", PrintShape) + ')';
  const bool is_plain = shape.layout.empty() && shape.layout_properties.empty();
  return is_plain ? ToString(shape) : ToStringWithLayout(shape);
}

// With `shape`, each array is preceded by its type, dimensions and layout.
void AppendValue(std::string& out, const Literal& literal, const Shape* shape) {
  if (literal.shape().is_tuple()) {
    out += '(';
    for (size_t i = 0; i < literal.elements().size(); ++i) {
      if (i > 0) out += ", ";
      AppendValue(out, literal.elements()[i], shape ? &shape->elements[i] : nullptr);
    }
    out += ')';
  } else if (!literal.shape().is_array()) {
    out += shape ? "token[]" : "token";
  } else {
    if (shape) {
      Shape laid_out = literal.shape();
      laid_out.layout = shape->layout;
      out += PrintShape(laid_out) + ' ';
    }
    AppendArray(out, literal, kHloPunctuation, AppendScalar);
  }
}

bool IsValidName(std::string_view name) {
  constexpr std::string_view kKeywords[] = {
      "ENTRY", "ROOT",  "HloModule", "FileNames", "FunctionNames", "FileLocations", "StackFrames",
      "true",  "false", "inf",       "nan",       "maximal",       "replicated",    "manual"};
  return !name.empty() && (IsLetter(name[0]) || name[0] == '_') &&
         std::ranges::all_of(name, IsNameCharacter) && std::ranges::count(kKeywords, name) == 0 &&
         (name == "tuple" || !TypeFromName(name));
}

// Gives each thing in one scope a name of its own.
template <typename T>
class Names {
 public:
  const std::string& Assign(const T* thing, std::string_view wanted, std::string_view fallback) {
    const std::string_view stem = IsValidName(wanted) ? wanted : fallback;
    std::string name(stem);
    while (!taken_.insert(name).second) name = fmt::format("{}.{}", stem, ++last_suffix_);
    return names_[thing] = std::move(name);
  }

  std::string_view Of(const T* thing, std::string_view unassigned) const {
    const auto found = names_.find(thing);
    return found == names_.end() ? unassigned : found->second;
  }

 private:
  absl::flat_hash_map<const T*, std::string> names_;
  absl::flat_hash_set<std::string> taken_;
  int64_t last_suffix_ = 0;
};

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string Print(const Module& module) && {
    AppendHeader(module);
    for (const auto& computation : module.computations) {
      AppendComputation(*computation, module);
    }
    return std::move(out_);
  }

  std::string Print(const Instruction& instruction) && {
    AppendInstruction(instruction);
    return std::move(out_);
  }

 private:
  void AppendAttribute(std::string_view key, std::string_view value) {
    out_.append(", ").append(key).append("=").append(value);
  }

  void AppendHeader(const Module& module) {
    out_ += fmt::format("HloModule {}", IsValidName(module.name) ? module.name : "module");
    AppendDonations(module);
    AppendAttribute(
        "entry_computation_layout",
        fmt::format("{{({})->{}}}", Join(module.parameter_shapes, ", ", ToStringWithLayout),
                    ToStringWithLayout(module.result_shape)));
    if (module.replica_count != 1) {
      AppendAttribute("replica_count", std::to_string(module.replica_count));
    }
    if (module.num_partitions != 1) {
      AppendAttribute("num_partitions", std::to_string(module.num_partitions));
    }
    out_ += '\n';
  }

  void AppendDonations(const Module& module) {
    const LeafNumbering inputs = NumberParameterLeaves(module);
    const LeafNumbering outputs({&module.result_shape});
    std::string aliases;
    std::string donors;
    for (const Donation& donation : module.donations) {
      std::string& list = donation.result_leaf < 0 ? donors : aliases;
      list += (list.empty() ? "" : ", ") + PrintAlias(donation, inputs, outputs);
    }
    if (!aliases.empty()) AppendAttribute("input_output_alias", "{ " + aliases + " }");
    if (!donors.empty()) AppendAttribute("buffer_donor", "{ " + donors + " }");
  }

  void AppendComputation(const Computation& computation, const Module& module) {
    const bool is_entry = &computation == module.entry;
    out_ += fmt::format("\n{}{} {{\n", is_entry ? "ENTRY " : "",
                        computations_.Assign(&computation, computation.name, "computation"));
    instructions_ = {};
    for (const auto& instruction : computation.instructions) {
      const bool is_root = instruction.get() == computation.root;
      instructions_.Assign(instruction.get(), instruction->name(), Name(instruction->opcode));
      out_ += is_root ? "  ROOT " : "  ";
      AppendInstruction(*instruction);
      out_ += '\n';
    }
    out_ += "}\n";
  }

  std::string_view NameOf(const Instruction* instruction) const {
    const std::string& name = instruction->name();
    return instructions_.Of(instruction, name.empty() ? Name(instruction->opcode) : name);
  }

  std::string NamesOf(const std::vector<Instruction*>& instructions) const {
    return Join(instructions, ", ", [&](const Instruction* one) { return NameOf(one); });
  }

  void AppendInstruction(const Instruction& instruction) {
    out_ += fmt::format("{} = {} {}(", NameOf(&instruction), PrintShape(instruction.shape),
                        Name(instruction.opcode));
    if (instruction.opcode == Opcode::kParameter) {
      out_ += std::to_string(instruction.integer(Attr::kIndex));
    } else if (instruction.opcode == Opcode::kConstant) {
      AppendConstant(instruction.literal.get());
    } else {
      out_ += NamesOf(instruction.operands);
    }
    out_ += ')';

    for (const AttributeSyntax& syntax : AttributesOf(instruction.opcode)) {
      const bool is_call = syntax.form == Form::kCallee || syntax.form == Form::kCallees;
      const std::optional<std::string> value =
          is_call ? PrintCallees(syntax, instruction) : PrintAttributeValue(syntax, instruction);
      if (value) AppendAttribute(syntax.key, *value);
    }
    for (const AttributeSyntax& syntax : Decisions()) {
      if (const std::optional<std::string> value = PrintAttributeValue(syntax, instruction))
        AppendAttribute(syntax.key, *value);
    }
    if (!instruction.control_predecessors.empty()) {
      AppendAttribute("control-predecessors",
                      '{' + NamesOf(instruction.control_predecessors) + '}');
    }
    if (options_.metadata) AppendMetadata(instruction.provenance);
  }

  void AppendConstant(const Literal* literal) {
    const auto is_large = [](const Literal& value) {
      int64_t count = 0;
      for (const Literal* leaf : Leaves(value)) count += leaf->element_count();
      return count > kLargestUnelidedConstant;
    };
    if (literal == nullptr || (options_.elide_large_constants && is_large(*literal))) {
      out_ += "{...}";
    } else {
      AppendValue(out_, *literal, nullptr);
    }
  }

  std::optional<std::string> PrintCallees(const AttributeSyntax& syntax,
                                          const Instruction& instruction) const {
    const auto name_of = [&](const Computation* callee) {
      return std::string(computations_.Of(callee, callee->name));
    };
    // conditional and custom-call can name their callees either one by one or as a list.
    const bool is_listed =
        instruction.opcode == Opcode::kConditional
            ? instruction.operands.empty() || instruction.operands[0]->type() != Type::kPred
            : std::ranges::count(AttributesOf(instruction.opcode), Form::kCallees,
                                 &AttributeSyntax::form) > 0;
    if (is_listed != (syntax.form == Form::kCallees)) return std::nullopt;
    if (syntax.slot >= std::ssize(instruction.called)) return std::nullopt;
    if (is_listed) return '{' + Join(instruction.called, ", ", name_of) + '}';
    return name_of(instruction.called[syntax.slot]);
  }

  void AppendMetadata(const Provenance& provenance) {
    std::string fields;
    if (!provenance.op_name.empty()) fields += " op_name=" + Quoted(provenance.op_name);
    if (!provenance.source_file.empty()) fields += " source_file=" + Quoted(provenance.source_file);
    if (provenance.source_line != 0)
      fields += fmt::format(" source_line={}", provenance.source_line);
    if (!fields.empty()) AppendAttribute("metadata", '{' + fields.substr(1) + '}');
  }

  PrintOptions options_;
  Names<Computation> computations_;
  Names<Instruction> instructions_;
  std::string out_;
};

}  // namespace

std::string PrintModule(const Module& module, const PrintOptions& options) {
  return Printer(options).Print(module);
}

std::string PrintInstruction(const Instruction& instruction) {
  return Printer({.elide_large_constants = true}).Print(instruction);
}

std::string PrintLiteral(const Literal& literal) { return PrintLiteral(literal, literal.shape()); }

std::string PrintLiteral(const Literal& literal, const Shape& shape) {
  std::string out;
  AppendValue(out, literal, &shape);
  return out;
}

}  // namespace hlod::formats
