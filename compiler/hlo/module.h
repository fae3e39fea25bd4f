// The IR. A computation lists its instructions with operands before users and side effects in the
// order in which they happen, so a walk over it is a loop and needs no recursion.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/hlo/attributes.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/opcode.h"
#include "compiler/hlo/shape.h"
#include "support/diagnostic.h"

namespace hlod {

struct Computation;

// Where an instruction came from. It reaches errors and profiles, never a key or stored code.
struct Provenance {
  std::string name;
  Location location;
  std::string op_name;  // These three are from its metadata.
  std::string source_file;
  int64_t source_line = 0;
};

struct Instruction {
  Opcode opcode = Opcode::kConstant;
  Shape shape;
  std::vector<Instruction*> operands;
  // while: condition, body. select-and-scatter: select, scatter. conditional: its branches, the
  // true one first if it has a predicate.
  std::vector<Computation*> called;
  Attributes attributes;
  // A constant's value, or a custom call's `literal`. Null for `constant({...})`.
  std::shared_ptr<const Literal> literal;
  std::vector<Instruction*> control_predecessors;

  Provenance provenance;
  int32_t id = -1;  // Its position in its computation.
  // Its position in the canonical module, or that of the instruction that a pass made it from.
  int32_t origin = -1;

  Type type() const { return shape.type; }
  const Dims& dims() const { return shape.dims; }
  const std::string& name() const { return provenance.name; }
  int64_t integer(Attr attr) const { return attributes.integer(attr); }
  bool flag(Attr attr) const { return attributes.flag(attr); }
  const Dims& list(Attr attr) const { return attributes.list(attr); }
};

struct Computation {
  std::string name;
  std::vector<std::unique_ptr<Instruction>> instructions;
  std::vector<Instruction*> parameters;  // By number.
  Instruction* root = nullptr;
  int32_t id = -1;  // Its position in its module.

  // Appends an instruction and sets its id. A parameter is also entered under its number, which
  // the caller has checked to be small.
  Instruction* Add(Instruction instruction);
};

// A parameter leaf that the caller gives up. Leaves are numbered across all parameters.
struct Donation {
  int64_t parameter_leaf = 0;
  int64_t result_leaf = -1;  // The leaf that takes its place; -1 leaves the choice to the compiler.

  bool operator==(const Donation&) const = default;
};

struct Module {
  std::string name;
  std::vector<std::unique_ptr<Computation>> computations;  // Callees before their callers.
  Computation* entry = nullptr;
  // What the program takes and gives, with the layouts that hold there.
  std::vector<Shape> parameter_shapes;
  Shape result_shape;
  std::vector<Donation> donations;  // By parameter leaf.
  int64_t replica_count = 1;
  int64_t num_partitions = 1;
  // False for a proto without host_program_shape.
  bool has_program_shape = true;

  Computation* AddComputation(std::string name);
};

Module WithoutComputations(const Module& module);
Module Clone(const Module& module);

// For each computation, by id: whether it or anything that it calls has a side effect.
std::vector<bool> ComputationsWithEffects(const Module& module);
// `effects` is the result of ComputationsWithEffects.
bool HasEffect(const Instruction& instruction, const std::vector<bool>& effects);

// The error, placed at the instruction and naming it.
Status ErrorAt(const Instruction& instruction, const Status& error);

}  // namespace hlod
