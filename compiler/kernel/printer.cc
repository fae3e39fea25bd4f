// Prints a schedule, the nodes in order with their constants in line, and the stores.
#include "compiler/kernel/printer.h"

#include <algorithm>
#include <bit>

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include "compiler/kernel/costs.h"

namespace hlod {
namespace {

std::vector<std::string> Words(std::string_view list) {
  return absl::StrSplit(std::string(list), ' ', absl::SkipEmpty());
}

class KernelPrinter {
 public:
  KernelPrinter(const Kernel& kernel, std::string indent)
      : kernel_(kernel),
        graph_(kernel.graph),
        indent_(std::move(indent)),
        atoms_(graph_.indices().atoms().size()) {}

  std::string Print() && {
    std::visit([&](const auto& schedule) { AddSchedule(schedule); }, kernel_.schedule);
    for (const NodeId id : NeededNodes(kernel_)) AddNode(id);
    if (kernel_.warpgroups) AddWarpgroups(*kernel_.warpgroups);
    if (kernel_.attention) AddAttention(*kernel_.attention);
    for (const Store& store : kernel_.stores) {
      const std::string by =
          store.combiner.results.empty() ? "" : " atomically" + By(store.combiner);
      Line("out{}[{}] = {}{}{}", store.output, Text(store.index), Text(store.value), by,
           If(store.guard));
    }
    for (const Store& store : kernel_.riders.stores)
      Line("out{}[{}] = {}, once", store.output, Text(store.index), Text(store.value));
    for (size_t i = 0; i < kernel_.arrays.size(); ++i) {
      constexpr std::string_view kSpaces[] = {"global, parameter", "shared, at", "private, at"};
      const auto& [space, start, bytes] = kernel_.arrays[i];
      Line("array {}: {} bytes, {} {}", i, bytes, kSpaces[space], start);
    }
    if (!kernel_.phases.empty()) Line("phases: {}", Text(kernel_.phases));
    for (size_t i = 0; i < kernel_.parts.size(); ++i)
      text_ += fmt::format("{}{}: {}", indent_, i,
                           KernelPrinter(kernel_.parts[i], indent_ + "  ").Print());
    for (const Kernel& form : kernel_.portable) {
      KernelPrinter printer(form, indent_ + "  ");
      std::visit([&](const auto& schedule) { printer.AddSchedule(schedule); }, form.schedule);
      text_ += indent_ + "on later GPUs: " + printer.text_;
    }
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void Line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += indent_ + fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  template <typename T>
  void AddSchedule(const T& schedule) {
    static_assert(std::ranges::count(T::kNames.fields, ' ') + 1 == std::tuple_size_v<WordsOf<T>>);
    variables_ = Words(T::kNames.variables);
    text_ += T::kNames.name;
    const std::vector<std::string> fields = Words(T::kNames.fields);
    for (size_t i = 0; i < fields.size(); ++i)
      text_ += fmt::format(" {}={}", fields[i], std::bit_cast<WordsOf<T>>(schedule)[i]);
    text_ += '\n';
    if (std::is_same_v<T, PartSchedule>) return;
    Line("{} x {} blocks of {} threads, {} bytes of dynamic shared memory", kernel_.blocks,
         kernel_.copies, kernel_.threads, kernel_.dynamic_shared_bytes);
  }

  // An operation of the graph, a load, or the first result of a reduction.
  void AddNode(NodeId id) {
    const Node& node = graph_[id];
    const auto define = [&](std::string_view value) {
      Line("v{} = {} {}", id, Name(node.type), value);
    };
    const auto is_in = [&](const std::vector<NodeId>& ids) {
      return std::ranges::count(ids, id) > 0;
    };
    std::vector<NodeId> operands(node.operands.begin(), std::ranges::find(node.operands, kNoNode));
    switch (node.kind) {
      case Node::kConstant:
        return;
      case Node::kLoad:
        return define(fmt::format("in{}[{}]{}{}", node.immediate, Text(node.index), If(operands[0]),
                                  is_in(kernel_.transposed)   ? ", transposed"
                                  : is_in(kernel_.held)       ? ", held"
                                  : is_in(kernel_.prefetches) ? ", prefetched"
                                                              : ""));
      case Node::kIndex:
        return define(Text(node.index));
      case Node::kIsNonNegative:
        return define(Text(node.index) + " >= 0");
      case Node::kFma:
        return define("fma " + Text(operands));
      case Node::kOp:
        return define(fmt::format("{} {}{}", Name(node.opcode), Text(operands), Detail(node)));
      case Node::kGiven:
      case Node::kArgument:
        for (const Reduction& x : kernel_.reductions) {
          if (x.results.empty() || x.results[0] != id) continue;
          Line("{} = {} of {}{}{}", Text(x.results), x.across_rows ? "across rows" : "along terms",
               Text(x.terms), x.inits.empty() ? "" : " from " + Text(x.inits), By(x.function));
        }
    }
  }

  static std::string Detail(const Node& op) {
    if (op.opcode == Opcode::kCompare) {
      constexpr std::string_view kDirections[] = {"==", "!=", ">=", ">", "<=", "<"};
      const auto [direction, total_order] = std::bit_cast<Comparison>(op.immediate);
      return fmt::format(" by {}{}", kDirections[direction],
                         total_order != 0 ? " in total order" : "");
    }
    if (op.opcode == Opcode::kReducePrecision) {
      const auto [exponent, mantissa] = std::bit_cast<ReducedPrecision>(op.immediate);
      return fmt::format(" to e{}m{}", exponent, mantissa);
    }
    // Only operations of several instructions have quicker forms.
    const bool is_quick = static_cast<Accuracy>(op.immediate) != Accuracy::kFull &&
                          OperationCost(op.opcode, op.type) > 2;
    return is_quick ? ", approximately" : "";
  }

  void AddWarpgroups(const Warpgroups& groups) {
    Line("wgmma by {} warpgroup(s){} through {} stages", groups.consumers,
         groups.has_producer ? " and a producer" : "", groups.stages);
    for (const BulkSource& source : groups.bulk_sources) {
      Line("boxes of {} x {} from in{} at {}", source.panel_length, source.lines, source.input,
           Join(source.coordinates, ", ", [&](const Index& index) { return Text(index); }));
    }
  }

  void AddAttention(const AttentionParts& x) {
    for (const auto& [by_row, by_column, result] : x.products)
      Line("{} = product of {} over {} features", Text(result),
           Text({by_row.element, by_column.element}), by_row.features);
    Line("{} = exp(({} - {}) * {}), total {}", Text(x.exponential), Text(x.score), Text(x.maximum),
         Text(x.factor), Text(x.total));
    if (x.scale != kNoNode) {
      Line("{} = {}, for exponentials from {}", Text(x.reciprocal), Text(x.scale), Text(x.shift));
    } else if (x.is_forward()) {
      Line("{} = reciprocal of the total", Text(x.reciprocal));
    }
    if (x.term != kNoNode) Line("the total is of {}", Text(x.term));
    for (const auto& [weight, by_column, result, type] : x.sums) {
      const bool widens = type != kernel_.graph[by_column.element].type;
      Line("{} = sum over columns of {}{}", Text(result), Text({weight, by_column.element}),
           widens ? ", widened" : "");
    }
    Line("keep {}; a tile may {}, must {}; above {}", Text(x.keep), Text(x.may_keep),
         Text(x.must_keep), Text(x.threshold));
    for (const AttentionParts::Inspection& inspection : x.inspections)
      Line("skip only where {}", Text(inspection.holds));
  }

  std::string If(NodeId guard) { return guard == kTrue ? "" : " if " + Text(guard); }

  std::string By(const Function& function) {
    if (function.results.empty()) return "";
    return fmt::format(" by ({}) -> {}", Text(function.parameters), Text(function.results));
  }

  std::string Text(NodeId id) {
    const Node& node = graph_[id];
    if (node.kind != Node::kConstant) return fmt::format("v{}", id);
    if (node.type == Type::kPred) return id == kTrue ? "true" : "false";
    if (IsFloat(node.type)) return fmt::format("{:g}", DecodeFloat(node.type, node.immediate));
    const int unused = 64 - BitWidth(node.type);
    return IsSigned(node.type) ? fmt::to_string(node.immediate << unused >> unused)
                               : fmt::to_string(static_cast<uint64_t>(node.immediate));
  }

  std::string Text(const std::vector<NodeId>& ids) {
    std::string text;
    for (const NodeId id : ids) text += (text.empty() ? "" : ", ") + Text(id);
    return text;
  }

  std::string Text(const Index& index) {
    std::string text;
    const auto add = [&](int64_t factor, const std::string& atom) {
      text += factor < 0 ? (text.empty() ? "-" : " - ") : text.empty() ? "" : " + ";
      if (std::abs(factor) != 1 || atom.empty())
        text += fmt::format("{}{}", std::abs(factor), atom.empty() ? "" : "*");
      text += atom;
    };
    for (const auto& [atom, coefficient] : index.terms) add(coefficient, AtomText(atom));
    if (index.constant != 0 || text.empty()) add(index.constant, "");
    return text;
  }

  // A long one gets a line and a name, since it may be part of many others.
  const std::string& AtomText(int64_t id) {
    constexpr size_t kLongest = 32;
    std::string& text = atoms_[id];
    const Atom& atom = graph_.indices().atoms()[id];
    if (!text.empty()) return text;
    if (atom.kind == Atom::kRuntime) return text = Text(static_cast<NodeId>(atom.operand));
    if (atom.kind == Atom::kVariable)
      return text = atom.operand < std::ssize(variables_) ? variables_[atom.operand]
                                                          : fmt::format("x{}", atom.operand);
    const std::string dividend = Text(atom.dividend);
    const bool is_word = dividend.find(' ') == std::string::npos;
    text = fmt::format("({}{}{}{}{})", is_word ? "" : "(", dividend, is_word ? "" : ")",
                       atom.kind == Atom::kQuotient ? '/' : '%', atom.operand);
    if (text.size() > kLongest) Line("i{} = {}", id, std::exchange(text, fmt::format("i{}", id)));
    return text;
  }

  static std::string Text(const std::vector<Phase>& phases) {
    constexpr std::string_view kKinds[] = {"part ", "barrier", "repeat ", "while array ",
                                           "branch on array "};
    std::string text;
    for (const Phase& phase : phases) {
      text += fmt::format("{}{}", text.empty() ? "" : ", ", kKinds[phase.kind]);
      if (phase.kind != Phase::kBarrier) text += fmt::to_string(phase.number);
      for (const std::vector<Phase>& nested : phase.nested) text += " {" + Text(nested) + '}';
    }
    return text;
  }

  const Kernel& kernel_;
  const Graph& graph_;
  const std::string indent_;
  std::vector<std::string> variables_;
  std::vector<std::string> atoms_;
  std::string text_;
};

}  // namespace

std::string PrintKernel(const Kernel& kernel) { return KernelPrinter(kernel, "  ").Print(); }

}  // namespace hlod
