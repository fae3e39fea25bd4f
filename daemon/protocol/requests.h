// The methods that the daemon offers, and their parameters. docs/protocol.md describes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "config/module_config.h"
#include "config/target.h"
#include "daemon/protocol/packet.h"
#include "daemon/system/setup.h"
#include "support/digest.h"
#include "support/status.h"

namespace hlod {

// Raised whenever a method or a parameter is added, so that a client can tell an older daemon.
inline constexpr int kProtocolVersion = 5;

// What a client may send on one line.
inline constexpr int64_t kMaxRequestValues = 100'000;

// Before it reads or sends a larger module, a client asks for the daemon's limit.
inline constexpr int64_t kLargeModuleBytes = 16 << 20;

enum class Priority { kInteractive, kBatch };

// A module's file as a client gives it.
struct SourceFile {
  std::string name;            // For messages. The daemon never opens it.
  std::optional<Bytes> bytes;  // Absent if the client sent only the digest.
  Digest digest;               // Computed by the daemon whenever there are bytes.
};

enum class CompileOutput { kNone, kArtifact, kPtx };
inline constexpr std::string_view kCompileOutputs[] = {"none", "artifact", "ptx"};

// A client's own name for a module that it must convert before it can send it, such as the digest
// of MLIR bytecode. The daemon cannot check that, so it holds only for the user who gave it.
struct Nickname {
  Digest digest;
  std::string memo;  // Comes back with each hit.
  int64_t user = 0;  // The daemon fills it in.
};

struct CompileRequest {
  SourceFile source;  // With a nickname, it may have neither bytes nor a digest.
  std::optional<Nickname> nickname;
  ModuleConfig config;
  std::optional<Target> target;
  bool cubins = true;
  CompileOutput emit = CompileOutput::kNone;
  bool timings = false;
};

struct ExplainRequest {
  CompileRequest compile;
};

struct DumpRequest {
  CompileRequest compile;
};

struct WarmRequest {
  std::optional<Target> target;
  std::optional<std::string> family;
};

enum class LiteralFormat { kJson, kText, kProto, kNpy };
inline constexpr std::string_view kLiteralFormats[] = {"json", "text", "proto", "npy"};

struct EvaluateRequest {
  SourceFile source;
  std::optional<std::vector<int64_t>> output_layout;
  std::optional<std::vector<Bytes>> inputs;  // .npy files.
  std::vector<Digest> input_digests;
  uint64_t seed = 0;
  LiteralFormat emit = LiteralFormat::kJson;
};

struct CheckRequest {
  SourceFile source;
};
struct CancelRequest {
  Json id;
};
struct ExportRequest {};
struct ImportRequest {
  Bytes piece;
  bool last = false;
};
struct PingRequest {};
struct StatsRequest {};
struct DoctorRequest {};
struct ClearRequest {};
struct StopRequest {};

struct Request {
  std::variant<PingRequest, CompileRequest, ExplainRequest, DumpRequest, WarmRequest,
               EvaluateRequest, CheckRequest, CancelRequest, ExportRequest, ImportRequest,
               StatsRequest, DoctorRequest, ClearRequest, StopRequest>
      method;
  Priority priority = Priority::kInteractive;
  std::optional<double> deadline;
  bool raw = false;  // Whether payloads come back as attachments.
  std::optional<Setup> setup;
};

// Nothing unless it is an object of strings.
std::optional<Setup> SetupFromJson(const Json& json);

// The id that a packet's answer carries: null if it is not a valid request, and nothing if it is a
// notification, which gets no answer.
std::optional<Json> AnswerId(const Json& request);

// Takes time in proportion to the packet's size, since it decodes and hashes the payloads.
StatusOr<Request> DecodeRequest(Packet packet);

}  // namespace hlod
