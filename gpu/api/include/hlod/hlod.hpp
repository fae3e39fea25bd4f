// hlod.h for C++17: handles that own, errors that are thrown, and arrays whose type holds their
// shape. The rules on threads, streams and buffers are those of hlod.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "hlod/hlod.h"

namespace hlod {
inline namespace v1 {

// what() has the message and then the hint.
class Error : public std::runtime_error {
 public:
  Error(hlod_code code, const std::string& message, const std::string& hint = "")
      : std::runtime_error(hint.empty() ? message : message + "\n  hint: " + hint), code_(code) {}

  hlod_code code() const { return code_; }

 private:
  hlod_code code_;
};

// Takes what a function of hlod.h returned.
inline void ThrowIfError(hlod_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<hlod_error, void (*)(hlod_error*)> owner(error, hlod_error_destroy);
  throw Error(hlod_error_code(error), hlod_error_message(error), hlod_error_hint(error));
}

// Copies refer to the same device.
class Device {
 public:
  static Device Gpu(int ordinal = 0) {
    hlod_device* device = nullptr;
    ThrowIfError(hlod_device_open_gpu(ordinal, &device));
    return Device(device);
  }

  static Device Emulator() {
    hlod_device* device = nullptr;
    ThrowIfError(hlod_device_open_emulator(&device));
    return Device(device);
  }

  // For examples and tests, since the emulator is far too slow for real work. Only the absence of a
  // GPU leads to it, and a line on standard error says so.
  static Device GpuOrEmulator() {
    try {
      return Gpu();
    } catch (const Error& error) {
      if (error.code() != HLOD_UNAVAILABLE) throw;
      std::fprintf(stderr, "hlod: no GPU: running on the emulator (%s)\n", error.what());
      return Emulator();
    }
  }

  hlod_device* get() const { return device_.get(); }
  std::string name() const { return hlod_device_name(get()); }
  int sm() const { return hlod_device_sm(get()); }

  // For the programs that are loaded afterwards.
  void SetMechanism(hlod_mechanism mechanism, bool on) const {
    ThrowIfError(hlod_device_set_mechanism(get(), mechanism, on ? 1 : 0));
  }

  void Synchronize(void* stream = nullptr) const { ThrowIfError(hlod_synchronize(get(), stream)); }

 private:
  explicit Device(hlod_device* device) : device_(device, hlod_device_close) {}

  std::shared_ptr<hlod_device> device_;
};

// Bytes on a device, undefined at first.
class Memory {
 public:
  Memory(const Device& device, size_t bytes) : data_(nullptr, Free{device}), bytes_(bytes) {
    void* data = nullptr;
    ThrowIfError(hlod_allocate(device.get(), bytes, &data));
    data_.reset(data);
  }

  void* data() const { return data_.get(); }
  size_t bytes() const { return bytes_; }
  hlod_buffer buffer() const { return {data(), bytes_, nullptr}; }

  // Both copy bytes() bytes, and wait.
  void CopyFromHost(const void* from, void* stream = nullptr) {
    ThrowIfError(hlod_copy_to_device(device(), data(), from, bytes_, stream));
  }
  void CopyToHost(void* to, void* stream = nullptr) const {
    ThrowIfError(hlod_copy_to_host(device(), to, data(), bytes_, stream));
  }

 private:
  struct Free {
    Device device;
    void operator()(void* data) const { hlod_error_destroy(hlod_free(device.get(), data)); }
  };

  hlod_device* device() const { return data_.get_deleter().device.get(); }

  std::unique_ptr<void, Free> data_;
  size_t bytes_;
};

// Elements that C++17 has no type for.
struct F16 {
  uint16_t bits;
};
struct BF16 {
  uint16_t bits;
};

// An array on a device that someone else owns. Its dimensions are in the order of memory, with the
// last one contiguous.
template <typename T, size_t... Dims>
class View {
 public:
  static constexpr size_t kCount = (Dims * ... * 1);

  explicit View(T* device_address) : data_(device_address) {}
  template <typename Mutable, typename = std::enable_if_t<std::is_same_v<const Mutable, T>>>
  View(View<Mutable, Dims...> view) : data_(view.data()) {}  // NOLINT(google-explicit-constructor)

  T* data() const { return data_; }
  hlod_buffer buffer() const {
    return {const_cast<std::remove_const_t<T>*>(data_), kCount * sizeof(T), nullptr};
  }

 private:
  T* data_;
};

// An array that owns its memory, and serves as a View.
template <typename T, size_t... Dims>
class Array {
 public:
  using View = v1::View<T, Dims...>;
  using ConstView = v1::View<const T, Dims...>;
  static constexpr size_t kCount = View::kCount;

  explicit Array(const Device& device) : memory_(device, kCount * sizeof(T)) {}
  Array(const Device& device, const std::vector<T>& values, void* stream = nullptr)
      : Array(device) {
    CopyFromHost(values, stream);
  }

  T* data() { return static_cast<T*>(memory_.data()); }
  const T* data() const { return static_cast<const T*>(memory_.data()); }
  operator View() { return View(data()); }                  // NOLINT(google-explicit-constructor)
  operator ConstView() const { return ConstView(data()); }  // NOLINT(google-explicit-constructor)

  void CopyFromHost(const std::vector<T>& values, void* stream = nullptr) {
    if (values.size() != kCount) {
      throw Error(HLOD_INVALID_ARGUMENT, "the array has " + std::to_string(kCount) +
                                             " elements, not " + std::to_string(values.size()));
    }
    memory_.CopyFromHost(values.data(), stream);
  }

  // `stream` is the one that last wrote the array.
  std::vector<T> ToHost(void* stream = nullptr) const {
    std::vector<T> values(kCount);
    memory_.CopyToHost(values.data(), stream);
    return values;
  }

 private:
  Memory memory_;
};

class Program {
 public:
  static Program Load(const Device& device, std::string_view artifact) {
    hlod_program* program = nullptr;
    ThrowIfError(hlod_program_load(device.get(), artifact.data(), artifact.size(), &program));
    return Program(program);
  }

  static Program LoadFile(const Device& device, const std::string& path) {
    hlod_program* program = nullptr;
    ThrowIfError(hlod_program_load_file(device.get(), path.c_str(), &program));
    return Program(program);
  }

  hlod_program* get() const { return program_.get(); }
  int sm() const { return hlod_program_sm(get()); }
  size_t scratch_bytes() const { return hlod_program_scratch_bytes(get()); }
  std::string result_shape() const { return hlod_program_result_shape(get()); }
  // Their pointers last as long as the program.
  std::vector<hlod_array> parameters() const { return Arrays(hlod_program_parameter); }
  std::vector<hlod_array> results() const { return Arrays(hlod_program_result); }

  void Run(const std::vector<hlod_buffer>& arguments, const std::vector<hlod_buffer>& results,
           hlod_buffer scratch, void* stream = nullptr) {
    ThrowIfError(hlod_program_run(get(), arguments.data(), arguments.size(), results.data(),
                                  results.size(), scratch.data, scratch.bytes, stream));
  }

  void SetHandler(const std::string& target, hlod_handler handler, void* context = nullptr) {
    ThrowIfError(hlod_program_set_handler(get(), target.c_str(), handler, context));
  }

  hlod_path path() const {
    hlod_path path;
    ThrowIfError(hlod_program_path(get(), &path));
    return path;
  }

  template <typename T>
  void PushInfeed(const std::vector<T>& values, const std::string& queue = "") {
    ThrowIfError(
        hlod_program_push_infeed(get(), queue.c_str(), values.data(), values.size() * sizeof(T)));
  }

  // Nothing if the queue is empty.
  template <typename T>
  std::optional<std::vector<T>> PopOutfeed(const std::string& queue = "") {
    size_t bytes = 0;
    hlod_error* const error = hlod_program_pop_outfeed(get(), queue.c_str(), nullptr, 0, &bytes);
    if (hlod_error_code(error) == HLOD_NOT_FOUND) {
      hlod_error_destroy(error);
      return std::nullopt;
    }
    ThrowIfError(error);
    // The spare element gives even an empty array a place to go.
    std::vector<T> values(bytes / sizeof(T) + 1);
    const size_t capacity = (values.size() - 1) * sizeof(T);
    ThrowIfError(hlod_program_pop_outfeed(get(), queue.c_str(), values.data(), capacity, &bytes));
    values.resize(bytes / sizeof(T));
    return values;
  }

 private:
  explicit Program(hlod_program* program) : program_(program, hlod_program_destroy) {}

  std::vector<hlod_array> Arrays(const hlod_array* (*at)(const hlod_program*, size_t)) const {
    std::vector<hlod_array> arrays;
    while (const hlod_array* array = at(get(), arrays.size())) arrays.push_back(*array);
    return arrays;
  }

  std::unique_ptr<hlod_program, void (*)(hlod_program*)> program_;
};

}  // namespace v1
}  // namespace hlod
