// gather and scatter. Both pair each index vector with a window of the operand, and work on an
// array whose dimensions are those of the index vectors followed by those of the window.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "compiler/eval/element_function.h"
#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

constexpr int64_t kOutOfBounds = -1;

enum class Bounds : uint8_t { kClamp, kDrop };

// Finds where in the operand each window begins.
class WindowStarts {
 public:
  WindowStarts(const Operation& op, const Dims& operand_dims, const Literal& indices,
               const Dims& window, Bounds bounds)
      : conversion_(indices.type(), Type::kS64), bounds_(bounds) {
    const int64_t vector_dim = op.integer(Attr::kIndexVectorDim);
    const int64_t rank = indices.shape().rank();
    indices_ = vector_dim < rank ? Transpose(indices, ToFront(rank, vector_dim)) : indices;
    Dims batch_dims = indices.dims();
    if (vector_dim < rank) batch_dims[vector_dim] = 1;
    count_ = Product(batch_dims);

    const Dims strides = RowMajorStrides(operand_dims);
    for (const int64_t d : op.list(Attr::kIndexMap)) {
      components_.push_back({operand_dims[d] - window[d], strides[d]});
    }
    const Dims periods = RowMajorStrides(batch_dims);
    const Dims& paired = op.list(Attr::kIndicesBatchingDims);
    for (size_t i = 0; i < paired.size(); ++i) {
      batching_.push_back({periods[paired[i]], batch_dims[paired[i]],
                           strides[op.list(Attr::kOperandBatchingDims)[i]]});
    }
  }

  int64_t count() const { return count_; }

  // The positions of a block of windows, from the one numbered `first`.
  std::span<const int64_t> Block(int64_t first) {
    const std::span starts = std::span(starts_).first(std::min(kBlock, count_ - first));
    std::ranges::fill(starts, 0);
    for (const auto [period, size, stride] : batching_) {
      for (int64_t i = 0; i < std::ssize(starts); ++i) {
        starts[i] += (first + i) / period % size * stride;
      }
    }
    for (size_t k = 0; k < components_.size(); ++k) AddComponent(k, first, starts);
    return starts;
  }

 private:
  struct Component {
    int64_t last_start;
    int64_t stride;
  };
  struct Batching {
    int64_t period;
    int64_t size;
    int64_t stride;
  };

  void AddComponent(int64_t k, int64_t first, std::span<int64_t> starts) const {
    std::array<int64_t, kBlock> values;
    conversion_.Run(indices_.bytes().data() + (k * count_ + first) * ByteWidth(indices_.type()),
                    values.data(), std::ssize(starts));
    const auto [last, stride] = components_[k];
    // A u64 that reads as negative is too large.
    const int64_t for_negative = IsSigned(indices_.type()) ? 0 : last;
    for (size_t i = 0; i < starts.size(); ++i) {
      const int64_t start = values[i] < 0 ? for_negative : std::min(values[i], last);
      const bool drop =
          bounds_ == Bounds::kDrop && (start != values[i] || starts[i] == kOutOfBounds);
      starts[i] = drop ? kOutOfBounds : starts[i] + start * stride;
    }
  }

  Literal indices_;  // One component of every vector, then the next.
  Conversion conversion_;
  Bounds bounds_;
  int64_t count_;
  std::vector<Component> components_;
  std::vector<Batching> batching_;
  std::array<int64_t, kBlock> starts_;
};

// A window as runs of consecutive elements of the operand.
struct WindowRuns {
  int64_t length = 1;
  Dims offsets;
};

StatusOr<WindowRuns> RunsOf(Dims window, const Dims& operand_dims, const Budget& budget) {
  WindowRuns runs;
  for (bool is_whole = true; is_whole && !window.empty(); window.pop_back()) {
    runs.length *= window.back();
    is_whole = window.back() == operand_dims[window.size() - 1];
  }
  RETURN_IF_ERROR(budget.Fit(8.0 * Product(window)));
  const View operand = View::RowMajor(operand_dims);
  for (Odometer row(window); !row.done(); row.Next()) {
    runs.offsets.push_back(operand.Position(row.index()));
  }
  return runs;
}

// The dimensions of gather's result or scatter's updates, with those of the window last.
Dims WindowLast(const Operation& op, int64_t rank) {
  const Dims& window_dims = op.list(Attr::kWindowDims);
  return Concat(OtherDims(rank, window_dims), window_dims);
}

Dims ScatterWindow(const Operation& op, const Literal& updates) {
  const int64_t rank = op.operands[0].shape().rank();
  const Dims spanned =
      OtherDims(rank, op.list(Attr::kCollapsedDims), op.list(Attr::kOperandBatchingDims));
  Dims window(rank, 1);
  for (size_t i = 0; i < spanned.size(); ++i) {
    window[spanned[i]] = updates.dims()[op.list(Attr::kWindowDims)[i]];
  }
  return window;
}

}  // namespace

StatusOr<Literal> EvalGather(Operation& op) {
  const Literal& operand = op.operands[0];
  if (operand.element_count() == 0) return Literal::Zeros(op.instruction.shape);
  Dims window = op.list(Attr::kSliceSizes);
  std::ranges::replace(window, 0, 1);  // A collapsed dimension may say either.
  WindowStarts starts(op, operand.dims(), op.operands[1], window, Bounds::kClamp);
  ASSIGN_OR_RETURN(const WindowRuns runs, RunsOf(window, operand.dims(), op.budget()));

  const Dims order = WindowLast(op, std::ssize(op.dims()));
  Literal result = Literal::Uninitialized(op.type(), Pick(op.dims(), order));
  const int64_t width = ByteWidth(op.type());
  const char* in = operand.bytes().data();
  char* out = result.mutable_bytes().data();
  const bool takes_elements = Product(window) == 1;
  for (int64_t first = 0; first < starts.count(); first += kBlock) {
    if (takes_elements) {
      Take(in, starts.Block(first), width, out + first * width);
      continue;
    }
    for (const int64_t start : starts.Block(first)) {
      for (const int64_t offset : runs.offsets) {
        out = std::copy_n(in + (start + offset) * width, runs.length * width, out);
      }
    }
  }
  return Transpose(result, InversePermutation(order));
}

// Updates are applied in the order of their index vectors.
StatusOr<Literal> EvalScatter(Operation& op) {
  const size_t count = op.operands.size() / 2;
  const std::span updates = std::span(op.operands).last(count);
  const Dims dims = op.operands[0].dims();
  const Dims window = ScatterWindow(op, updates[0]);
  std::vector<Literal> results(count);
  std::ranges::move(std::span(op.operands).first(count), results.begin());
  if (updates[0].element_count() == 0) return op.Results(std::move(results));

  WindowStarts starts(op, dims, op.operands[count], window, Bounds::kDrop);
  ASSIGN_OR_RETURN(const WindowRuns runs, RunsOf(window, dims, op.budget()));
  ElementFunction& combine = op.function();
  OutputPointers bases;
  Dims widths;
  for (size_t i = 0; i < count; ++i) {
    updates[i] = Transpose(updates[i], WindowLast(op, updates[i].shape().rank()));
    bases.push_back(results[i].mutable_bytes().data());
    widths.push_back(ByteWidth(results[i].type()));
  }

  InputPointers in(2 * count);
  OutputPointers out(count);
  int64_t source = 0;
  for (int64_t first = 0; first < starts.count(); first += kBlock) {
    for (const int64_t start : starts.Block(first)) {
      for (const int64_t offset : runs.offsets) {
        const int64_t from = std::exchange(source, source + runs.length);
        if (start == kOutOfBounds) continue;
        for (size_t i = 0; i < count; ++i) {
          in[i] = out[i] = bases[i] + (start + offset) * widths[i];
          in[count + i] = updates[i].bytes().data() + from * widths[i];
        }
        RETURN_IF_ERROR(combine.Apply(in, out, runs.length));
      }
    }
  }
  return op.Results(std::move(results));
}

}  // namespace hlod::eval
