// Has the daemon compile a program that PJRT's caller has given.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "clients/rpc/session.h"
#include "config/module_config.h"
#include "config/target.h"

namespace hlod::pjrt {

// The Python package's function from MLIR bytecode to text, which jaxlib does the work of. It calls
// `reply` once: with the text and an outline, or with a message and no outline. The outline is
// JSON:
//   {"name": "jit_f", "partitions": 1, "host_parameters": [], "host_results": [0, 2]}
using Reply = void(void* context, const char* text, size_t text_size, const char* outline);
using Converter = void(const char* bytecode, size_t size, int with_locations, Reply* reply,
                       void* context);

struct Compilation {
  Bytes artifact;
  std::string key;
  std::string outline;  // What the artifact does not say. Empty unless the program was converted.
};

// Any thread may use it.
class Compiler {
 public:
  struct Options {
    // HLOD_SOCKET, HLOD_PRECISION, HLOD_LIBRARIES, HLOD_LOG and HLOD_DUMP.
    static StatusOr<Options> FromEnvironment();

    Endpoint::Options endpoint;
    Converter* converter = nullptr;
    Target target;
    bool cubins = true;
    ModuleConfig config;
    bool logs = false;
    std::string dump_folder;
  };

  explicit Compiler(const Options& options) : options_(options), endpoint_(options.endpoint) {}

  const Target& target() const { return options_.target; }
  // Changes with whatever bears on the artifacts: the build, the target and the config.
  std::string Identity() const;

  // A program is MLIR bytecode, or a module in any format that the daemon reads.
  StatusOr<Compilation> Compile(const Bytes& program);

 private:
  struct Text {
    Bytes module;
    std::string outline;
    std::string name = "module";
  };

  Packet Params(std::string_view program) const;
  bool Converts(const Bytes& program) const;
  StatusOr<Text> ToText(const Bytes& program, bool with_locations) const;
  StatusOr<Packet> CompileText(Session& session, const Bytes& program, Packet params,
                               std::string& why_miss) const;
  Status Keep(const Bytes& program, const Bytes& artifact);

  const Options options_;
  Endpoint endpoint_;
  std::atomic<int64_t> modules_kept_ = 0;
};

}  // namespace hlod::pjrt
