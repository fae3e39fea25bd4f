// Writes the modules and their arguments, and compares a run with the evaluator.
#include "tests/gpu/codegen/ordering_cases.h"

#include <cstring>
#include <random>

#include <gmock/gmock.h>

#include "support/format.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::ordering {

Target CrampedGpu() {
  Target target = TinyGpu();
  target.multiprocessors = 6;
  target.shared_bytes_per_block = 9 << 10;
  return target;
}

std::string Steps(const Compiled& compiled) {
  std::string steps;
  for (const std::string& kind : StepKinds(compiled.plan))
    steps += (steps.empty() ? "" : " ") + kind;
  return steps;
}

std::string RadixPasses(int count) {
  std::string steps = "radix_count radix_scatter";
  for (int pass = 1; pass < count; ++pass) steps += " radix_count radix_scatter";
  return steps;
}

std::vector<Literal> Filled(const Module& module,
                            absl::FunctionRef<uint64_t(Type, int64_t number)> bits_of) {
  std::vector<Literal> arguments = SmallArguments(module);
  for (Literal& array : arguments) {
    const Type type = RealPart(array.type());
    const std::span<char> bytes = array.mutable_bytes();
    for (size_t at = 0; at < bytes.size(); at += ByteWidth(type)) {
      const uint64_t bits =
          bits_of(type, at / ByteWidth(type)) & ~uint64_t{0} >> (64 - BitWidth(type));
      std::memcpy(&bytes[at], &bits, ByteWidth(type));
    }
  }
  return arguments;
}

std::vector<Literal> HardArguments(const Module& module) {
  std::mt19937_64 engine(7);  // NOLINT(bugprone-random-generator-seed)
  return Filled(module, [&](Type type, int64_t) {
    const uint64_t sign = uint64_t{1} << (BitWidth(type) - 1);
    const uint64_t extremes[] = {0, 1, sign, sign - 1, ~uint64_t{0}};
    return engine() % 2 == 0 ? engine() : extremes[engine() % std::size(extremes)];
  });
}

void ExpectAgrees(const std::string& hlo, const Target& target, std::string_view steps,
                  absl::FunctionRef<std::vector<Literal>(const Module&)> arguments) {
  SCOPED_TRACE(hlo);
  const Module module = ParseOrDie(hlo);
  ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                       Compile(module, {.target = target, .assemble = false}));
  EXPECT_EQ(Steps(compiled), steps);
  EXPECT_TRUE(Agrees(module, compiled, arguments(module)));
}

std::string TopK(std::string_view type, int64_t rows, int64_t length, int64_t k, bool largest) {
  return fmt::format(R"(HloModule m
    ENTRY e {{
      x = {0}[{1},{2}] parameter(0)
      ROOT t = ({0}[{1},{3}], s32[{1},{3}]) topk(x), k={3}, largest={4}
    }})",
                     type, rows, length, k, largest);
}

std::string Sort::Text() const {
  return fmt::format(R"(HloModule m
    less {{
      a = {0}[] parameter(0)
      b = {0}[] parameter(1)
      c = {1}[] parameter(2)
      d = {1}[] parameter(3)
      {2}
    }}
    ENTRY e {{
      x = {0}[{3}] parameter(0)
      y = {1}[{3}] {4}
      {5}s = ({0}[{3}], {1}[{3}]) sort(x, y), dimensions={{{6}}}, is_stable=true, to_apply=less
      {7}
    }})",
                     key, payload, comparator, dims, payload_source, users.empty() ? "ROOT " : "",
                     dimension, users);
}

std::string Argsort(const std::string& dims) {
  return Sort{.dims = dims,
              .payload_source = "iota(), iota_dimension=1",
              .users = fmt::format("ROOT i = s32[{}] get-tuple-element(s), index=1", dims)}
      .Text();
}

std::string Window(const Dims& dims, size_t dimension, bool reverse) {
  std::string sizes;
  std::string pads;
  for (size_t d = 0; d < dims.size(); ++d) {
    const int64_t pad = d == dimension ? dims[d] - 1 : 0;
    sizes += fmt::format("{}{}", d == 0 ? "" : "x", pad + 1);
    pads += fmt::format("{}{}_{}", d == 0 ? "" : "x", reverse ? 0 : pad, reverse ? pad : 0);
  }
  return fmt::format("window={{size={} pad={}}}", sizes, pads);
}

std::string Cumsum(Type type, const Dims& dims, size_t dimension, bool reverse) {
  return fmt::format(R"(HloModule m
    add {{
      a = {0}[] parameter(0)
      b = {0}[] parameter(1)
      ROOT r = {0}[] add(a, b)
    }}
    ENTRY e {{
      x = {1} parameter(0)
      zero = {0}[] constant(0)
      ROOT r = {1} reduce-window(x, zero), {2}, to_apply=add
    }})",
                     Name(type), ToString(Shape::Array(type, dims)),
                     Window(dims, dimension, reverse));
}

std::string Recurrence(int64_t rows, int64_t length, bool reverse) {
  return fmt::format(R"(HloModule m
    compose {{
      a = u64[{0}] parameter(0)
      b = u64[{0}] parameter(1)
      earlier_a = u64[{0}] parameter(2)
      earlier_b = u64[{0}] parameter(3)
      factor = u64[{0}] multiply(a, earlier_a)
      scaled = u64[{0}] multiply(a, earlier_b)
      sum = u64[{0}] add(scaled, b)
      ROOT r = tuple(factor, sum, factor, sum)
    }}
    ENTRY e {{
      x = u64[{0},{1}] parameter(0)
      b = u64[{0},{1}] parameter(1)
      start = u64[{0}] parameter(2)
      one = u64[] constant(1)
      ones = u64[{0},{1}] broadcast(one), dimensions={{}}
      a = u64[{0},{1}] or(x, ones)
      s = (u64[{0},{1}], u64[{0},{1}], u64[{0}], u64[{0}]) scan(a, b, start, start),
        dimensions={{1}}, num_carries=2, is_associative=true, is_reverse={2}, to_apply=compose
      ROOT r = u64[{0},{1}] get-tuple-element(s), index=1
    }})",
                     rows, length, reverse);
}

}  // namespace hlod::ordering
