// Helpers for tests that go through libhlod.
#pragma once

#include <functional>
#include <string>

#include <gtest/gtest.h>

#include "hlod/hlod.hpp"
#include "support/format.h"
#include "tests/gpu/programs/test_programs.h"

namespace hlod {

using Scalar = v1::Array<int32_t>;

inline v1::Program LoadOn(const v1::Device& device, const TestProgram& plan) {
  return v1::Program::Load(device, plan.Write().value());
}

inline hlod_buffer BufferOf(Scalar::View view) { return view.buffer(); }

// "code: message", or "" if nothing is thrown.
template <typename Call>
std::string ErrorOf(Call call) {
  try {
    call();
    return "";
  } catch (const Error& error) {
    return fmt::format("{}: {}", static_cast<int>(error.code()), error.what());
  }
}

inline std::string ErrorOf(hlod_error* error) {
  return ErrorOf([&] { ThrowIfError(error); });
}

// Runs a program from s32[] to s32[].
inline int32_t Call(const v1::Device& device, v1::Program& program, int32_t value,
                    void* stream = nullptr) {
  Scalar argument(device, {value});
  Scalar result(device);
  const Memory scratch(device, program.scratch_bytes());
  program.Run({BufferOf(argument)}, {BufferOf(result)}, scratch.buffer(), stream);
  return result.ToHost(stream)[0];
}

// Makes a program's `f` a function on the host.
struct ScalarHandler {
  const v1::Device& device;
  std::function<int32_t(int32_t)> function;

  void Serve(v1::Program& program) {
    const hlod_handler handler = [](void* context, const hlod_call* /*call*/,
                                    const hlod_buffer* operands, const hlod_buffer* results,
                                    void* stream) {
      const auto& self = *static_cast<ScalarHandler*>(context);
      int32_t value = 0;
      hlod_error* error = hlod_copy_to_host(self.device.get(), &value, operands[0].data, 4, stream);
      if (error != nullptr) return error;
      if (value < 0) return hlod_error_create(HLOD_INVALID_ARGUMENT, "it is negative");
      value = self.function(value);
      return hlod_copy_to_device(self.device.get(), results[0].data, &value, 4, stream);
    };
    program.SetHandler("f", handler, this);
  }
};

}  // namespace hlod
