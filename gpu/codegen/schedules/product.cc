// Emits the plain tiled product, and the terms and results of every product.
#include "gpu/codegen/schedules/product.h"

#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kSide = ProductSchedule::kSideThreads;
constexpr int64_t kDepth = ProductSchedule::kDepth;

// One operand's tile in shared memory: for each k, a line along m or n.
class OperandTile {
 public:
  OperandTile(Emitter& emitter, Type type, int64_t patch, bool runs_along_k)
      : emitter_(emitter),
        type_(type),
        patch_(patch),
        // Padding spreads a column over the banks and keeps a thread's patch aligned.
        pitch_((kSide + 1) * patch),
        memory_(emitter.ir().Shared(kDepth * pitch_ * ByteWidth(type))) {
    const Index low = emitter.Remainder(emitter.thread(), kSide);
    const Index high = emitter.Quotient(emitter.thread(), kSide);
    for (int64_t i = 0; i < patch; ++i) {
      places_.push_back(runs_along_k ? Place{high + i * kSide, low} : Place{low * patch + i, high});
    }
  }

  // `fetch(along, k)` gives the node for an element of the tile.
  std::vector<NodeId> Nodes(absl::FunctionRef<NodeId(const Index&, const Index&)> fetch) const {
    std::vector<NodeId> nodes;
    nodes.reserve(places_.size());
    for (const Place& place : places_) nodes.push_back(fetch(place.along, place.k));
    return nodes;
  }

  void Write(const Values& values) const {
    for (size_t i = 0; i < places_.size(); ++i) {
      emitter_.ir().Store(At(places_[i].along, places_[i].k), values[i]);
    }
  }

  Values ReadPatch(const Index& number, const Index& k) const {
    const int64_t vector = std::min(patch_, kVectorBytes / ByteWidth(type_));
    Values values;
    for (int64_t i = 0; i < patch_; i += vector) {
      std::ranges::copy(emitter_.ir().Load(At(number * patch_ + i, k), type_, vector),
                        back_inserter(values));
    }
    return values;
  }

 private:
  struct Place {
    Index along;
    Index k;
  };

  Pointer At(const Index& along, const Index& k) const {
    return emitter_.Element(memory_, k * pitch_ + along, type_);
  }

  Emitter& emitter_;
  Type type_;
  int64_t patch_;
  int64_t pitch_;
  Pointer memory_;
  std::vector<Place> places_;
};

Values AddOuterProduct(Values sums, const Values& column, const Values& row) {
  auto sum = sums.begin();
  for (const Value& a : column) {
    for (const Value& b : row) {
      *sum = IsFloat(a.type) ? a.builder->Overloaded("fma", {a, b, *sum}) : *sum + a * b;
      ++sum;
    }
  }
  return sums;
}

}  // namespace

NodeId ProductTerm(Emitter& emitter, int operand, const Index& batch, const Point::Coordinate& free,
                   const Point::Coordinate& k) {
  constexpr int kVariableOfK = 3;
  Graph& graph = emitter.graph();
  const NodeId term = emitter.kernel().reductions[0].terms[operand];
  std::vector<Point::Coordinate> coordinates = {{batch}, {}, {}, k};
  coordinates[1 + operand] = free;
  const NodeId value = emitter.At(std::move(coordinates))(term);
  const bool is_guarded_load =
      graph[term].kind == Node::kLoad && (graph[term].variables & OnlyVariable(kVariableOfK)) != 0;
  return is_guarded_load ? value : graph.Select(k.guard, value, graph.Zero(graph[term].type));
}

Point ProductResult(Emitter& emitter, const Index& batch, Point::Coordinate m, Point::Coordinate n,
                    Value sum) {
  Point point = emitter.At({{batch}, std::move(m), std::move(n), {}});
  point.Give(emitter.kernel().reductions[0].results[0], emitter.Wrap(sum));
  return point;
}

void EmitSchedule(Emitter& emitter, const ProductSchedule& schedule) {
  IrBuilder& ir = emitter.ir();
  Graph& graph = emitter.graph();
  const Type type = graph[emitter.kernel().reductions[0].results[0]].type;
  const int64_t patch = schedule.patch;
  const int64_t tile = kSide * patch;
  const Position block = graph.indices().Unflatten(
      emitter.block(), Dims{schedule.batch, CeilDiv(schedule.m, tile), CeilDiv(schedule.n, tile)});
  const auto m_at = [&](const Index& m) { return emitter.Below(block[1] * tile + m, schedule.m); };
  const auto n_at = [&](const Index& n) { return emitter.Below(block[2] * tile + n, schedule.n); };
  const Index y = emitter.Quotient(emitter.thread(), kSide);
  const Index x = emitter.Remainder(emitter.thread(), kSide);

  const OperandTile lhs(emitter, type, patch, schedule.lhs_runs_along_k != 0);
  const OperandTile rhs(emitter, type, patch, schedule.rhs_runs_along_k != 0);
  const auto multiply_tiles = [&](const Index& turn, const Values& so_far) {
    const auto term = [&](int operand, const Point::Coordinate& free, const Index& k) {
      return ProductTerm(emitter, operand, block[0], free,
                         emitter.Below(turn * kDepth + k, schedule.k));
    };
    const Values left = emitter.Emit(
        lhs.Nodes([&](const Index& m, const Index& k) { return term(0, m_at(m), k); }));
    const Values right = emitter.Emit(
        rhs.Nodes([&](const Index& n, const Index& k) { return term(1, n_at(n), k); }));
    lhs.Write(left);
    rhs.Write(right);
    ir.Barrier();
    Values sums = emitter.Loop(kDepth, so_far, [&](const Index& k, const Values& partial) {
      const Values column = lhs.ReadPatch(y, k);
      return AddOuterProduct(partial, column, rhs.ReadPatch(x, k));
    });
    ir.Barrier();
    return sums;
  };
  const Values sums = emitter.Loop(CeilDiv(schedule.k, kDepth),
                                   Values(patch * patch, ir.Integer(type, 0)), multiply_tiles);

  std::vector<Point> points;
  points.reserve(sums.size());
  for (int64_t i = 0; i < patch * patch; ++i) {
    points.push_back(ProductResult(emitter, block[0], m_at(y * patch + i / patch),
                                   n_at(x * patch + i % patch), sums[i]));
  }
  emitter.EmitStoresAt(points);
}

}  // namespace hlod::codegen
