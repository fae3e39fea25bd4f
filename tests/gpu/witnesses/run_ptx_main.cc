// Runs the launch that witness.py describes on the standard input, and prints the forms that it
// executed. Each buffer is a file, which is changed in place.
#include <cstdio>
#include <iostream>

#include <nlohmann/json.hpp>

#include "gpu/emulator/machine/grid.h"
#include "gpu/emulator/parser.h"
#include "support/files.h"
#include "tests/gpu/witnesses/forms.h"

namespace hlod::emulator {
namespace {

Status Run(const nlohmann::json& launch) {
  ASSIGN_OR_RETURN(const Program program, ParsePtx(launch.at("ptx").get<std::string>()));
  const std::vector<std::string> files = launch.at("buffers");
  HostMemory memory(/*tracks_states=*/true);
  Buffers buffers;
  for (const std::string& file : files) {
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file));
    ASSIGN_OR_RETURN(const uint64_t address, memory.Allocate(bytes.size(), 256));
    ASSIGN_OR_RETURN(const HostSpan span, memory.Find(address, bytes.size()));
    bytes.copy(reinterpret_cast<char*>(span.data), bytes.size());
    span.Mark(ByteState::kDefined);
    buffers.outputs.push_back(span);
  }
  std::vector<TensorMap> maps;
  for (const nlohmann::json& map : launch.at("tensor_maps")) {
    maps.push_back({map.at("buffer"), 0, map.at("element_bytes"), map.at("extents"),
                    map.at("strides"), map.at("box"), map.at("swizzle_bytes")});
  }

  std::set<std::string> mnemonics;
  // Triton lets every thread write the flags that steer its specialised warps.
  const EmulatorOptions options{.forms = &mnemonics, .allows_repeated_stores = true};
  const Dimensions size{launch.at("blocks"), 1, launch.at("threads"), launch.at("shared_bytes")};
  RETURN_IF_ERROR(Grid(program, size, options, launch.at("seed")).Run(buffers, maps).status());
  for (size_t i = 0; i < files.size(); ++i) {
    const HostSpan& span = buffers.outputs[i];
    RETURN_IF_ERROR(WriteFile(files[i], {reinterpret_cast<const char*>(span.data), span.bytes}));
  }
  for (const std::string& mnemonic : mnemonics) fmt::print("{}\n", FormOf(mnemonic));
  return OkStatus();
}

}  // namespace
}  // namespace hlod::emulator

int main() {
  const hlod::Status status = hlod::emulator::Run(nlohmann::json::parse(std::cin));
  if (!status.ok()) fmt::print(stderr, "{}\n", hlod::Message(status));
  return status.ok() ? 0 : 1;
}
