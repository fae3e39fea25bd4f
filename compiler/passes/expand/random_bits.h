// The counter-based generators ThreeFry and Philox, as elementwise arithmetic on arrays of u32.
// Their bits are those of XLA's rng-bit-generator.
#pragma once

#include <array>
#include <cstdint>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"

namespace hlod::passes {

// Two u32 arrays of equal dimensions, the low word first.
using WordPair = std::array<Instruction*, 2>;

// Threefry-2x32 with 20 rounds.
WordPair ThreeFry(Builder& b, WordPair key, WordPair counter);

// How many counter values an array of `shape` uses up.
int64_t ThreeFryBlocks(const Shape& shape);
int64_t PhiloxBlocks(const Shape& shape);

// An array of random bits. The key and the parts of the counter are u64 scalars.
Instruction* ThreeFryBits(Builder& b, const Shape& shape, Instruction* key, Instruction* counter);
Instruction* PhiloxBits(Builder& b, const Shape& shape, Instruction* key, Instruction* counter_low,
                        Instruction* counter_high);

// The 128-bit sum of (low, high) and `amount`, all u64 arrays of equal dimensions.
std::array<Instruction*, 2> AddWithCarry(Builder& b, Instruction* low, Instruction* high,
                                         Instruction* amount);

}  // namespace hlod::passes
