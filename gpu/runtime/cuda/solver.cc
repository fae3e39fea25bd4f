// Triangular solves through cuBLAS, factorizations through cuSOLVER and tridiagonal solves through
// cuSPARSE. Only these libraries know how much workspace they need, so each call holds its own.

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "compiler/launch/library_support.h"
#include "compiler/launch/solver_batches.h"
#include "gpu/runtime/cuda/libraries.h"

namespace hlod::cuda {
namespace {

using launch::Solver;
using Spans = std::span<const DeviceSpan>;
using Pointers = std::vector<void*>;

// The address of each matrix in a buffer, on the device, for a batched routine.
struct AddressTable {
  Allocation memory;
  uint64_t buffer = 0;
};

// What the three libraries' calls share. A batch runs one matrix after another, unless the library
// has a routine for all of them.
class SolverCall : public DeviceOperation {
 public:
  SolverCall(Libraries& libraries, const Solver& solver)
      : libraries_(libraries),
        solver_(solver),
        type_(static_cast<Type>(solver.type())),
        batch_(solver.batch()),
        m_(solver.m()),
        n_(solver.n()),
        k_(solver.k()),
        order_(solver.left_side() ? m_ : n_),
        fill_(solver.lower() ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER),
        side_(solver.left_side() ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT) {
    launch::LibraryCall call;
    *call.mutable_solver() = solver;
    sizes_ = BufferSizes(call);
  }

  virtual Status Prepare() = 0;

 protected:
  int Transposition() const {
    if (solver_.transpose() == Solver::NONE) return CUBLAS_OP_N;
    // Complex reflectors have only an adjoint.
    const bool adjoint =
        solver_.transpose() == Solver::ADJOINT || solver_.routine() == Solver::ORMQR;
    return adjoint && IsComplex(type_) ? CUBLAS_OP_C : CUBLAS_OP_T;
  }

  int VectorMode() const {
    return solver_.compute_vectors() ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  }

  // For cuSOLVER's untyped interface.
  int RealType() const { return RealPart(type_) == Type::kF32 ? CUDA_R_32F : CUDA_R_64F; }
  int ComplexType() const { return RealPart(type_) == Type::kF32 ? CUDA_C_32F : CUDA_C_64F; }
  int OwnType() const { return IsComplex(type_) ? ComplexType() : RealType(); }

  // Where one matrix's part of each buffer starts.
  Pointers PartsOf(Spans spans, const std::vector<int64_t>& sizes, int64_t matrix) const {
    Pointers pointers;
    for (size_t i = 0; i < spans.size(); ++i) {
      pointers.push_back(Pointer(spans[i], sizes[i] / batch_ * matrix));
    }
    return pointers;
  }

  // Calls `solve` with each matrix's part of the inputs and of the outputs.
  Status ForEachMatrix(Spans inputs, Spans outputs,
                       absl::FunctionRef<Status(const Pointers&, const Pointers&)> solve) const {
    for (int matrix = 0; matrix < batch_; ++matrix) {
      RETURN_IF_ERROR(
          solve(PartsOf(inputs, sizes_.inputs, matrix), PartsOf(outputs, sizes_.outputs, matrix)));
    }
    return OkStatus();
  }

  // Filling a table waits for the device, so it is kept while the buffer stays.
  StatusOr<void*> Addresses(AddressTable& table, DeviceSpan buffer, int rows, int columns) const {
    if (table.buffer == buffer.address) return Pointer(table.memory.span());
    std::vector<uint64_t> addresses(batch_);
    for (size_t i = 0; i < addresses.size(); ++i) {
      addresses[i] = buffer.address + i * rows * columns * ByteWidth(type_);
    }
    const std::string_view bytes(reinterpret_cast<const char*>(addresses.data()),
                                 addresses.size() * sizeof(uint64_t));
    if (table.memory.span().bytes == 0) RETURN_IF_ERROR(Allocate(table.memory, bytes.size()));
    RETURN_IF_ERROR(libraries_.device().CopyToDevice(table.memory.span(), bytes));
    table.buffer = buffer.address;
    return Pointer(table.memory.span());
  }

  Status Allocate(Allocation& memory, uint64_t bytes) const {
    ASSIGN_OR_RETURN(memory, Allocation::Create(libraries_.device(), std::max<uint64_t>(bytes, 1)));
    return OkStatus();
  }

  Libraries& libraries_;
  const Solver solver_;
  const Type type_;
  const int batch_, m_, n_, k_, order_, fill_, side_;
  LibraryBufferSizes sizes_;
};

class BlasCall : public SolverCall {
 public:
  using SolverCall::SolverCall;

  Status Prepare() override {
    ASSIGN_OR_RETURN(api_, libraries_.Get<CublasApi>());
    return OkStatus();
  }

  Status Launch(Spans inputs, Spans outputs) override {
    const Handle handle = api_->handle.get();
    RETURN_IF_ERROR(api_->cublasSetStream_v2(handle, libraries_.stream()));
    if (solver_.routine() == Solver::TRSM) return Trsm(handle, inputs[0], outputs[0]);
    ASSIGN_OR_RETURN(const void* a, Addresses(a_table_, outputs[0], m_, n_));
    if (solver_.routine() == Solver::GEQRF) {
      ASSIGN_OR_RETURN(const void* tau, Addresses(b_table_, outputs[1], std::min(m_, n_), 1));
      int wrong_argument = 0;
      return api_->geqrfBatched[type_](handle, m_, n_, a, m_, tau, &wrong_argument, batch_);
    }
    return api_->getrfBatched[type_](handle, n_, a, n_, Pointer(outputs[1]), Pointer(outputs[2]),
                                     batch_);
  }

 private:
  Status Trsm(Handle handle, DeviceSpan a, DeviceSpan b) {
    // 1, as a real or a complex number.
    alignas(16) static constexpr float kFloatOne[] = {1, 0};
    alignas(16) static constexpr double kDoubleOne[] = {1, 0};
    const void* one =
        RealPart(type_) == Type::kF32 ? static_cast<const void*>(kFloatOne) : kDoubleOne;
    const int diagonal = solver_.unit_diagonal() ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    if (batch_ == 1) {
      return api_->trsm_v2[type_](handle, side_, fill_, Transposition(), diagonal, m_, n_, one,
                                  Pointer(a), order_, Pointer(b), m_);
    }
    ASSIGN_OR_RETURN(const void* all_a, Addresses(a_table_, a, order_, order_));
    ASSIGN_OR_RETURN(const void* all_b, Addresses(b_table_, b, m_, n_));
    return api_->trsmBatched[type_](handle, side_, fill_, Transposition(), diagonal, m_, n_, one,
                                    all_a, order_, all_b, m_, batch_);
  }

  const CublasApi* api_ = nullptr;
  AddressTable a_table_;
  AddressTable b_table_;
};

class FactorizationCall : public SolverCall {
 public:
  using SolverCall::SolverCall;

  Status Prepare() override {
    ASSIGN_OR_RETURN(api_, libraries_.Get<CusolverApi>());
    if (solver_.routine() == Solver::GESVDJ) {
      RETURN_IF_ERROR(
          api_->cusolverDnCreateGesvdjInfo(jacobi_.Receive(api_->cusolverDnDestroyGesvdjInfo)));
    }
    RETURN_IF_ERROR(QueryWorkspace());
    RETURN_IF_ERROR(Allocate(unused_info_, sizeof(int)));
    return Allocate(workspace_, uint64_t{1} * workspace_elements_ * ByteWidth(type_));
  }

  Status Launch(Spans inputs, Spans outputs) override {
    RETURN_IF_ERROR(api_->cusolverDnSetStream(api_->handle.get(), libraries_.stream()));
    if (solver_.routine() == Solver::POTRF && batch_ > 1) {
      ASSIGN_OR_RETURN(void* a, Addresses(table_, outputs[0], n_, n_));
      return api_->potrfBatched[type_](api_->handle.get(), fill_, n_, a, n_, Pointer(outputs[1]),
                                       batch_);
    }
    return ForEachMatrix(inputs, outputs,
                         [&](const Pointers& in, const Pointers& out) { return Solve(in, out); });
  }

 private:
  int Economy() const { return solver_.full_matrices() ? 0 : 1; }

  // The answer depends on the sizes alone, so the arrays may be null.
  Status QueryWorkspace() {
    const Handle h = api_->handle.get();
    int* size = &workspace_elements_;
    switch (solver_.routine()) {
      case Solver::POTRF:
        return api_->potrf_bufferSize[type_](h, fill_, n_, nullptr, n_, size);
      case Solver::GETRF:
        return api_->getrf_bufferSize[type_](h, m_, n_, nullptr, m_, size);
      case Solver::GEQRF:
        return api_->geqrf_bufferSize[type_](h, m_, n_, nullptr, m_, size);
      case Solver::ORGQR:
        return api_->orgqr_bufferSize[type_](h, m_, n_, k_, nullptr, m_, nullptr, size);
      case Solver::ORMQR:
        return api_->ormqr_bufferSize[type_](h, side_, Transposition(), m_, n_, k_, nullptr, order_,
                                             nullptr, nullptr, m_, size);
      case Solver::SYEVD:
        return api_->syevd_bufferSize[type_](h, CUSOLVER_EIG_MODE_VECTOR, fill_, n_, nullptr, n_,
                                             nullptr, size);
      case Solver::GESVDJ:
        return api_->gesvdj_bufferSize[type_](h, VectorMode(), Economy(), m_, n_, nullptr, m_,
                                              nullptr, nullptr, m_, nullptr, n_, size,
                                              jacobi_.get());
      default:
        return api_->gesvd_bufferSize[type_](h, m_, n_, size);
    }
  }

  Status Solve(const Pointers& in, const Pointers& out) const {
    const Handle h = api_->handle.get();
    void* work = Pointer(workspace_.span());
    const int size = workspace_elements_;
    void* info = Pointer(unused_info_.span());
    switch (solver_.routine()) {
      case Solver::POTRF:
        return api_->potrf[type_](h, fill_, n_, out[0], n_, work, size, out[1]);
      case Solver::GETRF:
        return api_->getrf[type_](h, m_, n_, out[0], m_, work, out[1], out[2]);
      case Solver::GEQRF:
        return api_->geqrf[type_](h, m_, n_, out[0], m_, out[1], work, size, info);
      case Solver::ORGQR:
        return api_->orgqr[type_](h, m_, n_, k_, out[0], m_, in[0], work, size, info);
      case Solver::ORMQR:
        return api_->ormqr[type_](h, side_, Transposition(), m_, n_, k_, in[0], order_, in[1],
                                  out[0], m_, work, size, info);
      case Solver::SYEVD:
        return api_->syevd[type_](h, CUSOLVER_EIG_MODE_VECTOR, fill_, n_, out[0], n_, out[1], work,
                                  size, out[2]);
      case Solver::GESVDJ:
        return api_->gesvdj[type_](h, VectorMode(), Economy(), m_, n_, out[0], m_, out[1], out[2],
                                   m_, out[3], n_, work, size, out[4], jacobi_.get());
      default: {
        const signed char job = !solver_.compute_vectors() ? 'N'
                                : solver_.full_matrices()  ? 'A'
                                                           : 'S';
        return api_->gesvd[type_](h, job, job, m_, n_, out[0], m_, out[1], out[2], m_, out[3], n_,
                                  work, size, nullptr, out[4]);
      }
    }
  }

  const CusolverApi* api_ = nullptr;
  Owned jacobi_;
  int workspace_elements_ = 0;
  Allocation workspace_;
  Allocation unused_info_;  // For the routines that can fail only on a wrong argument.
  AddressTable table_;
};

// The eigenvectors or the singular vectors of many small matrices at once.
class BatchedJacobiCall : public SolverCall {
 public:
  using SolverCall::SolverCall;

  Status Prepare() override {
    ASSIGN_OR_RETURN(api_, libraries_.Get<CusolverApi>());
    const Handle h = api_->handle.get();
    if (solver_.routine() == Solver::SYEVD) {
      RETURN_IF_ERROR(
          api_->cusolverDnCreateSyevjInfo(settings_.Receive(api_->cusolverDnDestroySyevjInfo)));
      RETURN_IF_ERROR(api_->syevjBatched_bufferSize[type_](
          h, CUSOLVER_EIG_MODE_VECTOR, fill_, n_, nullptr, n_, nullptr, &workspace_elements_,
          settings_.get(), batch_));
    } else {
      RETURN_IF_ERROR(
          api_->cusolverDnCreateGesvdjInfo(settings_.Receive(api_->cusolverDnDestroyGesvdjInfo)));
      RETURN_IF_ERROR(api_->gesvdjBatched_bufferSize[type_](
          h, VectorMode(), m_, n_, nullptr, m_, nullptr, nullptr, m_, nullptr, n_,
          &workspace_elements_, settings_.get(), batch_));
    }
    return Allocate(workspace_, uint64_t{1} * workspace_elements_ * ByteWidth(type_));
  }

  Status Launch(Spans /*inputs*/, Spans outputs) override {
    const Handle h = api_->handle.get();
    RETURN_IF_ERROR(api_->cusolverDnSetStream(h, libraries_.stream()));
    const auto out = [&](int i) { return Pointer(outputs[i]); };
    void* work = Pointer(workspace_.span());
    if (solver_.routine() == Solver::SYEVD) {
      return api_->syevjBatched[type_](h, CUSOLVER_EIG_MODE_VECTOR, fill_, n_, out(0), n_, out(1),
                                       work, workspace_elements_, out(2), settings_.get(), batch_);
    }
    return api_->gesvdjBatched[type_](h, VectorMode(), m_, n_, out(0), m_, out(1), out(2), m_,
                                      out(3), n_, work, workspace_elements_, out(4),
                                      settings_.get(), batch_);
  }

 private:
  const CusolverApi* api_ = nullptr;
  Owned settings_;
  int workspace_elements_ = 0;
  Allocation workspace_;
};

// The eigenvectors of many larger matrices, in as few calls as cuSOLVER's limits allow.
class BatchedEigenvectorsCall : public SolverCall {
 public:
  using SolverCall::SolverCall;

  // The routine came with 11.7.1, but gave wrong vectors in a used workspace until 11.7.3.
  static bool IsSound(const CusolverApi& api) {
    int version = 0;
    return api.cusolverGetVersion(&version).ok() && version >= 11703;
  }

  Status Prepare() override {
    // It refuses about twice as many matrices, and counts their bytes in an int. Its workspace is
    // many times their size.
    constexpr int64_t kMaxMatrices = 16384;
    constexpr size_t kMaxWorkspace = 512 << 20;
    ASSIGN_OR_RETURN(api_, libraries_.Get<CusolverApi>());
    RETURN_IF_ERROR(api_->cusolverDnCreateParams(params_.Receive(api_->cusolverDnDestroyParams)));
    const int64_t fitting = std::numeric_limits<int>::max() / (sizes_.outputs[0] / batch_);
    piece_ = std::clamp<int64_t>(std::min(kMaxMatrices, fitting), 1, batch_);
    ASSIGN_OR_RETURN(Needs needs, NeedsOf(piece_));
    while (needs.device_bytes > kMaxWorkspace && piece_ > 1) {
      piece_ = (piece_ + 1) / 2;
      ASSIGN_OR_RETURN(needs, NeedsOf(piece_));
    }
    ASSIGN_OR_RETURN(const Needs last, NeedsOf((batch_ - 1) % piece_ + 1));
    host_workspace_.resize(std::max(needs.host_bytes, last.host_bytes));
    return Allocate(workspace_, std::max(needs.device_bytes, last.device_bytes));
  }

  Status Launch(Spans /*inputs*/, Spans outputs) override {
    RETURN_IF_ERROR(api_->cusolverDnSetStream(api_->handle.get(), libraries_.stream()));
    for (int64_t first = 0; first < batch_; first += piece_) {
      const Pointers out = PartsOf(outputs, sizes_.outputs, first);
      RETURN_IF_ERROR(api_->cusolverDnXsyevBatched(
          api_->handle.get(), params_.get(), CUSOLVER_EIG_MODE_VECTOR, fill_, n_, OwnType(), out[0],
          n_, RealType(), out[1], OwnType(), Pointer(workspace_.span()), workspace_.span().bytes,
          host_workspace_.data(), host_workspace_.size(), out[2],
          std::min(piece_, batch_ - first)));
    }
    return OkStatus();
  }

 private:
  struct Needs {
    size_t device_bytes = 0;
    size_t host_bytes = 0;
  };

  StatusOr<Needs> NeedsOf(int64_t matrices) const {
    Needs needs;
    RETURN_IF_ERROR(api_->cusolverDnXsyevBatched_bufferSize(
        api_->handle.get(), params_.get(), CUSOLVER_EIG_MODE_VECTOR, fill_, n_, OwnType(), nullptr,
        n_, RealType(), nullptr, OwnType(), &needs.device_bytes, &needs.host_bytes, matrices));
    return needs;
  }

  const CusolverApi* api_ = nullptr;
  Owned params_;
  int64_t piece_ = 1;  // The matrices of one call.
  Allocation workspace_;
  std::vector<char> host_workspace_;
};

// The general eigenproblem exists only in cuSOLVER's untyped interface, and works on the host too.
class EigenproblemCall : public SolverCall {
 public:
  using SolverCall::SolverCall;

  Status Prepare() override {
    ASSIGN_OR_RETURN(api_, libraries_.Get<CusolverApi>());
    RETURN_IF_ERROR(api_->cusolverDnCreateParams(params_.Receive(api_->cusolverDnDestroyParams)));
    size_t device_bytes = 0;
    size_t host_bytes = 0;
    RETURN_IF_ERROR(api_->cusolverDnXgeev_bufferSize(
        api_->handle.get(), params_.get(), CUSOLVER_EIG_MODE_NOVECTOR, VectorMode(), n_, OwnType(),
        nullptr, n_, ComplexType(), nullptr, OwnType(), nullptr, n_, OwnType(), nullptr, n_,
        OwnType(), &device_bytes, &host_bytes));
    host_workspace_.resize(host_bytes);
    return Allocate(workspace_, device_bytes);
  }

  Status Launch(Spans inputs, Spans outputs) override {
    RETURN_IF_ERROR(api_->cusolverDnSetStream(api_->handle.get(), libraries_.stream()));
    return ForEachMatrix(inputs, outputs, [&](const Pointers&, const Pointers& out) {
      return api_->cusolverDnXgeev(api_->handle.get(), params_.get(), CUSOLVER_EIG_MODE_NOVECTOR,
                                   VectorMode(), n_, OwnType(), out[0], n_, ComplexType(), out[1],
                                   OwnType(), nullptr, n_, OwnType(), out[2], n_, OwnType(),
                                   Pointer(workspace_.span()), workspace_.span().bytes,
                                   host_workspace_.data(), host_workspace_.size(), out[3]);
    });
  }

 private:
  const CusolverApi* api_ = nullptr;
  Owned params_;
  Allocation workspace_;
  std::vector<char> host_workspace_;
};

class TridiagonalCall : public SolverCall {
 public:
  using SolverCall::SolverCall;

  Status Prepare() override {
    ASSIGN_OR_RETURN(api_, libraries_.Get<CusparseApi>());
    size_t bytes = 0;
    RETURN_IF_ERROR(api_->gtsv2_bufferSizeExt[type_](api_->handle.get(), m_, n_, nullptr, nullptr,
                                                     nullptr, nullptr, m_, &bytes));
    return Allocate(workspace_, bytes);
  }

  Status Launch(Spans inputs, Spans outputs) override {
    RETURN_IF_ERROR(api_->cusparseSetStream(api_->handle.get(), libraries_.stream()));
    return ForEachMatrix(inputs, outputs, [&](const Pointers& in, const Pointers& out) {
      return api_->gtsv2[type_](api_->handle.get(), m_, n_, in[0], in[1], in[2], out[0], m_,
                                Pointer(workspace_.span()));
    });
  }

 private:
  const CusparseApi* api_ = nullptr;
  Allocation workspace_;
};

template <typename Call>
Prepared Prepare(Libraries& libraries, const Solver& solver) {
  auto call = std::make_unique<Call>(libraries, solver);
  RETURN_IF_ERROR(call->Prepare());
  return call;
}

}  // namespace

Prepared PrepareSolver(Libraries& libraries, const Solver& solver) {
  const Solver::Routine routine = solver.routine();
  if (routine == Solver::TRSM) return Prepare<BlasCall>(libraries, solver);
  if (routine == Solver::GTSV) return Prepare<TridiagonalCall>(libraries, solver);
  if (routine == Solver::GEEV) return Prepare<EigenproblemCall>(libraries, solver);
  if (!HasBatchedRoutine(solver) || routine == Solver::POTRF)
    return Prepare<FactorizationCall>(libraries, solver);
  if (routine == Solver::GETRF || routine == Solver::GEQRF)
    return Prepare<BlasCall>(libraries, solver);
  if (solver.n() <= kMaxBatchedJacobiOrder) return Prepare<BatchedJacobiCall>(libraries, solver);
  ASSIGN_OR_RETURN(const CusolverApi* api, libraries.Get<CusolverApi>());
  return BatchedEigenvectorsCall::IsSound(*api)
             ? Prepare<BatchedEigenvectorsCall>(libraries, solver)
             : Prepare<FactorizationCall>(libraries, solver);
}

}  // namespace hlod::cuda
