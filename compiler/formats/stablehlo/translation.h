// One operation on its way to instructions: what a rule has to work with, and the rules themselves.
//
// A rule that only passes operands and attributes on leaves it to Verify to check them. One that
// works with a size or a dimension checks that first, since the builder trusts its caller.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "compiler/formats/stablehlo/attribute_values.h"
#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/formats/stablehlo/translator.h"
#include "compiler/hlo/builder.h"

namespace hlod::formats::stablehlo {

struct Translation {
  const Syntax& syntax;
  const Operation& source;
  Translator& translator;
  Frame& frame;
  Builder& b;
  AttributeValues given;

  // These start as the operation has them, and as its row of the table says.
  Opcode opcode = Opcode::kCall;
  Instructions operands;
  std::span<Shape> types;  // Of the results. Their sizes may be unknown.
  Attributes attributes;

  // Adds the instruction that the fields above describe, and returns a value for each result.
  StatusOr<Instructions> Emit(std::vector<Computation*> called = {});
  // The same from an instruction that gives them all: as a tuple, unless there is one.
  Instructions ResultsOf(Instruction* all);

  // The operation has this many operands and results, and all are arrays.
  Status ExpectArrays(size_t operand_count, size_t result_count = 1) const;

  // The elements of a value that gives sizes, and of the last operand, which is removed.
  StatusOr<Dims> Known(const Instruction& value) const;
  StatusOr<Dims> TakeKnown();
  // Removes the last operand, which has the sizes of `type`.
  Status TakeSizesOf(Shape& type);

  // What these regions use from outside and cannot make again, in ascending order.
  std::vector<ValueId> Passed(std::span<const Region> regions) const;
  Instructions ValuesOf(std::span<const ValueId> ids) const;
  // The region's arguments, if it has any, are the operands.
  StatusOr<Computation*> Outline(const Region& region, Convention convention,
                                 std::span<const ValueId> passed);
  // For a reducer, a comparator and the like, to which nothing can be passed. `like` has the sizes
  // of the arguments, if they are not scalars.
  StatusOr<std::vector<Computation*>> OutlineClosed(std::span<const Shape> like = {});
  // Calls the function that an attribute names.
  StatusOr<Instructions> Call(std::string_view key);
};

std::vector<Shape> ShapesOf(const Instructions& values);

using Rule = StatusOr<Instructions>(Translation& op);

// Applies the rule of that name: the operation's own, or that of one that it wraps.
StatusOr<Instructions> Translate(std::string_view mnemonic, Translation& op);

// array_rules.cc
Rule TranslateConstant, TranslateConstantLike, TranslateFunction, TranslateCompare,
    TranslateBroadcast, TranslateBroadcastInDim, TranslateSlice, TranslateDot, TranslateDotGeneral,
    TranslateConvolution, TranslateBatchNorm, TranslateRng;
// einsum_rules.cc
Rule TranslateEinsum, TranslateIndexSelect;
// size_rules.cc
Rule TranslateDynamicShape, TranslateDynamicReshape, TranslateRealDynamicSlice, TranslateDynamicPad,
    TranslateDynamicGather, TranslateDynamicTopK, TranslateDynamicRandomBits,
    TranslateShapeAssertion;
StatusOr<Instructions> TranslateDynamicReduceWindow(Translation& op,
                                                    std::vector<Computation*> reducer);
// Removes the operands of a custom call that give the sizes of its results.
Status TakeShapeOperands(Translation& op);
// Gives `type` the sizes that it lacks, and checks the others.
Status SetSizes(Shape& type, const Dims& sizes);
// region_rules.cc
Rule TranslateReduction, TranslateReduceWindow, TranslateSort, TranslateScan, TranslateWhile,
    TranslateBranches, TranslateCall, TranslateComposite, TranslateBody, TranslateManualComputation,
    TranslateBarrier, TranslateIdentity;
// transfer_rules.cc
Rule TranslateCollective, TranslateCrossReplicaSum, TranslateRaggedAllToAll, TranslateAllToAll,
    TranslateInfeed, TranslateOutfeed, TranslateSend, TranslateRecv;
// custom_call_rule.cc
Rule TranslateCustomCall;
// chlo_rules.cc
bool IsSpecialFunction(std::string_view mnemonic);
StatusOr<Instructions> TranslateSpecialFunction(std::string_view mnemonic, Translation& op);
// Gives the operands the dimensions of the result.
Status BroadcastOperands(Translation& op);

// `key` lists a minor-to-major order for each of `shapes`, or is absent.
Status SetLayouts(AttributeValues& given, std::string_view key, std::vector<Shape>& shapes);
// Sets the lists of a window whose kWindowSize is set. Convolutions name the dilations otherwise.
Status SetWindow(Translation& op, std::string_view base_dilation, std::string_view window_dilation);
// A low and a high number for each dimension of the window.
Status SetPadding(Translation& op, const Dims& padding);
// Dimension i of `x` becomes dimension `mapping[i]`, and grows if its size is 1.
StatusOr<Instruction*> BroadcastInDim(Builder& b, Instruction* x, const Shape& shape, Dims mapping);

}  // namespace hlod::formats::stablehlo
