// The mock's state: its memory, its objects and the work on its streams.
#include "tests/gpu/cuda/mock/gpu.h"

#include <utility>

#include "compiler/launch/library_support.h"
#include "tests/gpu/cuda/mock/driver.h"

namespace hlod {

MockGpu::~MockGpu() {
  RULE(objects.empty());
  RULE(allocations.empty() && pinned.empty());
  RULE(context_references == 0);
  RULE(context_depth == 0);
  current = nullptr;
}

DeviceSpan MockGpu::SpanAt(uint64_t address) const {
  if (address == 0) return {};
  const DeviceSpan whole = std::prev(allocations.upper_bound(address))->second;
  RULE(address <= whole.address + whole.bytes);
  return {address, whole.address + whole.bytes - address};
}

void MockGpu::Run(const Task& task) {
  if (const Status status = task(); !status.ok()) RuleBroken(__FILE__, __LINE__, Message(status));
}

void MockGpu::InOrder(void* stream, Task task) {
  if (!lags) return Run(task);
  backlogs[stream].tasks.push_back(std::move(task));
}

void MockGpu::Enqueue(void* stream, Task task) {
  if (mock::IsCapturing(static_cast<CUstream>(stream))) {
    mock::AppendToCapture(Get<CUstream_st>(stream).capturing, std::move(task));
    return;
  }
  ++counts[stream == nullptr ? "work on the default stream" : "direct work"];
  InOrder(stream, std::move(task));
}

void MockGpu::Enqueue(void* stream, const launch::LibraryCall& call,
                      const std::vector<const void*>& inputs,
                      const std::vector<const void*>& outputs) {
  if (!captures_library_calls && mock::IsCapturing(static_cast<CUstream>(stream))) {
    Get<CUstream_st>(stream).spoiled = true;
  }
  // The emulator wants aligned buffers, and a matrix in a batch may start anywhere.
  Enqueue(stream, [=, this] {
    const LibraryBufferSizes sizes = BufferSizes(call);
    std::vector<Allocation> copies;
    const auto copy = [&](const std::vector<const void*>& pointers,
                          const std::vector<int64_t>& bytes) {
      std::vector<DeviceSpan> spans(bytes.size());
      for (size_t i = 0; i < pointers.size(); ++i) {
        spans[i] = copies.emplace_back(*Allocation::Create(*emulator, bytes[i])).span();
        RULE(emulator->Copy(spans[i], SpanAt(pointers[i]).Slice(0, bytes[i])).ok());
      }
      return spans;
    };
    const std::vector<DeviceSpan> in = copy(inputs, sizes.inputs);
    const std::vector<DeviceSpan> out = copy(outputs, sizes.outputs);
    ASSIGN_OR_RETURN(const auto operation, emulator->PrepareLibraryCall(call, sm, 0));
    RETURN_IF_ERROR(operation->Launch(in, out));
    for (size_t i = 0; i < outputs.size(); ++i) {
      // A GPU's memory always holds something, so what the call left undefined stays as it was.
      std::string bytes(out[i].bytes, '\0');
      if (!emulator->CopyToHost(bytes, out[i]).ok()) continue;
      RETURN_IF_ERROR(emulator->CopyToDevice(SpanAt(outputs[i]).Slice(0, bytes.size()), bytes));
    }
    return OkStatus();
  });
}

MockGpu& Gpu() {
  RULE(MockGpu::current->context_depth > 0);
  return *MockGpu::current;
}

}  // namespace hlod
