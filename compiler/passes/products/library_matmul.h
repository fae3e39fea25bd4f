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

// Nullopt if the library does not take this dot as it is. For bytes, see byte_matmul.h.
std::optional<LibraryMatmul> AsLibraryMatmul(const Instruction& dot, const Target& target);

// The library's fastest kernels need every row to start at a multiple of 16 bytes. For a large dot
// whose rows do not, this is a slice of one with padded operands, and otherwise null.
Instruction* AlignedMatmul(const Instruction& dot, const LibraryMatmul& matmul, Builder& b,
                           const Target& target);

struct StridedOperand {
  Instruction* base;
  launch::Matrix matrix;
};

// The ways to read a value of rank 3 with strides: from itself, and from what it is a view of. If
// `type` is not its own, views and conversions must lead to it.
std::vector<StridedOperand> WaysToRead(Instruction& operand, Type type);

// The scalar that `x` is a broadcast of, or null.
Instruction* ScalarBehind(const Instruction& x);

// The kLibraryCall. Its operands and its result may have any shapes with the right elements.
Instruction* CallMatmul(Builder& b, const LibraryMatmul& matmul, const Shape& shape);

// With the strides of the batch, the rows and the columns.
launch::Matrix StridedMatrix(Type type, const Dims& strides);

// The strides of an index whose variables are the batch, the row and the column, if it has any.
std::optional<launch::Matrix> AsMatrix(Type type, const Index& index, const IndexPool& indices);

}  // namespace hlod::passes
