// Emits the tiled product that does without tensor cores, and so may combine its pairs in any way.
#include <algorithm>
#include <bit>

#include "compiler/kernel/product_operands.h"
#include "gpu/codegen/products/product.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

// A value of one operand in shared memory: for each matrix and each k, a line along m or n.
class OperandTile {
 public:
  struct Place {
    Index matrix;
    Index free;
    Index k;
  };

  OperandTile(Emitter& emitter, const ProductSchedule& schedule, int operand, NodeId node)
      : emitter_(&emitter),
        schedule_(&schedule),
        operand_(operand),
        node_(node),
        type_(emitter.graph()[node].type),
        extent_(operand == 0 ? schedule.tile_m : schedule.tile_n),
        runs_along_k_((operand == 0 ? schedule.lhs_runs_along_k : schedule.rhs_runs_along_k) != 0),
        vector_(TileVector(emitter.graph(), {&node, 1}, schedule, operand)),
        layer_depth_(runs_along_k_ ? vector_ : schedule.depth),
        layer_size_(LayerSize()),
        size_(schedule.depth / layer_depth_ * layer_size_),
        memory_(emitter.ir().Shared(schedule.matrices * size_ * ByteWidth(type_))) {}

  int operand() const { return operand_; }
  NodeId node() const { return node_; }

  // The elements that this thread brings.
  std::vector<Place> OwnElements() const {
    std::vector<Place> elements;
    for (int64_t first = 0; first < vectors(); first += schedule_->threads()) {
      // Threads that are left over start again, since nothing else keeps their loads in the tile.
      const auto [matrix, free, k] =
          StartOf(emitter_->Remainder(emitter_->thread() + first, vectors()));
      for (int64_t i = 0; i < vector_; ++i)
        elements.push_back(runs_along_k_ ? Place{matrix, free, k + i} : Place{matrix, free + i, k});
    }
    return elements;
  }

  void Write(const Values& own_elements) const {
    const std::vector<Place> places = OwnElements();
    const int64_t run = runs_along_k_ ? 1 : std::min(vector_, kVectorBytes / ByteWidth(type_));
    for (int64_t first = 0; first < std::ssize(places); first += vector_) {
      const Index number = emitter_->thread() + first / vector_ * schedule_->threads();
      emitter_->If(emitter_->graph().IsBelow(number, vectors()), [&] {
        for (int64_t i = first; i < first + vector_; i += run)
          emitter_->ir().Store(At(places[i]), Part(own_elements, i / run, run));
      });
    }
  }

  Values ReadPatch(const Place& first) const {
    const int64_t run = std::min(schedule_->patch, kVectorBytes / ByteWidth(type_));
    Values values;
    for (int64_t i = 0; i < schedule_->patch; i += run)
      Append(values, emitter_->ir().Load(At({first.matrix, first.free + i, first.k}), type_, run));
    return values;
  }

 private:
  int64_t elements() const { return schedule_->matrices * extent_ * schedule_->depth; }
  int64_t vectors() const { return elements() / vector_; }

  // Neighbouring threads write to one layer after another, which therefore start in other banks.
  int64_t LayerSize() const {
    constexpr int64_t kBanks = 32;
    const int64_t layers = schedule_->depth / layer_depth_;
    const int64_t size = layer_depth_ * extent_;
    if (layers == 1) return size;
    const int64_t skew = std::max<int64_t>(kBanks / std::bit_ceil<uint64_t>(layers), 4);
    return RoundUp(size + skew, 2 * skew) - skew;
  }

  Place StartOf(const Index& number) const {
    const Dims dims = runs_along_k_
                          ? Dims{schedule_->matrices, extent_, schedule_->depth / vector_}
                          : Dims{schedule_->matrices, schedule_->depth, extent_ / vector_};
    const Position at = emitter_->graph().indices().Unflatten(number, dims);
    return runs_along_k_ ? Place{at[0], at[1], at[2] * vector_}
                         : Place{at[0], at[2] * vector_, at[1]};
  }

  Pointer At(const Place& place) const {
    const Index line = emitter_->Quotient(place.k, layer_depth_) * layer_size_ +
                       emitter_->Remainder(place.k, layer_depth_) * extent_;
    // Apart from the rest, an unrolled loop's line becomes the access's constant offset.
    const Pointer column = emitter_->Element(memory_, place.matrix * size_ + place.free, type_);
    return emitter_->Element(column, line, type_);
  }

  Emitter* emitter_;
  const ProductSchedule* schedule_;
  int operand_;
  NodeId node_;
  Type type_;
  int64_t extent_;
  bool runs_along_k_;
  int64_t vector_;
  int64_t layer_depth_;  // A layer is the lines that one vector spans.
  int64_t layer_size_;
  int64_t size_;  // For one matrix.
  Pointer memory_;
};

class PlainEmitter {
 public:
  PlainEmitter(Emitter& emitter, const ProductSchedule& schedule)
      : emitter_(emitter),
        schedule_(schedule),
        reduction_(emitter.kernel().reductions[0]),
        block_(emitter, schedule, schedule.tile_m, schedule.tile_n, schedule.matrices),
        own_(emitter.graph().indices().Unflatten(
            emitter.thread(), Dims{schedule.matrices, schedule.tile_m / schedule.patch,
                                   schedule.tile_n / schedule.patch})),
        matrix_(block_.Matrix(own_[0])) {
    const std::array<std::vector<NodeId>, 2> operands = TiledOperands(emitter.kernel());
    for (const int operand : {0, 1}) {
      for (const NodeId node : operands[operand])
        tiles_.emplace_back(emitter, schedule, operand, node);
    }
  }

  void Emit() {
    const Values first = is_dot() ? Values{emitter_.Emit(emitter_.graph().Zero(
                                        emitter_.graph()[reduction_.results[0]].type))}
                                  : emitter_.Emit(At(0, {})(reduction_.inits));
    Values totals;
    for (int64_t i = 0; i < results(); ++i) Append(totals, first);
    const auto turn = [&](const Index& number, const Values& so_far) {
      return Turn(number, so_far);
    };
    totals = emitter_.IfElse(
        block_.has_terms(),
        [&] { return block_.Loop(block_.Turns(schedule_.depth), totals, turn); },
        [&] { return totals; });

    std::vector<Point> points;
    points.reserve(results());
    for (int64_t i = 0; i < results(); ++i) {
      points.push_back(
          ProductResult(emitter_, matrix_, Row(i), Column(i), Part(totals, i, first.size())));
    }
    emitter_.EmitStoresAt(points);
  }

 private:
  bool is_dot() const { return reduction_.function.results.empty(); }

  // A thread numbers the results of its patch row by row.
  int64_t results() const { return schedule_.patch * schedule_.patch; }
  int64_t PlaceInPatch(int operand, int64_t result) const {
    return operand == 0 ? result / schedule_.patch : result % schedule_.patch;
  }
  Index PatchStart(int operand) const { return own_[1 + operand] * schedule_.patch; }
  Point::Coordinate Row(int64_t result) const {
    return block_.Free(0, PatchStart(0) + PlaceInPatch(0, result));
  }
  Point::Coordinate Column(int64_t result) const {
    return block_.Free(1, PatchStart(1) + PlaceInPatch(1, result));
  }
  Point At(int64_t result, Point::Coordinate k) const {
    return ProductPoint(emitter_, matrix_, Row(result), Column(result), std::move(k));
  }

  void FillTiles(const Index& first_term) {
    std::vector<NodeId> all;
    std::vector<std::vector<NodeId>> elements;
    for (const OperandTile& tile : tiles_) {
      elements.emplace_back();
      for (const OperandTile::Place& place : tile.OwnElements()) {
        const ProductMatrix matrix = block_.Matrix(place.matrix);
        const Point::Coordinate free = block_.Free(tile.operand(), place.free);
        const Point::Coordinate k = block_.Term(first_term + place.k);
        all.push_back(is_dot() ? ProductTerm(emitter_, tile.operand(), matrix, free, k)
                               : ProductPoint(emitter_, matrix, free, free, k)(tile.node()));
        elements.back().push_back(all.back());
      }
    }
    emitter_.Emit(all);  // So that their loads are in flight together.
    for (size_t i = 0; i < tiles_.size(); ++i) tiles_[i].Write(emitter_.Emit(elements[i]));
  }

  Values Turn(const Index& number, const Values& so_far) {
    const Index first_term = number * schedule_.depth;
    FillTiles(first_term);
    emitter_.ir().Barrier();
    Values totals =
        emitter_.Loop(schedule_.depth, so_far, [&](const Index& k, const Values& partial) {
          if (is_dot()) return AddProducts(Patches(k), partial);
          // Only a sum of products has a term that changes nothing.
          const Point::Coordinate term = block_.Term(first_term + k);
          return emitter_.IfElse(
              term.guard, [&] { return CombinePairs(Patches(k), term.index, partial); },
              [&] { return partial; });
        });
    if (schedule_.k > schedule_.depth) emitter_.ir().Barrier();
    return totals;
  }

  std::vector<Values> Patches(const Index& k) const {
    std::vector<Values> patches;
    patches.reserve(tiles_.size());
    for (const OperandTile& tile : tiles_)
      patches.push_back(tile.ReadPatch({own_[0], PatchStart(tile.operand()), k}));
    return patches;
  }

  Values AddProducts(const std::vector<Values>& patches, Values sums) const {
    for (int64_t i = 0; i < results(); ++i) {
      const Value a = patches[0][PlaceInPatch(0, i)];
      const Value b = patches[1][PlaceInPatch(1, i)];
      sums[i] = IsFloat(a.type) ? a.builder->Overloaded("fma", {a, b, sums[i]}) : sums[i] + a * b;
    }
    return sums;
  }

  Values CombinePairs(const std::vector<Values>& patches, const Index& k, const Values& so_far) {
    Values totals;
    for (int64_t i = 0; i < results(); ++i) {
      Point point = At(i, {k});
      for (size_t t = 0; t < tiles_.size(); ++t)
        point.Give(tiles_[t].node(),
                   emitter_.Wrap(patches[t][PlaceInPatch(tiles_[t].operand(), i)]));
      const Values terms = emitter_.Emit(point(reduction_.terms));
      Append(totals, emitter_.Call(reduction_.function, Part(so_far, i, terms.size()), terms));
    }
    return totals;
  }

  Emitter& emitter_;
  const ProductSchedule& schedule_;
  const Reduction& reduction_;
  const ProductBlock block_;
  const Position own_;  // The thread's matrix, and the row and column of its patch.
  const ProductMatrix matrix_;
  std::vector<OperandTile> tiles_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const ProductSchedule& schedule) {
  PlainEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
