// A kernel as bytes. One list of fields serves both directions, so that they cannot disagree.
#include <bit>
#include <type_traits>
#include <utility>

#include "compiler/kernel/kernel.h"
#include "support/varint.h"

namespace hlod {
namespace {

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

// Passes the fields of `x`, which is const when it is being written, to `io`.
template <typename Io, typename T>
void Fields(Io& io, T& x) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Index::Term>) {
    io(x.atom, x.coefficient);
  } else if constexpr (std::is_same_v<Plain, Index>) {
    io(x.constant, x.terms);
  } else if constexpr (std::is_same_v<Plain, Atom>) {
    io(x.kind, x.operand, x.dividend, x.range.low, x.range.high, x.variables);
  } else if constexpr (std::is_same_v<Plain, Node>) {
    io(x.kind, x.type, x.opcode, x.operands[0], x.operands[1], x.operands[2], x.immediate, x.index,
       x.variables);
  } else if constexpr (std::is_same_v<Plain, Function>) {
    io(x.parameters, x.results);
  } else if constexpr (std::is_same_v<Plain, Reduction>) {
    io(x.function, x.terms, x.inits, x.results, x.across_rows);
  } else if constexpr (std::is_same_v<Plain, Store>) {
    io(x.output, x.index, x.value, x.guard, x.combiner);
  } else if constexpr (std::is_same_v<Plain, AttentionMatrix>) {
    io(x.element, x.features, x.is_transposed);
  } else if constexpr (std::is_same_v<Plain, AttentionParts::Product>) {
    io(x.by_row, x.by_column, x.result);
  } else if constexpr (std::is_same_v<Plain, AttentionParts::Sum>) {
    io(x.weight, x.by_column, x.result, x.type);
  } else if constexpr (std::is_same_v<Plain, AttentionParts::Inspection>) {
    io(x.holds, x.features, x.is_transposed);
  } else if constexpr (std::is_same_v<Plain, AttentionParts>) {
    io(x.products, x.sums, x.score, x.maximum, x.factor, x.exponential, x.total, x.reciprocal,
       x.shift, x.scale, x.term, x.keep, x.threshold, x.inspections, x.may_keep, x.must_keep);
  } else if constexpr (std::is_same_v<Plain, Limit>) {
    io(x.variable, x.extent, x.turns);
  } else if constexpr (std::is_same_v<Plain, BulkSource>) {
    io(x.matrix, x.input, x.offset, x.element_bytes, x.extents, x.strides, x.coordinates,
       x.panel_length, x.lines);
  } else if constexpr (std::is_same_v<Plain, Warpgroups>) {
    io(x.consumers, x.stages, x.resident_blocks, x.has_producer, x.bulk_sources);
  } else if constexpr (std::is_same_v<Plain, Phase>) {
    io(x.kind, x.number, x.nested);
  } else if constexpr (std::is_same_v<Plain, Placement>) {
    io(x.space, x.start, x.bytes);
  } else {
    static_assert(std::is_same_v<Plain, Kernel>);
    io(x.inputs, x.outputs, x.graph, x.reductions, x.stores, x.transposed, x.held, x.prefetches,
       x.attention, x.arguments, x.limits, x.schedule, x.blocks, x.threads, x.dynamic_shared_bytes,
       x.copies, x.phases, x.parts, x.arrays, x.riders.stores, x.riders.inputs, x.riders.outputs,
       x.warpgroups, x.portable);
  }
}

class Writer {
 public:
  template <typename... T>
  void operator()(const T&... fields) {
    (Write(fields), ...);
  }
  std::string Take() { return std::move(bytes_); }

 private:
  template <typename T>
  void Write(const T& x) {
    if constexpr (Scalar<T>) {
      // Adding one keeps kNoNode, the only common negative number, to one byte.
      AppendVarint(static_cast<uint64_t>(x) + 1, bytes_);
    } else if constexpr (std::ranges::range<T>) {
      Write(x.size());
      for (const auto& element : x) Write(element);
    } else {
      Fields(*this, x);
    }
  }
  template <typename T>
  void Write(const std::optional<T>& x) {
    Write(x.has_value());
    if (x) Write(*x);
  }

  void Write(const Graph& graph) {
    (*this)(graph.indices().atoms(), graph.indices().variable_count(), graph.nodes());
  }
  void Write(const Schedule& schedule) {
    Write(schedule.index());
    std::visit(
        [&]<typename T>(const T& chosen) {
          for (const int64_t word : std::bit_cast<WordsOf<T>>(chosen)) Write(word);
        },
        schedule);
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes)
      : in_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())) {}

  template <typename... T>
  void operator()(T&... fields) {
    (Read(fields), ...);
  }
  bool read_exactly_all() const { return ok_ && in_.BytesUntilLimit() == 0; }

 private:
  uint64_t Word() {
    uint64_t word = 0;
    ok_ = ok_ && in_.ReadVarint64(&word);
    return ok_ ? word - 1 : 0;
  }

  template <typename T>
  void Read(T& x) {
    if constexpr (Scalar<T>) {
      x = static_cast<T>(Word());
    } else if constexpr (std::ranges::range<T>) {
      const uint64_t size = Word();
      ok_ = ok_ && size <= in_.BytesUntilLimit();
      x.resize(ok_ ? size : 0);
      for (auto& element : x) Read(element);
    } else {
      Fields(*this, x);
    }
  }
  template <typename T>
  void Read(std::optional<T>& x) {
    if (Word() != 0) Read(x.emplace());
  }

  void Read(Graph& graph) {
    std::vector<Atom> atoms;
    int64_t variable_count = 0;
    std::vector<Node> nodes;
    (*this)(atoms, variable_count, nodes);
    IndexPool indices;
    indices.Restore(atoms, variable_count);
    graph = Graph(std::move(indices), std::move(nodes));
  }
  void Read(Schedule& schedule) { ReadAlternative<0>(Word(), schedule); }

  template <size_t kNumber>
  void ReadAlternative(uint64_t number, Schedule& schedule) {
    if constexpr (kNumber == std::variant_size_v<Schedule>) {
      ok_ = false;
    } else if (number != kNumber) {
      ReadAlternative<kNumber + 1>(number, schedule);
    } else {
      using T = std::variant_alternative_t<kNumber, Schedule>;
      WordsOf<T> words;
      for (int64_t& word : words) Read(word);
      schedule = std::bit_cast<T>(words);
    }
  }

  google::protobuf::io::CodedInputStream in_;
  bool ok_ = true;
};

}  // namespace

std::string Serialize(const Kernel& kernel) {
  Writer writer;
  writer(kernel);
  return writer.Take();
}

StatusOr<Kernel> ParseKernel(std::string_view description) {
  Kernel kernel;
  Reader reader(description);
  reader(kernel);
  if (!reader.read_exactly_all()) return Internal("a kernel's description is damaged");
  return kernel;
}

}  // namespace hlod
