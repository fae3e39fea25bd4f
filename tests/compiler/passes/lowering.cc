// Runs the passes on a module, and the evaluator before and after them.
#include "tests/compiler/passes/lowering.h"

#include <random>
#include <utility>

#include <gtest/gtest.h>

#include "compiler/eval/evaluator.h"
#include "compiler/formats/text/printer.h"
#include "compiler/hlo/canonical.h"
#include "compiler/passes/core.h"
#include "compiler/passes/pipeline.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::passes {
namespace {

Literal RandomValue(const Shape& shape, std::mt19937& random) {
  if (shape.is_tuple()) {
    std::vector<Literal> elements;
    elements.reserve(shape.elements.size());
    for (const Shape& element : shape.elements) elements.push_back(RandomValue(element, random));
    return Literal::Tuple(std::move(elements));
  }
  std::string bytes;
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    const int64_t value = shape.type == Type::kPred ? random() % 2 : int64_t{-3} + random() % 9;
    bytes += Literal::FromInteger(shape.type, value).bytes();
  }
  return Literal::FromBytes(shape.type, shape.dims, bytes);
}

std::vector<Literal> Arrays(const Literal& value) {
  std::vector<Literal> arrays;
  for (const Literal* leaf : Leaves(value)) arrays.push_back(*leaf);
  return arrays;
}

// What copy number `copy` receives, given what each copy sends.
Literal Receive(const Instruction& collective, int64_t copy, const std::vector<Literal>& sent) {
  const Dims& pairs = collective.list(Attr::kSourceTargetPairs);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (pairs[i + 1] == copy) return sent[pairs[i]];
  }
  const Dims& ids = collective.list(Attr::kReplicaIds);
  const int64_t position = std::ranges::find(ids, copy) - ids.begin();
  if (position == std::ssize(ids)) return Literal::Zeros(collective.shape);
  const int64_t members = collective.list(Attr::kReplicaGroupSizes)[0];
  const int64_t first = position - position % members;
  if (collective.opcode == Opcode::kCollectiveBroadcast) return sent[ids[first]];
  std::string bytes;
  for (int64_t i = first; i < first + members; ++i) {
    const std::string_view whole = sent[ids[i]].bytes();
    const size_t part = whole.size() / members;
    bytes += collective.opcode == Opcode::kAllGather
                 ? whole
                 : whole.substr((position - first) * part, part);
  }
  return Literal::FromBytes(collective.type(), collective.dims(), bytes);
}

}  // namespace

Module ParseWithCombiners(std::string_view hlo) {
  if (hlo.starts_with("HloModule")) {
    const size_t header = hlo.find('\n');
    return ParseOrDie(fmt::format("{}{}{}", hlo.substr(0, header), kCombiners, hlo.substr(header)));
  }
  const bool has_entry = hlo.find("ENTRY") != std::string_view::npos;
  return ParseOrDie(has_entry ? fmt::format("{}{}", kCombiners, hlo)
                              : fmt::format("{}ENTRY main {{ {} }}", kCombiners, hlo));
}

StatusOr<Lowered> Lower(std::string_view hlo, ModuleConfig config) {
  config.libraries = false;
  Lowered lowered = {Canonicalize(ParseWithCombiners(hlo))};
  RETURN_IF_ERROR(LowerToCore(lowered.module, config, Target(), lowered.plan));
  RETURN_IF_ERROR(VerifyCore(lowered.module));
  return lowered;
}

std::string Sketch(const Instruction& value) {
  if (value.opcode == Opcode::kParameter) return fmt::format("p{}", value.integer(Attr::kIndex));
  if (value.opcode == Opcode::kGetTupleElement) {
    return fmt::format("{}.{}", Sketch(*value.operands[0]), value.integer(Attr::kIndex));
  }
  if (value.opcode == Opcode::kConstant && value.dims().empty()) {
    const std::string text = formats::PrintLiteral(*value.literal);
    return text.substr(text.find(' ') + 1);
  }
  std::string text(Name(value.opcode));
  for (size_t i = 0; i < value.operands.size(); ++i) {
    text += (i == 0 ? "(" : ", ") + Sketch(*value.operands[i]);
    if (text.size() > 1000) break;  // Shared values can make a sketch exponentially long.
  }
  return value.operands.empty() ? text : text + ")";
}

std::string Sketch(const Module& module) {
  std::string text;
  for (const Instruction* result : module.entry->root->operands) {
    text += (text.empty() ? "" : "; ") + Sketch(*result);
  }
  return text;
}

std::vector<const Instruction*> FindAll(const Module& module, Opcode opcode) {
  std::vector<const Instruction*> found;
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) {
      if (instruction->opcode == opcode) found.push_back(instruction.get());
    }
  }
  return found;
}

void ExpectSameResults(const Module& before, const Module& after) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 8; ++round) {
    const Literal arguments = RandomValue(Shape::Tuple(before.parameter_shapes), random);
    ASSERT_OK_AND_ASSIGN(const Literal expected, eval::Evaluate(before, arguments.elements()));
    ASSERT_OK_AND_ASSIGN(const Literal actual, eval::Evaluate(after, Arrays(arguments)));
    ASSERT_EQ(Arrays(actual), Arrays(expected))
        << formats::PrintModule(before) << formats::PrintModule(after);
  }
}

std::string LowerAndCompare(std::string_view hlo, const ModuleConfig& config) {
  const StatusOr<Lowered> lowered = Lower(hlo, config);
  EXPECT_OK(lowered) << hlo;
  if (!lowered.ok()) return "";
  ExpectSameResults(ParseWithCombiners(hlo), lowered->module);
  return Sketch(lowered->module);
}

std::vector<Literal> RunCopies(const Module& module,
                               const std::vector<std::vector<Literal>>& arguments,
                               int64_t rng_counter) {
  std::vector<std::vector<Literal>> values;  // By instruction, then by copy.
  const auto run = [&](const Instruction& instruction, int64_t copy) {
    if (Has(instruction.opcode, kCollective)) {
      return Receive(instruction, copy, values[instruction.operands[0]->id]);
    }
    switch (instruction.opcode) {
      case Opcode::kParameter:
        return arguments[copy][instruction.integer(Attr::kIndex)];
      case Opcode::kReplicaId:
        return Literal::FromInteger(Type::kU32, copy);
      case Opcode::kRngGetAndUpdateState:
        return LiteralOrDie(fmt::format("u64[2] {{{}, 0}}", rng_counter));
      default:
        std::vector<Literal> operands;
        for (const Instruction* x : instruction.operands) operands.push_back(values[x->id][copy]);
        return eval::EvaluateInstruction(instruction, std::move(operands)).value();
    }
  };
  for (const auto& instruction : module.entry->instructions) {
    std::vector<Literal> results(arguments.size());
    for (size_t copy = 0; copy < results.size(); ++copy) results[copy] = run(*instruction, copy);
    values.push_back(std::move(results));
    rng_counter += instruction->integer(Attr::kDelta);
  }
  return values[module.entry->root->id];
}

}  // namespace hlod::passes
