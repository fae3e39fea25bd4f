// Modules of sorts, top-k and scans, and arguments that are hard on them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "tests/gpu/codegen/harness.h"

namespace hlod::ordering {

// Rows of up to 16 places take the network, and those of up to 1,024 fit a block.
Target CrampedGpu();

std::string Steps(const Compiled& compiled);
std::string RadixPasses(int count);
constexpr std::string_view kLookBack = "elementwise scan_look_back";

// Sets the bits of every real number in the arguments.
std::vector<Literal> Filled(const Module& module,
                            absl::FunctionRef<uint64_t(Type, int64_t number)> bits_of);

// Half are any bits. The rest are the extremes of every order, zeros and NaNs among them, and tie.
std::vector<Literal> HardArguments(const Module& module);

void ExpectAgrees(const std::string& hlo, const Target& target, std::string_view steps,
                  absl::FunctionRef<std::vector<Literal>(const Module&)> arguments = HardArguments);

std::string TopK(std::string_view type, int64_t rows, int64_t length, int64_t k,
                 bool largest = true);

constexpr std::string_view kAscending = "ROOT r = pred[] compare(a, b), direction=LT";
constexpr std::string_view kTotalOrder =
    "ROOT r = pred[] compare(a, b), direction=LT, type=TOTALORDER";
// As JAX sorts floats.
constexpr std::string_view kCanonical = R"(
    zero = f32[] constant(0)
    nan = f32[] constant(nan)
    a0 = pred[] compare(a, zero), direction=EQ
    b0 = pred[] compare(b, zero), direction=EQ
    an = pred[] compare(a, a), direction=NE
    bn = pred[] compare(b, b), direction=NE
    a1 = f32[] select(a0, zero, a)
    b1 = f32[] select(b0, zero, b)
    a2 = f32[] select(an, nan, a1)
    b2 = f32[] select(bn, nan, b1)
    ROOT r = pred[] compare(a2, b2), direction=LT, type=TOTALORDER)";

// A stable sort of keys, which the comparator calls a and b, with payloads c and d.
struct Sort {
  std::string Text() const;

  std::string dims;
  std::string_view key = "f32";
  std::string_view comparator = kCanonical;
  std::string_view payload = "s32";
  std::string_view payload_source = "parameter(1)";
  int dimension = 1;
  std::string users;
};

std::string Argsort(const std::string& dims);

// The window of a running reduction along one dimension.
std::string Window(const Dims& dims, size_t dimension, bool reverse);

std::string Cumsum(Type type, const Dims& dims, size_t dimension, bool reverse = false);

// Composes the maps x -> a * x + b, which do not commute. Every a is odd, so no term is forgotten.
std::string Recurrence(int64_t rows, int64_t length, bool reverse);

}  // namespace hlod::ordering
