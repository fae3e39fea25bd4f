// Asks for a program by its nickname, and converts it to text only if that is unknown.
#include "clients/pjrt/compiler.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <span>
#include <utility>

#include <unistd.h>

#include "clients/pjrt/ffi_registry.h"
#include "daemon/protocol/config_params.h"
#include "daemon/system/places.h"
#include "daemon/system/setup.h"
#include "daemon/system/stopwatch.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod::pjrt {
namespace {

constexpr std::string_view kBytecodeMagic = "ML\xefR";
// Part of each nickname, since the outline is stored under it.
constexpr std::string_view kOutlineFormat = "PJRT outline 1";

// Whether the variable has its other value, rather than the usual one or none.
StatusOr<bool> Deviates(const char* name, std::string_view usual, std::string_view other) {
  const std::optional<std::string> value = EnvironmentVariable(name);
  if (!value || value == usual || value == other) return value == other;
  return InvalidArgument("{} is `{}` or `{}`, not `{}`", name, usual, other, *value);
}

// For a file, and for messages.
std::string NameIn(std::string_view outline) {
  constexpr size_t kLongest = 100;
  std::string name(TextOf(ParseJson(outline).value_or(Json()), "name").substr(0, kLongest));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name.empty() ? "module" : name;
}

// From the answer to `explain`.
std::string WhyMiss(const Json& explained) {
  const Json& nearest = Member(explained, "nearest");
  const std::string_view reason = TextOf(explained, "reason");
  if (nearest.is_null()) return "no module like it has been compiled";
  if (reason == "evicted") return "its artifact has left the cache";
  if (reason != "module") return fmt::format("the {} has changed", reason);
  const Json& difference = Member(explained, "difference");
  std::string why = fmt::format("the nearest module is {}, and the first difference is {}",
                                TextOf(nearest, "file"), TextOf(difference, "what"));
  if (difference.contains("before") && difference.contains("now")) {
    why +=
        fmt::format(", `{}` against `{}`", TextOf(difference, "now"), TextOf(difference, "before"));
  }
  return why;
}

void Log(const Json& result, double ms, std::string_view why_miss) {
  const std::string_view cache = TextOf(result, "cache");
  std::string line =
      fmt::format("hlod: {}: {} in {:.1f} ms", NameIn(TextOf(result, "memo")), cache, ms);
  if (cache == "miss") {
    line += fmt::format(", {} of {} kernels compiled: {}", IntegerOf(result, "kernels_compiled"),
                        IntegerOf(result, "kernels"), why_miss);
  }
  std::fputs((Printable(line) + "\n").c_str(), stderr);
}

// Whether the fault lies with the module, and not with the daemon or the machine.
bool IsRefusal(const Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsUnimplemented(status);
}

}  // namespace

StatusOr<Compiler::Options> Compiler::Options::FromEnvironment() {
  Options options;
  options.endpoint = {.client = "hlod's plug-in",
                      .socket = EnvironmentVariable("HLOD_SOCKET").value_or("")};
  ASSIGN_OR_RETURN(const bool highest, Deviates("HLOD_PRECISION", "default", "highest"));
  if (highest) options.config.precision = Precision::kHighest;
  ASSIGN_OR_RETURN(const bool no_libraries, Deviates("HLOD_LIBRARIES", "1", "0"));
  options.config.libraries = !no_libraries;
  ASSIGN_OR_RETURN(options.logs, Deviates("HLOD_LOG", "0", "1"));
  if (const auto folder = EnvironmentVariable("HLOD_DUMP"))
    options.dump_folder = AbsolutePath(*folder);
  return options;
}

std::string Compiler::Identity() const {
  return fmt::format("build {}, {}", TextOf(endpoint_.ClientSetup(), kBuildPart),
                     Dump(Params(/*program=*/"").json));
}

StatusOr<Compilation> Compiler::Compile(const Bytes& program) {
  const Stopwatch stopwatch;
  // A connection that stayed open would keep the daemon from making way for a newer one.
  Session session(endpoint_, IfAbsent::kStartOrDoAlone);
  Packet params = Params(program.view());
  params.json["emit"] = "artifact";
  params.json["nickname"] = Hasher().Add(kOutlineFormat).Add(program.view()).Finish().Hex();
  StatusOr<Packet> result = session.Call("compile", params);
  std::string why_miss;
  if (absl::IsNotFound(result.status())) result = CompileText(session, program, params, why_miss);

  const std::optional<Bytes> artifact =
      result.ok() ? result->Attached(Member(result->json, "artifact")) : std::nullopt;
  if (result.ok() && options_.logs) Log(result->json, stopwatch.ms(), why_miss);
  const Status kept = Keep(program, artifact.value_or(Bytes()));
  RETURN_IF_ERROR(result.status());
  RETURN_IF_ERROR(kept);
  if (!artifact) return Internal("the daemon's answer has no artifact");
  return Compilation{.artifact = *artifact,
                     .key = std::string(TextOf(result->json, "key")),
                     .outline = std::string(TextOf(result->json, "memo"))};
}

Packet Compiler::Params(std::string_view program) const {
  ModuleConfig config = options_.config;
  config.handlers = ServedTargetsIn(program);
  Packet params{.json = ConfigToParams(config)};
  params.json["target"] = options_.target.name();
  if (!options_.cubins) params.json["no_cubins"] = true;
  return params;
}

bool Compiler::Converts(const Bytes& program) const {
  return options_.converter != nullptr && program.view().starts_with(kBytecodeMagic);
}

StatusOr<Compiler::Text> Compiler::ToText(const Bytes& program, bool with_locations) const {
  if (!Converts(program)) return Text{.module = program};
  StatusOr<Text> text = Cancelled("the conversion of the program to text was interrupted");
  const auto reply = [](void* context, const char* data, size_t size,
                        const char* outline) noexcept {
    StatusOr<Text>& text = *static_cast<StatusOr<Text>*>(context);
    try {
      if (outline == nullptr) {
        text = InvalidArgument("jaxlib cannot read the program: {}", std::string_view(data, size));
      } else {
        text = Text{Bytes(std::string(data, size)), outline, NameIn(outline)};
      }
    } catch (const std::bad_alloc&) {
      text = ResourceExhausted("the host has no memory for the program's text");
    }
  };
  const std::span bytecode(program.view());
  options_.converter(bytecode.data(), bytecode.size(), with_locations ? 1 : 0, reply, &text);
  return text;
}

StatusOr<Packet> Compiler::CompileText(Session& session, const Bytes& program, Packet params,
                                       std::string& why_miss) const {
  // Locations take time to print and to read, and only an error has a use for them.
  ASSIGN_OR_RETURN(const Text text, ToText(program, /*with_locations=*/false));
  if (options_.logs) {
    const StatusOr<Packet> explained =
        session.CallWithModule("explain", Params(program.view()), text.name, text.module);
    why_miss = explained.ok() ? WhyMiss(explained->json) : Message(explained.status());
  }
  params.json["memo"] = text.outline;
  StatusOr<Packet> result = session.CallWithModule("compile", params, text.name, text.module);
  if (IsRefusal(result.status()) && Converts(program)) {
    ASSIGN_OR_RETURN(const Text located, ToText(program, /*with_locations=*/true));
    result = session.CallWithModule("compile", params, text.name, located.module);
  }
  if (result.ok()) return result;
  const Status& failure = result.status();
  const std::string hint = HintOf(failure);
  return WithHint(
      ErrorMaker{failure.code()}("hlod cannot compile {}: {}", text.name, Message(failure)),
      hint.empty() && IsRefusal(failure) ? "HLOD_DUMP=DIR keeps the module, for `hloc check`"
                                         : hint);
}

Status Compiler::Keep(const Bytes& program, const Bytes& artifact) {
  if (options_.dump_folder.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const Text text, ToText(program, /*with_locations=*/true));
  const std::string stem =
      fmt::format("{}/{}-{:04}-{}", options_.dump_folder, getpid(), modules_kept_++, text.name);
  RETURN_IF_ERROR(MakePrivateParents(stem));
  RETURN_IF_ERROR(WriteFile(stem + ".mlir", text.module.view()));
  return artifact.size() != 0 ? WriteFile(stem + ".hlox", artifact.view()) : OkStatus();
}

}  // namespace hlod::pjrt
