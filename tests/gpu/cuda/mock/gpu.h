// Stands in for the CUDA driver and NVIDIA's libraries, with the emulator behind it. Its functions
// are defined against NVIDIA's headers, and object when a documented rule is broken.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/emulator/emulator.h"

#define RULE(...) ((__VA_ARGS__) ? void() : ::hlod::RuleBroken(__FILE__, __LINE__, #__VA_ARGS__))

namespace hlod {

namespace mock {
struct RealCudnn;
}

// Whoever links the mock defines this: a test fails, and another process ends.
void RuleBroken(const char* file, int line, std::string_view rule);

// A cubin that the mock loads is this, and then PTX.
inline constexpr std::string_view kMockCubin = "\177ELF";

struct MockGpu {
  using Task = std::function<Status()>;

  // A fault for a check to find.
  enum class Plant : uint8_t { kNothing, kWrongKernel, kHang };

  // What a stream has yet to run.
  struct Backlog {
    std::deque<Task> tasks;
    int64_t done = 0;

    int64_t end() const { return done + std::ssize(tasks); }
  };

  MockGpu() { current = this; }
  // Everything that was created must have been destroyed.
  ~MockGpu();

  // Handles are objects that the mock owns, so that it notices leaks and stale ones.
  template <typename T>
  T* New() {
    const auto object = std::make_shared<T>();
    objects[object.get()] = object;
    return object.get();
  }
  template <typename T>
  T& Get(const void* handle) {
    return *static_cast<T*>(objects.at(handle).get());
  }
  void Delete(const void* handle) { RULE(objects.erase(handle) == 1); }

  // From an address to the end of its allocation.
  DeviceSpan SpanAt(uint64_t address) const;
  DeviceSpan SpanAt(const void* pointer) const {
    return SpanAt(reinterpret_cast<uint64_t>(pointer));
  }
  void Run(const Task& task);
  // Runs the task after those that the stream has.
  void InOrder(void* stream, Task task);
  // The same for work that is counted, and captured if the stream is capturing.
  void Enqueue(void* stream, Task task);
  // Has the emulator run a library's call. `inputs` and `outputs` point at the first elements.
  void Enqueue(void* stream, const launch::LibraryCall& call,
               const std::vector<const void*>& inputs, const std::vector<const void*>& outputs);

  static inline MockGpu* current = nullptr;

  // What it pretends to be.
  int sm = 90;  // 0 for a driver without a GPU.
  int shared_bytes = 227 << 10;
  uint64_t memory_bytes = 1 << 30;
  std::map<std::string, int> failures;       // What these functions of the driver return.
  bool captures_library_calls = true;        // If not, one spoils a capture.
  uint64_t matmul_workspace_bytes = 0;       // What the fastest algorithm needs.
  int broken_matmul_algorithms = 0;          // How many of the fastest fail when they are run.
  uint64_t convolution_workspace_bytes = 0;  // What the engine on tensor cores needs.
  int cusolver_version = 12004;
  uint64_t eigenvector_workspace_bytes = 256;   // For each matrix of a batched call.
  const mock::RealCudnn* real_cudnn = nullptr;  // If set, it has the say until a plan is run.
  // Whether work runs only when something waits for it, so that a missing wait shows.
  bool lags = false;
  Plant plant = Plant::kNothing;
  std::string planted_kernels;  // A part of their names.
  // The PTX that a real cubin was made from, or nothing: no emulator runs machine code.
  std::function<std::string(const char* cubin)> ptx_of_cubin;

  // How often each of the things that tests care about has happened.
  std::map<std::string, int> counts;

  // Its threads take other turns than those of an emulator that it is compared with.
  std::unique_ptr<Device> emulator = CreateEmulator({.seed = 1});
  std::map<const void*, std::shared_ptr<void>> objects;
  std::map<uint64_t, DeviceSpan> allocations;
  std::map<uint64_t, void*> pools;  // Of the allocations that came from one.
  uint64_t reserved_bytes = 0;
  std::map<const char*, size_t> pinned;
  std::map<void*, Backlog> backlogs;
  std::recursive_mutex mutex;
  void* paused_stream = nullptr;
  std::condition_variable_any resumed;
  int context_references = 0;
  int context_depth = 0;
};

// The mock, for a function that needs a current context.
MockGpu& Gpu();

}  // namespace hlod
