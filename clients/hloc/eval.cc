// `eval`: sends a module with its inputs, and prints or saves the value.
#include <filesystem>

#include "clients/hloc/commands.h"
#include "clients/rpc/session.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/config_params.h"
#include "support/files.h"

namespace hlod {
namespace {

Status CheckParams(const Json& json) {
  Params params(json);
  TakeLayout(params, "output_layout");
  params.Integer("seed", 0, UINT64_MAX);
  params.Seconds("deadline");
  return params.Finish();
}

// arg0.npy, arg1.npy and so on, up to the first that is missing.
Status AttachInputs(const std::string& folder, Packet& params) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored))
    return NotFound("{} is not a folder", folder);
  Json inputs = Json::array();
  while (true) {
    const StatusOr<Bytes> input = ReadBytes(fmt::format("{}/arg{}.npy", folder, inputs.size()));
    if (absl::IsNotFound(input.status())) break;
    RETURN_IF_ERROR(input.status());
    inputs.push_back(params.Attach(*input));
  }
  params.json["inputs"] = std::move(inputs);
  return OkStatus();
}

Status WriteOutputs(const std::string& folder, const std::vector<Bytes>& arrays) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  for (size_t i = 0; i < arrays.size(); ++i) {
    RETURN_IF_ERROR(WriteFile(fmt::format("{}/out{}.npy", folder, i), arrays[i].view()));
  }
  return OkStatus();
}

Status PrintResult(Packet result, std::string_view format, bool json) {
  if (result.attachments.size() != 1) return Internal("the daemon's answer lacks the literal");
  const std::string_view literal = result.attachments.front().view();
  if (!json) {
    RETURN_IF_ERROR(Print(literal));
    return Print(format == "text" ? "\n" : "");
  }
  result.json.erase("literal");
  std::string line = Dump(result.json);
  line.back() = ',';
  line += R"("literal":)";
  if (format == "json") {
    line += literal;
  } else {
    line += Dump(format == "text" ? std::string(literal) : Base64(literal));
  }
  return Print(line + "}\n");
}

Status Evaluate(Session& session, const Bytes& module, const Options& options) {
  Packet params{.json = options.params};
  if (!options.inputs.empty()) RETURN_IF_ERROR(AttachInputs(options.inputs, params));
  const auto call = [&](std::string_view format) {
    params.json["emit"] = format;
    return session.CallWithModule("evaluate", params, options.files.front(), module);
  };
  if (!options.outputs.empty()) {
    ASSIGN_OR_RETURN(Packet result, call("npy"));
    RETURN_IF_ERROR(WriteOutputs(options.outputs, result.attachments));
    result.json["outputs"] = result.attachments.size();
    if (options.emit.empty()) return Print(options.json ? Dump(result.json) + "\n" : "");
  }
  const std::string format = !options.emit.empty() ? options.emit : options.json ? "json" : "text";
  ASSIGN_OR_RETURN(Packet result, call(format));
  return PrintResult(std::move(result), format, options.json);
}

}  // namespace

ExitCode FailOn(const Status& status, const Options& options, std::string_view module) {
  const std::string& file = options.files.front();
  Say(Diagnose(status, file, module));
  if (options.json) Print(Dump(FailureJson(status, file)) + "\n").IgnoreError();
  return ExitCodeOf(status);
}

ExitCode Eval(Endpoint& endpoint, const Options& options) {
  if (const Status status = CheckParams(options.params); !status.ok()) return UsageError(status);
  Session session(endpoint, IfAbsent::kStartOrDoAlone);
  const StatusOr<Bytes> module = session.ReadModule(options.files.front());
  if (!module.ok()) return FailOn(module.status(), options, "");
  const Status status = Evaluate(session, *module, options);
  return status.ok() ? ExitCode::kDone : FailOn(status, options, module->view());
}

}  // namespace hlod
