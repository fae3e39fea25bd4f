// Handlers for ffi_test.py, which builds them against the header of its own jaxlib. They compute on
// the host, and on a GPU copy through the stream that they are given.
#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <dlfcn.h>
#include <xla/ffi/api/ffi.h>

namespace ffi = xla::ffi;

namespace {

using Stream = ffi::PlatformStream<void*>;
using Floats = ffi::Buffer<ffi::F32>;

template <typename... Arguments>
void Driver(const char* name, Arguments... arguments) {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) std::abort();
}

void Copy(const char* kind, void* to, const void* from, size_t bytes, void* stream) {
  if (stream == nullptr) return void(std::memcpy(to, from, bytes));
  Driver(kind, to, from, bytes, stream);
  Driver("cuStreamSynchronize", stream);
}

std::vector<float> Read(const void* from, size_t count, void* stream) {
  std::vector<float> values(count);
  Copy("cuMemcpyDtoHAsync_v2", values.data(), from, count * sizeof(float), stream);
  return values;
}

void Write(void* to, const std::vector<float>& values, void* stream) {
  Copy("cuMemcpyHtoDAsync_v2", to, values.data(), values.size() * sizeof(float), stream);
}

// Adds `step` times its place in memory to each element, by way of scratch memory.
ffi::Error Ramp(void* stream, ffi::ScratchAllocator scratch, float step, bool in_place, Floats x,
                ffi::Result<Floats> y) {
  if (in_place != (x.untyped_data() == y->untyped_data())) return ffi::Error::Internal("aliasing");
  const std::optional<void*> between = scratch.Allocate(x.size_bytes(), 256);
  if (!between) return ffi::Error::Internal("no scratch memory");
  std::vector<float> values = Read(x.untyped_data(), x.element_count(), stream);
  for (size_t i = 0; i < values.size(); ++i) values[i] += step * static_cast<float>(i);
  Write(*between, values, stream);
  Write(y->untyped_data(), Read(*between, values.size(), stream), stream);
  return ffi::Error::Success();
}

template <typename T>
void Print(std::ostream& out, ffi::Span<const T> values) {
  out << " [";
  for (const T& value : values) out << value << ";";
  out << "]";
}

// Fails with an account of what it was given.
ffi::Error Describe(ffi::Dictionary given, ffi::RemainingArgs operands,
                    ffi::RemainingRets /*rets*/) {
  std::ostringstream out;
  out << *given.get<bool>("flag") << " " << int{*given.get<int8_t>("small")} << " "
      << *given.get<uint64_t>("huge") << " " << *given.get<int64_t>("whole") << " "
      << *given.get<float>("infinite") << " " << *given.get<double>("real") << " "
      << *given.get<std::string_view>("odd name") << " "
      << *given.get<ffi::Dictionary>("inner")->get<int32_t>("n");
  Print(out, *given.get<ffi::Span<const int32_t>>("some"));
  Print(out, *given.get<ffi::Span<const float>>("same"));
  Print(out, *given.get<ffi::Span<const int32_t>>("none"));
  Print(out, *given.get<ffi::Span<const int64_t>>("listed"));
  out << " " << given.get<ffi::Span<const int32_t>>("many")->back();
  for (size_t i = 0; i < operands.size(); ++i) {
    const ffi::AnyBuffer operand = *operands.get<ffi::AnyBuffer>(i);
    out << " " << static_cast<int>(operand.element_type());
    Print<int64_t>(out, operand.dimensions());
  }
  return ffi::Error(ffi::ErrorCode::kOutOfRange, out.str());
}

std::atomic<int> counters_alive = 0;

struct Counter {
  static ffi::TypeId id;

  explicit Counter(float start) : value(start) { ++counters_alive; }
  ~Counter() { --counters_alive; }

  float value;
};
ffi::TypeId Counter::id = {};

ffi::ErrorOr<std::unique_ptr<Counter>> Start(float start) {
  return std::make_unique<Counter>(start);
}

ffi::Error Prepare(Counter* counter) {
  counter->value += 100;
  return ffi::Error::Success();
}

ffi::Error Initialize(Counter* counter) {
  counter->value += 10;
  return ffi::Error::Success();
}

ffi::Error Count(void* stream, Counter* counter, ffi::Result<Floats> y) {
  Write(y->untyped_data(), {++counter->value}, stream);
  return ffi::Error::Success();
}

ffi::Future FailLater(ffi::RemainingRets /*rets*/) {
  ffi::Promise promise;
  ffi::Future future(promise);
  std::thread([promise]() mutable { promise.SetError(ffi::Error::Internal("too late")); }).detach();
  return future;
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(ramp, Ramp,
                              ffi::Ffi::Bind()
                                  .Ctx<Stream>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Attr<float>("step")
                                  .Attr<bool>("in_place")
                                  .Arg<Floats>()
                                  .Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(describe, Describe,
                              ffi::Ffi::Bind().Attrs().RemainingArgs().RemainingRets());
XLA_FFI_DEFINE_HANDLER_SYMBOL(instantiate, Start, ffi::Ffi::BindInstantiate().Attr<float>("start"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(prepare, Prepare, ffi::Ffi::BindPrepare().Ctx<ffi::State<Counter>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(initialize, Initialize,
                              ffi::Ffi::BindInitialize().Ctx<ffi::State<Counter>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    execute, Count, ffi::Ffi::Bind().Ctx<Stream>().Ctx<ffi::State<Counter>>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(fail_later, FailLater, ffi::Ffi::Bind().RemainingRets());

extern "C" {
void* CounterId() { return &Counter::id; }
const void* CounterInfo() {
  static const XLA_FFI_TypeInfo kInfo = ffi::MakeTypeInfo<Counter>();
  return &kInfo;
}
int CountersAlive() { return counters_alive; }
}
