// The driver's streams and events, and the order in which their work runs.

#include <algorithm>

#include "tests/gpu/cuda/mock/driver.h"

using hlod::Gpu;
using hlod::MockGpu;
using namespace hlod::mock;

struct CUevent_st {
  bool recorded = false;
  CUstream stream = nullptr;
  int64_t position = 0;  // How many of the stream's tasks come before it.
};

namespace {

bool HasRun(const CUevent_st& event) { return Gpu().backlogs[event.stream].done >= event.position; }

void RunUpTo(CUstream stream, int64_t position) {
  MockGpu::Backlog& backlog = Gpu().backlogs[stream];
  while (backlog.done < position) {
    const MockGpu::Task task = std::move(backlog.tasks.front());
    backlog.tasks.pop_front();
    ++backlog.done;
    Gpu().Run(task);
  }
}

// Lets other threads use the driver, however often this one has pushed the context.
struct WholeLock {
  void unlock() {
    depth = std::exchange(gpu.context_depth, 0);
    for (int i = 0; i < depth; ++i) gpu.mutex.unlock();
  }
  void lock() {
    for (int i = 0; i < depth; ++i) gpu.mutex.lock();
    gpu.context_depth = depth;
  }

  MockGpu& gpu;
  int depth = 0;
};

void AwaitPosition(CUstream stream, int64_t position) {
  MockGpu& gpu = Gpu();
  WholeLock lock{gpu};
  gpu.resumed.wait(lock, [&] {
    return stream == nullptr || stream != gpu.paused_stream ||
           gpu.backlogs[stream].done >= position;
  });
  RunUpTo(stream, position);
}

}  // namespace

namespace hlod::mock {

void AwaitStream(CUstream stream) { AwaitPosition(stream, Gpu().backlogs[stream].end()); }

void AwaitAllStreams() {
  for (const auto& [stream, backlog] : Gpu().backlogs) AwaitStream(static_cast<CUstream>(stream));
}

}  // namespace hlod::mock

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return Give(stream, Gpu().New<CUstream_st>());
}
CUresult cuStreamDestroy(CUstream stream) { return Destroy(stream); }
CUresult cuStreamSynchronize(CUstream stream) {
  RULE(!IsCapturing(stream));
  AwaitStream(stream);
  return CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Give(status, IsCapturing(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                          : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  RULE(!IsCapturing(stream));
  if (!event->recorded || event->stream == stream) return CUDA_SUCCESS;
  Gpu().InOrder(stream, [awaited = *event] {
    RunUpTo(awaited.stream, awaited.position);
    return hlod::OkStatus();
  });
  return Count("waits for another stream");
}

CUresult cuEventCreate(CUevent* event, unsigned) { return Give(event, Gpu().New<CUevent_st>()); }
CUresult cuEventDestroy(CUevent event) { return Destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Give(event, {true, stream, Gpu().backlogs[stream].end()});
}
CUresult cuEventQuery(CUevent event) {
  return HasRun(Gpu().Get<CUevent_st>(event)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
CUresult cuEventSynchronize(CUevent event) {
  AwaitPosition(Gpu().Get<CUevent_st>(event).stream, event->position);
  MAY_FAIL(cuEventSynchronize);
  return CUDA_SUCCESS;
}
// hlod asks for the first version, which drivers before 12.8 have too.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  RULE(start->recorded && end->recorded && HasRun(*end));
  return Give(milliseconds, 2);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// No part of NVIDIA's driver: whoever waits for this stream sleeps, until null is given. So a test
// sees which calls return with their work still to do.
extern "C" void cuMockPause(CUstream stream) {
  MockGpu& gpu = *MockGpu::current;
  const std::scoped_lock lock(gpu.mutex);
  gpu.paused_stream = stream;
  gpu.resumed.notify_all();
}
