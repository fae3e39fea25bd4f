// Each family is a few loops over operations, types and sizes.
#include "daemon/warming/families.h"

#include <initializer_list>

#include "daemon/warming/attention.h"
#include "daemon/warming/module_text.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

using Extents = ModuleText::Extents;
using Value = ModuleText::Value;
using Modules = std::vector<std::string>;
using Names = std::initializer_list<std::string_view>;

constexpr Names kFloats = {"f32", "bf16", "f16"};
constexpr Names kNumbers = {"f32", "bf16", "f16", "s32"};
constexpr Names kTypes = {"f32", "bf16", "f16", "s32", "u32", "s8", "u8", "pred"};
// A general form keeps 0 and 1 in its code, and takes other floats as arguments.
constexpr Names kConstants = {"0", "1", "100"};

// An array that cannot fill a GPU has a thread for each element, and a larger one has vectors.
std::vector<Extents> Matrices() { return {{96, 160}, {3072, 1280}}; }
std::vector<Extents> Arrays() { return {{}, Matrices().front(), Matrices().back()}; }

// Adds `write(module, type, extents)` for each type and size.
template <typename Write>
void AddEach(Modules& modules, Names types, const std::vector<Extents>& sizes, Write write) {
  for (const std::string_view type : types) {
    for (const Extents& extents : sizes) {
      ModuleText module;
      write(module, type, extents);
      modules.push_back(module.Finish());
    }
  }
}

// The same for `write(module, x)`, where x is the module's first parameter.
template <typename Write>
void AddEachOn(Modules& modules, Names types, const std::vector<Extents>& sizes, Write write) {
  AddEach(modules, types, sizes, [&](ModuleText& m, std::string_view type, const Extents& extents) {
    write(m, m.Parameter(type, extents));
  });
}

// A Python number comes as an f32 or an s32, whatever array it meets.
Value Scalar(ModuleText& m, std::string_view from, std::string_view type, const Extents& extents) {
  return m.Broadcast(m.Convert(m.Parameter(from), type), extents);
}

Modules Fills() {
  Modules modules;
  for (const std::string_view number : kConstants) {
    AddEach(modules, kNumbers, Matrices(),
            [&](ModuleText& m, auto type, auto& extents) { m.Constant(type, number, extents); });
  }
  AddEachOn(modules, kTypes, {{}}, [](ModuleText& m, const Value& x) { m.Broadcast(x, {1}); });
  for (const Extents& extents : Matrices()) {
    AddEachOn(modules, kTypes, {{}},
              [&](ModuleText& m, const Value& x) { m.Broadcast(x, extents); });
    for (const int64_t axis : {0, 1}) {
      AddEachOn(modules, kNumbers, {{extents[axis]}},
                [&](ModuleText& m, const Value& x) { m.Broadcast(x, extents, {axis}); });
    }
    AddEach(modules, {"f32", "s32"}, {{extents[0] * extents[1]}},
            [](ModuleText& m, auto type, auto& line) {
              m.Add(type, line, "iota(), iota_dimension=0");
            });
  }
  return modules;
}

Modules Casts() {
  Modules modules;
  for (const std::string_view to : kTypes) {
    AddEachOn(modules, kTypes, Arrays(), [&](ModuleText& m, const Value& x) { m.Convert(x, to); });
  }
  return modules;
}

Modules Copies() {
  Modules modules;
  const auto add = [&](auto write) { AddEachOn(modules, kNumbers, Matrices(), write); };
  add([](ModuleText& m, const Value& x) {
    m.Add(x.type, {x.extents[0] * x.extents[1]}, fmt::format("reshape({})", x.name));
  });
  add([](ModuleText& m, const Value& x) {
    m.Add(x.type, x.extents, fmt::format("reverse({}), dimensions={{0,1}}", x.name));
  });
  for (const int64_t axis : {0, 1}) {
    add([&](ModuleText& m, const Value& x) {
      m.Add(x.type, x.extents, fmt::format("reverse({}), dimensions={{{}}}", x.name, axis));
    });
    add([&](ModuleText& m, const Value& x) {
      Extents extents = x.extents;
      extents[axis] *= 2;
      const Value y = m.Parameter(x.type, x.extents);
      m.Add(x.type, extents,
            fmt::format("concatenate({}, {}), dimensions={{{}}}", x.name, y.name, axis));
    });
    // One row or one column.
    add([&](ModuleText& m, const Value& x) {
      Extents extents = x.extents;
      extents[axis] = 1;
      const Value row = m.Parameter("s32");
      const Value column = m.Parameter("s32");
      m.Add(x.type, extents,
            fmt::format("dynamic-slice({}, {}, {}), dynamic_slice_sizes={{{}}}", x.name, row.name,
                        column.name, Join(extents)));
    });
    // A quarter, from the start and from further on.
    for (const int64_t part : {0, 3}) {
      add([&](ModuleText& m, const Value& x) {
        Extents extents = x.extents;
        Extents start = {0, 0};
        extents[axis] /= 4;
        start[axis] = part * extents[axis];
        m.Add(x.type, extents,
              fmt::format("slice({}), slice={{[{}:{}], [{}:{}]}}", x.name, start[0],
                          start[0] + extents[0], start[1], start[1] + extents[1]));
      });
    }
  }
  return modules;
}

Modules Unary() {
  Modules modules;
  const auto add = [&](Names types, Names opcodes) {
    for (const std::string_view opcode : opcodes) {
      AddEachOn(modules, types, Arrays(),
                [&](ModuleText& m, const Value& x) { m.Map(opcode, {x}); });
    }
  };
  add(kNumbers, {"negate", "abs", "sign"});
  add(kFloats, {"floor", "ceil", "round-nearest-even", "is-finite", "sqrt", "rsqrt", "exponential",
                "exponential-minus-one", "log", "log-plus-one", "tanh", "sine", "cosine", "erf"});
  add({"pred", "s32"}, {"not"});
  // Doubling, squaring and the test for NaN.
  for (const std::string_view operation : {"add", "multiply", "NE"}) {
    AddEachOn(modules, kNumbers, Arrays(),
              [&](ModuleText& m, const Value& x) { m.Map(operation, {x, x}); });
  }
  // The logistic function, whose sum StableHLO and HLO have in different orders.
  for (const bool one_first : {true, false}) {
    AddEachOn(modules, kFloats, Arrays(), [&](ModuleText& m, const Value& x) {
      const Value power = m.Map("exponential", {m.Map("negate", {x})});
      const Value one = m.Constant(x.type, "1", x.extents);
      m.Map("divide", {one, one_first ? m.Map("add", {one, power}) : m.Map("add", {power, one})});
    });
  }
  return modules;
}

// Of an array with another, with a Python number and with a constant.
void AddBinary(Modules& modules, Names types, std::string_view operation) {
  AddEachOn(modules, types, Arrays(), [&](ModuleText& m, const Value& x) {
    m.Map(operation, {x, m.Parameter(x.type, x.extents)});
  });
  for (const std::string_view from : {"f32", "s32"}) {
    AddEachOn(modules, types, Arrays(), [&](ModuleText& m, const Value& x) {
      m.Map(operation, {x, Scalar(m, from, x.type, x.extents)});
    });
  }
  for (const std::string_view number : kConstants) {
    AddEachOn(modules, types, Matrices(), [&](ModuleText& m, const Value& x) {
      m.Map(operation, {x, m.Constant(x.type, number, x.extents)});
    });
  }
}

Modules Arithmetic() {
  Modules modules;
  for (const std::string_view opcode : {"add", "subtract", "multiply", "divide"}) {
    const Names types = opcode == "divide" ? kFloats : kNumbers;
    AddBinary(modules, types, opcode);
    for (const std::string_view from : {"f32", "s32"}) {
      AddEach(modules, types, Arrays(), [&](ModuleText& m, auto type, auto& extents) {
        m.Map(opcode, {Scalar(m, from, type, extents), m.Parameter(type, extents)});
      });
    }
    for (const int64_t axis : {0, 1}) {
      AddEachOn(modules, types, Matrices(), [&](ModuleText& m, const Value& x) {
        m.Map(opcode, {x, m.Broadcast(m.Parameter(x.type, {x.extents[axis]}), x.extents, {axis})});
      });
    }
  }
  AddBinary(modules, kNumbers, "maximum");
  AddBinary(modules, kNumbers, "minimum");
  AddBinary(modules, {"f32"}, "power");
  return modules;
}

Modules Comparisons() {
  Modules modules;
  for (const std::string_view direction : {"EQ", "NE", "LT", "LE", "GT", "GE"}) {
    AddBinary(modules, kNumbers, direction);
  }
  for (const std::string_view opcode : {"and", "or", "xor"}) {
    AddEachOn(modules, {"pred", "s32"}, Arrays(), [&](ModuleText& m, const Value& x) {
      m.Map(opcode, {x, m.Parameter(x.type, x.extents)});
    });
  }
  AddEach(modules, kNumbers, Arrays(), [](ModuleText& m, auto type, auto& extents) {
    m.Map("select",
          {m.Parameter("pred", extents), m.Parameter(type, extents), m.Parameter(type, extents)});
  });
  for (const std::string_view from : {"f32", "s32"}) {
    AddEach(modules, kNumbers, Arrays(), [&](ModuleText& m, auto type, auto& extents) {
      m.Map("select", {m.Parameter("pred", extents), m.Parameter(type, extents),
                       Scalar(m, from, type, extents)});
    });
    // Clipping.
    AddEachOn(modules, kNumbers, Arrays(), [&](ModuleText& m, const Value& x) {
      const Value raised = m.Map("maximum", {Scalar(m, from, x.type, x.extents), x});
      m.Map("minimum", {Scalar(m, from, x.type, x.extents), raised});
    });
  }
  return modules;
}

// A reduction's code depends on how many threads share a result, which goes by powers of two, and
// on whether the last of them have work.
std::vector<Extents> ReducedMatrices() {
  std::vector<Extents> sizes;
  for (const int64_t rows : {32, 256, 4096}) {
    for (int64_t columns = 16; columns <= 4096; columns *= 2) {
      sizes.push_back({rows, columns});
      sizes.push_back({rows, columns / 4 * 3});
    }
  }
  return sizes;
}

Modules Reductions() {
  Modules modules;
  const auto add = [&](auto write) {
    AddEachOn(modules, {"f32", "bf16"}, ReducedMatrices(), write);
  };
  for (const Extents& along : {Extents{0}, Extents{1}, Extents{0, 1}}) {
    const auto sum = [&](ModuleText& m, const Value& x) {
      return m.Reduce("add", m.Convert(x, "f32"), "0", along);
    };
    add([&](ModuleText& m, const Value& x) { m.Convert(sum(m, x), x.type); });
    add([&](ModuleText& m, const Value& x) { m.Reduce("maximum", x, "-inf", along); });
    // The mean.
    add([&](ModuleText& m, const Value& x) {
      int64_t terms = 1;
      for (const int64_t axis : along) terms *= x.extents[axis];
      const Value total = sum(m, x);
      const Value count = m.Constant("f32", std::to_string(terms), total.extents);
      m.Convert(m.Map("divide", {total, count}), x.type);
    });
  }
  return modules;
}

constexpr Family kFamilies[] = {
    {"fills", Fills},           {"casts", Casts},
    {"copies", Copies},         {"arithmetic", Arithmetic},
    {"unary", Unary},           {"comparisons", Comparisons},
    {"reductions", Reductions}, {"attention", AttentionModules},
};

}  // namespace

std::span<const Family> Families() { return kFamilies; }

}  // namespace hlod
