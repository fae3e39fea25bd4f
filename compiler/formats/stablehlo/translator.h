// Turns the functions and regions of a syntax tree into computations.
//
// A module that was exported with symbolic shapes has sizes that are `?` until the arguments of its
// entry fix them. There each call is translated in place, so that the callee sees the shapes and
// the sizes that this call gives it, and the tree's types take on the sizes as they are found.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "compiler/formats/stablehlo/attribute_values.h"
#include "compiler/formats/stablehlo/functions.h"
#include "compiler/formats/stablehlo/known_integers.h"
#include "compiler/formats/stablehlo/locations.h"
#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/hlo/builder.h"

namespace hlod::formats::stablehlo {

// How a computation takes its region's arguments and gives its results. Values that the region
// uses from outside are passed after the arguments.
enum class Convention : uint8_t {
  kPlain,     // A parameter each. Several results are a tuple.
  kTuple,     // One tuple of all.
  kLoopBody,  // One tuple of all, and a tuple of the results and the values from outside.
};

// A computation that is being filled.
struct Frame {
  Frame(Module& module, Computation& computation) : b(module, computation), known(computation) {}

  Builder b;
  KnownIntegers known;
  size_t paid = 0;  // How many of its instructions the budget has been charged for.
};

struct Body {
  const Region& region;
  Place owner;
  Convention convention = Convention::kPlain;
  // What else the region uses from outside is made again inside, where the passes can see it.
  std::span<const ValueId> passed;
  // Gives the arguments the sizes that their types lack.
  std::span<const Shape> like;
};

class Translator {
 public:
  Translator(Syntax& syntax, const Text& text);

  StatusOr<Module> Run() &&;

  bool has_unknown_sizes() const { return !declared_.empty(); }
  Instruction* ValueOf(ValueId id) const { return values_[id]; }
  // Whether a region in `frame` can make the value again.
  bool CanRemake(Frame& frame, const Instruction& value) const;

  StatusOr<Computation*> Outline(Frame& outer, const Body& body);
  StatusOr<Computation*> Callee(std::string_view name);
  // These add the operations to `frame` itself, and return the results.
  StatusOr<Instructions> Inline(Frame& frame, const Region& region, const Instructions& arguments);
  StatusOr<Instructions> InlineCall(Frame& frame, std::string_view name,
                                    const Instructions& arguments);

 private:
  Status FillPending();
  // `outer` is null for a function.
  Status Fill(Computation& computation, Frame* outer, const Body& body);
  void BindInputs(Builder& b, const Body& body);
  Status SetArgumentTypes(const Region& region, std::span<const Shape> like);
  StatusOr<Instructions> TranslateRegion(Frame& frame, const Region& region);
  Status TranslateOperation(Frame& frame, const Operation& operation);
  Status SpendOnExpansion(Frame& frame, const Operation& operation, const Provenance& from);
  // The instructions that `b` makes from now on come from there, as the result does.
  Instruction MoveTo(Builder& b, const Place& place);

  Syntax& syntax_;
  const Text& text_;
  std::vector<Shape> declared_;  // The types as they are written, if any has an unknown size.
  Locations locations_;
  Module module_;
  Functions functions_;
  Instructions values_;  // By ValueId.
  absl::flat_hash_set<const Region*> under_way_;
};

}  // namespace hlod::formats::stablehlo
