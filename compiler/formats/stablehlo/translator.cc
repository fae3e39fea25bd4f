// Walks a region's operations, and passes in the values that it captures.
#include "compiler/formats/stablehlo/translator.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/formats/stablehlo/signature.h"
#include "compiler/formats/stablehlo/translation.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/shape_rules.h"
#include "support/ranges.h"

namespace hlod::formats::stablehlo {
namespace {

// A scalar constant, or a broadcast of one.
bool IsSplat(const Instruction& value) {
  const Instruction& scalar = value.opcode == Opcode::kBroadcast ? *value.operands[0] : value;
  return scalar.opcode == Opcode::kConstant && scalar.shape.rank() == 0;
}

Instruction* Remake(Frame& outer, const Instruction& value, Builder& b) {
  b.MadeFrom(value);
  if (!IsSplat(value)) return b.Constant(LiteralOf(value.shape, *outer.known.Find(value)));
  const Instruction& scalar = value.operands.empty() ? value : *value.operands[0];
  return b.Broadcast(b.Constant(*scalar.literal), value.dims());
}

}  // namespace

Translator::Translator(Syntax& syntax, const Text& text)
    : syntax_(syntax),
      text_(text),
      locations_(text.in, syntax.aliases),
      functions_(module_),
      values_(syntax.types.size()) {
  if (std::ranges::any_of(syntax.types, HasUnknownSize)) declared_ = syntax.types;
}

StatusOr<Module> Translator::Run() && {
  AttributeValues given(text_, {}, syntax_.attributes);
  module_.replica_count = given.Integer("mhlo.num_replicas", 1);
  module_.num_partitions = given.Integer("mhlo.num_partitions", 1);
  for (const Function& function : syntax_.functions) RETURN_IF_ERROR(functions_.Declare(function));
  ASSIGN_OR_RETURN(const Function* const entry, FindEntry(syntax_));
  ASSIGN_OR_RETURN(module_.entry, functions_.ComputationOf(entry->name));
  module_.name = syntax_.name.empty() ? entry->name : syntax_.name;
  RETURN_IF_ERROR(FillPending());
  RETURN_IF_ERROR(RefuseRecursion(module_));
  SortComputations(module_);
  RETURN_IF_ERROR(At(entry->place.location, SetSignature(module_, syntax_, *entry, text_)));
  return std::move(module_);
}

bool Translator::CanRemake(Frame& frame, const Instruction& value) const {
  return IsSplat(value) || (has_unknown_sizes() && frame.known.Find(value) != nullptr);
}

StatusOr<Computation*> Translator::Outline(Frame& outer, const Body& body) {
  Computation* computation =
      module_.AddComputation(fmt::format("{}.region", Mnemonic(body.owner.operation)));
  RETURN_IF_ERROR(Fill(*computation, &outer, body));
  return computation;
}

StatusOr<Computation*> Translator::Callee(std::string_view name) {
  ASSIGN_OR_RETURN(Computation* const callee, functions_.ComputationOf(name));
  if (!has_unknown_sizes()) return callee;
  // The sizes of its caller's result are about to be inferred.
  RETURN_IF_ERROR(FillPending());
  if (callee->root == nullptr) return CallsItself(name);
  return callee;
}

StatusOr<Instructions> Translator::Inline(Frame& frame, const Region& region,
                                          const Instructions& arguments) {
  REQUIRE(arguments.size() == region.arguments.size(), "{} values are given for {} arguments",
          arguments.size(), region.arguments.size());
  const std::vector<Shape> shapes = ShapesOf(arguments);
  RETURN_IF_ERROR(SetArgumentTypes(region, shapes));
  for (size_t i = 0; i < arguments.size(); ++i) {
    RETURN_IF_ERROR(
        CheckShape("the argument", shapes[i], syntax_.types[region.first_argument + i]));
    values_[region.first_argument + i] = arguments[i];
  }
  return TranslateRegion(frame, region);
}

StatusOr<Instructions> Translator::InlineCall(Frame& frame, std::string_view name,
                                              const Instructions& arguments) {
  ASSIGN_OR_RETURN(const Function* const function, functions_.Find(name));
  if (under_way_.contains(&function->body)) return CallsItself(name);
  return Inline(frame, function->body, arguments);
}

Status Translator::FillPending() {
  while (const std::optional<Functions::Entry> pending = functions_.TakePending()) {
    const Function& function = *pending->function;
    if (under_way_.contains(&function.body)) return CallsItself(function.name);
    RETURN_IF_ERROR(
        Fill(*pending->computation, nullptr, {.region = function.body, .owner = function.place}));
  }
  return OkStatus();
}

Status Translator::Fill(Computation& computation, Frame* outer, const Body& body) {
  const Region& region = body.region;
  RETURN_IF_ERROR(SetArgumentTypes(region, body.like));
  Instructions outside = Mapped(region.captures, [&](ValueId id) { return values_[id]; });
  Instructions passed = Mapped(body.passed, [&](ValueId id) { return values_[id]; });

  Frame frame(module_, computation);
  BindInputs(frame.b, body);
  for (const ValueId id : region.captures) {
    if (!std::ranges::binary_search(body.passed, id)) {
      values_[id] = Remake(*outer, *values_[id], frame.b);
    }
  }
  frame.paid = has_unknown_sizes() ? 0 : computation.instructions.size();
  ASSIGN_OR_RETURN(Instructions results, TranslateRegion(frame, region));
  const bool is_loop = body.convention == Convention::kLoopBody;
  if (is_loop) {
    for (const ValueId id : body.passed) results.push_back(values_[id]);
  }
  MoveTo(frame.b, body.owner);
  computation.root =
      results.size() != 1 || is_loop ? frame.b.Tuple(std::move(results)) : results[0];

  for (size_t i = 0; i < outside.size(); ++i) values_[region.captures[i]] = outside[i];
  for (size_t i = 0; i < passed.size(); ++i) values_[body.passed[i]] = passed[i];
  return OkStatus();
}

void Translator::BindInputs(Builder& b, const Body& body) {
  const Region& region = body.region;
  std::vector<ValueId> inputs(region.arguments.size());
  std::iota(inputs.begin(), inputs.end(), region.first_argument);
  inputs.insert(inputs.end(), body.passed.begin(), body.passed.end());

  Instruction* tuple = nullptr;
  if (body.convention != Convention::kPlain) {
    MoveTo(b, body.owner);
    tuple = b.Parameter(0, Shape::Tuple(syntax_.TypesOf(inputs)));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    MoveTo(b, i < region.arguments.size() ? region.arguments[i] : body.owner);
    values_[inputs[i]] =
        tuple ? b.GetTupleElement(tuple, i) : b.Parameter(i, syntax_.types[inputs[i]]);
  }
}

Status Translator::SetArgumentTypes(const Region& region, std::span<const Shape> like) {
  for (size_t i = 0; i < region.arguments.size() && has_unknown_sizes(); ++i) {
    Shape& type = syntax_.types[region.first_argument + i] = declared_[region.first_argument + i];
    if (i < like.size()) TakeSizes(type, like[i]);
    RETURN_IF_ERROR(At(region.arguments[i].location, CheckSizesAreKnown(type)));
  }
  return OkStatus();
}

StatusOr<Instructions> Translator::TranslateRegion(Frame& frame, const Region& region) {
  const Scanner::Level level(text_.in);
  RETURN_IF_ERROR(text_.in.status());
  under_way_.insert(&region);
  for (const Operation& operation : region.operations) {
    const Instruction here = MoveTo(frame.b, operation.place);
    RETURN_IF_ERROR(ErrorAt(here, TranslateOperation(frame, operation)));
    RETURN_IF_ERROR(ErrorAt(here, SpendOnExpansion(frame, operation, here.provenance)));
  }
  under_way_.erase(&region);
  Instructions results = Mapped(region.results, [&](ValueId id) { return values_[id]; });
  return results;
}

Status Translator::TranslateOperation(Frame& frame, const Operation& operation) {
  const std::span<Shape> types =
      std::span(syntax_.types).subspan(operation.first_result, operation.result_count);
  if (has_unknown_sizes()) {
    std::ranges::copy_n(declared_.begin() + operation.first_result, types.size(), types.begin());
  }
  Translation op = {.syntax = syntax_,
                    .source = operation,
                    .translator = *this,
                    .frame = frame,
                    .b = frame.b,
                    .given = {text_, operation.name, operation.attributes},
                    .types = types};
  op.operands = op.ValuesOf(operation.operands);
  const int64_t first_new = std::ssize(frame.b.computation().instructions);
  const StatusOr<Instructions> results = Translate(Mnemonic(operation.name), op);
  // Shardy's attributes are of where values lie, which is dropped.
  if (results.ok() && !operation.name.starts_with("sdy.")) op.given.CheckAllRead();
  RETURN_IF_ERROR(text_.in.status());
  RETURN_IF_ERROR(results.status());

  REQUIRE(results->size() == types.size(), "{} gives {} results, not {}", Excerpt(operation.name),
          results->size(), types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    Instruction* const result = (*results)[i];
    if (has_unknown_sizes()) {
      TakeSizes(types[i], result->shape);
      RETURN_IF_ERROR(CheckSizesAreKnown(types[i]));
    }
    REQUIRE(Compatible(result->shape, types[i]), "{} gives {}, but the result is declared as {}",
            Excerpt(operation.name), ToString(result->shape), ToString(types[i]));
    // The builder makes static shapes.
    if (result->id >= first_new && !result->literal) {
      result->shape.dynamic_dims = types[i].dynamic_dims;
    }
    values_[operation.first_result + i] = result;
  }
  return OkStatus();
}

// The text pays for an instruction for each value that it names, unless it is translated for each
// call anew.
Status Translator::SpendOnExpansion(Frame& frame, const Operation& operation,
                                    const Provenance& from) {
  const auto& instructions = frame.b.computation().instructions;
  const size_t named = operation.operands.size() + operation.result_count;
  const size_t bytes = sizeof(Instruction) + from.op_name.size() + from.source_file.size();
  if (has_unknown_sizes()) {
    RETURN_IF_ERROR(text_.budget.Spend(1 + named, sizeof(Shape)));
  } else {
    frame.paid += named;
  }
  for (; frame.paid < instructions.size(); ++frame.paid) {
    const Instruction& made = *instructions[frame.paid];
    RETURN_IF_ERROR(
        text_.budget.Spend(1, bytes + (made.literal ? made.literal->bytes().size() : 0)));
    RETURN_IF_ERROR(SpendOnShape(text_.budget, made.shape));
  }
  frame.paid = instructions.size();
  return OkStatus();
}

Instruction Translator::MoveTo(Builder& b, const Place& place) {
  Instruction here = {.provenance = locations_.ProvenanceOf(place)};
  b.MadeFrom(here);
  return here;
}

}  // namespace hlod::formats::stablehlo
