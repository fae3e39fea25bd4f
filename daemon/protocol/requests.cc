// Checks JSON-RPC's envelope, and decodes each method's parameters.
#include "daemon/protocol/requests.h"

#include <algorithm>

#include "daemon/protocol/config_params.h"
#include "daemon/protocol/errors.h"
#include "daemon/protocol/params.h"
#include "support/diagnostic.h"
#include "support/ranges.h"
#include "support/spelling.h"

namespace hlod {
namespace {

constexpr std::string_view kPriorities[] = {"interactive", "batch"};
constexpr size_t kLongestId = 1024;

bool IsValidId(const Json& id) {
  return id.is_null() || id.is_number() ||
         (id.is_string() && id.get_ref<const std::string&>().size() <= kLongestId);
}

Status CheckEnvelope(const Json& request) {
  const auto invalid = [](std::string_view why) { return RpcError(RpcCode::kInvalidRequest, why); };
  if (!request.is_object()) return invalid("a request is one JSON object on a line");
  if (TextOf(request, "jsonrpc") != "2.0") return invalid(R"(`jsonrpc` must be "2.0")");
  if (!Member(request, "method").is_string()) return invalid("`method` must be a string");
  if (!IsValidId(Member(request, "id"))) return invalid("`id` must be a number or a short string");
  return OkStatus();
}

SourceFile TakeSource(Params& params, bool is_optional = false) {
  SourceFile source{.name = std::string(Excerpt(params.Text("file").value_or("-"))),
                    .bytes = params.Binary("module")};
  auto text = params.Text("hlo");
  const auto hex = params.Text("sha256");
  const int given = source.bytes.has_value() + text.has_value() + hex.has_value();
  if (given == 0 && is_optional) return source;
  if (given != 1) {
    params.Fail(source.bytes || text ? "the request has more than one computation"
                                     : "the request has no computation",
                "give exactly one of `hlo`, `module` and `sha256`");
    return source;
  }
  if (text) source.bytes = Bytes(*std::move(text));
  const auto digest = hex ? Digest::FromHex(*hex) : Digest::Of(source.bytes->view());
  if (!digest) params.Fail("`sha256` must be 64 hexadecimal digits");
  source.digest = digest.value_or(Digest());
  return source;
}

void TakeJobOptions(Params& params, Request& request) {
  request.priority = static_cast<Priority>(params.Choice("priority", kPriorities).value_or(0));
  request.deadline = params.Seconds("deadline");
}

std::optional<Nickname> TakeNickname(Params& params) {
  const auto hex = params.Text("nickname");
  if (!hex) return std::nullopt;
  const auto digest = Digest::FromHex(*hex);
  if (!digest) params.Fail("`nickname` must be 64 hexadecimal digits");
  return Nickname{digest.value_or(Digest()), params.Text("memo").value_or("")};
}

CompileRequest TakeCompile(Params& params, Request& request,
                           std::optional<Nickname> nickname = {}) {
  TakeJobOptions(params, request);
  return {
      .source = TakeSource(params, nickname.has_value()),
      .nickname = std::move(nickname),
      .config = TakeConfig(params),
      .target = TakeTarget(params),
      .cubins = !params.Flag("no_cubins"),
      .emit = static_cast<CompileOutput>(params.Choice("emit", kCompileOutputs).value_or(0)),
      .timings = params.Flag("timings"),
  };
}

void DecodeCompile(Params& params, Request& request) {
  request.method = TakeCompile(params, request, TakeNickname(params));
}

void DecodeExplain(Params& params, Request& request) {
  request.method = ExplainRequest{TakeCompile(params, request)};
}

void DecodeDump(Params& params, Request& request) {
  request.method = DumpRequest{TakeCompile(params, request)};
}

void DecodeWarm(Params& params, Request& request) {
  TakeJobOptions(params, request);
  request.method = WarmRequest{TakeTarget(params), params.Text("family")};
}

void DecodeEvaluate(Params& params, Request& request) {
  TakeJobOptions(params, request);
  EvaluateRequest evaluate{
      .source = TakeSource(params),
      .output_layout = TakeLayout(params, "output_layout"),
      .inputs = params.BinaryList("inputs"),
      .seed = params.Integer("seed", 0, UINT64_MAX).value_or(0),
      .emit = static_cast<LiteralFormat>(params.Choice("emit", kLiteralFormats).value_or(0)),
  };
  for (const Bytes& input : evaluate.inputs.value_or(std::vector<Bytes>())) {
    evaluate.input_digests.push_back(Digest::Of(input.view()));
  }
  request.method = std::move(evaluate);
}

void DecodeCheck(Params& params, Request& request) {
  TakeJobOptions(params, request);
  request.method = CheckRequest{TakeSource(params)};
}

void DecodeCancel(Params& params, Request& request) {
  auto id = params.Take("id");
  if (!id) return params.Fail("`id` must name the request to cancel");
  request.method = CancelRequest{*std::move(id)};
}

void DecodeImport(Params& params, Request& request) {
  request.method = ImportRequest{params.Binary("piece").value_or(Bytes()), params.Flag("last")};
}

template <typename Method>
void DecodePlain(Params& /*params*/, Request& request) {
  request.method = Method();
}

struct MethodInfo {
  std::string_view name;
  void (*decode)(Params&, Request&);
};

constexpr MethodInfo kMethods[] = {
    {"compile", DecodeCompile},
    {"evaluate", DecodeEvaluate},
    {"check", DecodeCheck},
    {"explain", DecodeExplain},
    {"dump", DecodeDump},
    {"warm", DecodeWarm},
    {"cancel", DecodeCancel},
    {"ping", DecodePlain<PingRequest>},
    {"stats", DecodePlain<StatsRequest>},
    {"doctor", DecodePlain<DoctorRequest>},
    {"export", DecodePlain<ExportRequest>},
    {"import", DecodeImport},
    {"clear", DecodePlain<ClearRequest>},
    {"stop", DecodePlain<StopRequest>},
};

Status UnknownMethod(std::string_view name) {
  return WithHint(
      RpcError(RpcCode::kMethodNotFound, fmt::format("unknown method `{}`", Excerpt(name))),
      SpellingHint(name, Mapped(kMethods, &MethodInfo::name)));
}

}  // namespace

std::optional<Setup> SetupFromJson(const Json& json) {
  if (!json.is_object() || !std::ranges::all_of(json, &Json::is_string)) return std::nullopt;
  return json.get<Setup>();
}

std::optional<Json> AnswerId(const Json& request) {
  if (!request.contains("id") && CheckEnvelope(request).ok()) return std::nullopt;
  const Json& id = Member(request, "id");
  return std::optional<Json>(std::in_place, IsValidId(id) ? id : Json());
}

StatusOr<Request> DecodeRequest(Packet packet) {
  RETURN_IF_ERROR(CheckEnvelope(packet.json));
  RETURN_IF_ERROR(packet.refusal);
  const std::string_view name = TextOf(packet.json, "method");
  const MethodInfo* method = std::ranges::find(kMethods, name, &MethodInfo::name);
  if (method == std::end(kMethods)) return UnknownMethod(name);

  Json& object = packet.json["params"];
  if (!object.is_object() && !object.empty()) {
    return RpcError(RpcCode::kInvalidParams, "`params` must be an object");
  }
  Params params(std::move(object), &packet);
  Request request{.raw = params.Flag("raw")};
  if (const auto setup = params.Take("setup")) {
    request.setup = SetupFromJson(*setup);
    if (!request.setup) params.Fail("`setup` must be what `hloc setup` prints");
  }
  method->decode(params, request);
  RETURN_IF_ERROR(params.Finish());
  return request;
}

}  // namespace hlod
