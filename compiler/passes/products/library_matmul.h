// Dots as cuBLASLt steps. Transposes, slices and broadcasts of an operand become its strides.
#pragma once

#include <optional>
#include <vector>

#include "compiler/hlo/builder.h"
#include "compiler/kernel/index.h"
#include "compiler/launch/library_call.pb.h"
#include "config/target.h"

namespace hlod::passes {

struct LibraryMatmul {
  launch::Matmul call;
  Instructions operands;  // The values that it reads from memory.
};

// Nullopt if the library does not take this dot, or if a kernel of ours is the better choice.
std::optional<LibraryMatmul> AsLibraryMatmul(const Instruction& dot, const Target& target);

// The library's fastest kernels need every row to start at a multiple of 16 bytes. For a large dot
// whose rows do not, this is a slice of one with padded operands, and otherwise null.
Instruction* AlignedMatmul(const Instruction& dot, const LibraryMatmul& matmul, Builder& b,
                           const Target& target);

// The library takes s8 only in whole vectors that run along k. For a large dot of s8 this is a
// slice of a call, whose operands are copied if they lie otherwise; and else null.
Instruction* IntegerMatmul(const Instruction& dot, Builder& b, const Target& target);

// The kLibraryCall. Its operands and its result may have any shapes with the right elements.
Instruction* CallMatmul(Builder& b, const LibraryMatmul& matmul, const Shape& shape);

// The strides of an index whose variables are the batch, the row and the column, if it has any.
std::optional<launch::Matrix> AsMatrix(Type type, const Index& index, const IndexPool& indices);

}  // namespace hlod::passes
