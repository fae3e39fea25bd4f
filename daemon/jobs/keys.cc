// The parts of each kind of key.
#include "daemon/jobs/keys.h"

#include <algorithm>

#include "cache/source_hash.h"

namespace hlod {
namespace {

// Of the records' bodies and metadata as this folder writes them.
constexpr std::string_view kRecordFormat = "1";

constexpr std::string_view kToolkitParts[] = {"llvm", "assembler", "libdevice"};

std::string Describe(const std::map<int64_t, std::vector<int64_t>>& layouts) {
  const auto print = [](const auto& leaf) {
    return fmt::format("{}={}", leaf.first, Join(leaf.second));
  };
  return layouts.empty() ? "default" : Join(layouts, " ", print);
}

std::string_view Describe(bool flag) { return flag ? "true" : "false"; }

Key StartKey(std::string_view subject, std::string_view digest) {
  Key key;
  key.Add(subject, digest).Add("compiler", CompilerSourceHash()).Add("format", kRecordFormat);
  return key;
}

Key CodeKey(std::string_view subject, std::string_view digest, const Recipe& recipe) {
  Key key = StartKey(subject, digest);
  const Json& toolchain = *recipe.toolchain;
  const std::string target = recipe.target.name();
  key.Add("llvm", TextOf(toolchain, "llvm"))
      .Add("assembler", recipe.cubins ? TextOf(Member(toolchain, "assemblers"), target) : "none")
      .Add("libdevice", TextOf(toolchain, "libdevice"))
      .Add("target", target);
  return key;
}

Key ProgramKey(std::string_view subject, std::string_view digest, const Recipe& recipe) {
  // Binding every member makes one that is added to ModuleConfig a compile error here.
  const auto& [parameter_layouts, result_layouts, profile, hybrid_result, replicas, seed, precision,
               libraries, handlers] = recipe.config;
  Key key = CodeKey(subject, digest, recipe);
  key.Add("parameter_layout", Describe(parameter_layouts))
      .Add("result_layout", Describe(result_layouts))
      .Add("profile", Describe(profile))
      .Add("hybrid_result", Describe(hybrid_result))
      .Add("replicas", std::to_string(replicas))
      .Add("seed", std::to_string(seed))
      .Add("precision", precision == Precision::kHighest ? "highest" : "default")
      .Add("no_libraries", Describe(!libraries))
      .Add("handler", Dump(Json(handlers)));
  return key;
}

Digest ValueKey(std::string_view subject, std::string_view digest, const EvaluateRequest& request) {
  Key key = StartKey(subject, digest);
  key.Add("seed", std::to_string(request.seed));
  if (request.output_layout) key.Add("layout", Join(*request.output_layout));
  if (request.inputs) key.Add("inputs", std::to_string(request.inputs->size()));
  for (const Digest& input : request.input_digests) key.Add("input", input.view());
  return key.digest();
}

}  // namespace

Key ArtifactKey(std::string_view fingerprint, const Recipe& recipe) {
  return ProgramKey("module", fingerprint, recipe);
}

Digest ArtifactAlias(const Digest& file, const Recipe& recipe) {
  return ProgramKey("file", file.view(), recipe).digest();
}

Digest NicknameAlias(const Nickname& nickname, const Recipe& recipe) {
  Key key = ProgramKey("nickname", nickname.digest.view(), recipe);
  return key.Add("user", std::to_string(nickname.user)).digest();
}

Digest KernelKey(std::string_view description, const Recipe& recipe) {
  return CodeKey("kernel", Digest::Of(description).view(), recipe).digest();
}

Digest EvaluationKey(std::string_view fingerprint, const EvaluateRequest& request) {
  return ValueKey("evaluated module", fingerprint, request);
}

Digest EvaluationAlias(const EvaluateRequest& request) {
  return ValueKey("evaluated file", request.source.digest.view(), request);
}

Digest FormattedKey(const Digest& evaluation, LiteralFormat format) {
  return Hasher().Add(evaluation).Add(kLiteralFormats[static_cast<int>(format)]).Finish();
}

Record MakeAlias(const Digest& alias, const Digest& key) {
  return {.id = {RecordKind::kAlias, alias}, .metadata = key.Hex()};
}

std::optional<Digest> AliasTarget(const std::optional<Record>& alias) {
  return alias ? Digest::FromHex(alias->metadata) : std::nullopt;
}

std::string_view GroupOfPart(std::string_view name) {
  if (name == "module") return "module";
  if (name == "target") return "target";
  const bool is_toolchain =
      name == "compiler" || name == "format" || std::ranges::count(kToolkitParts, name) > 0;
  return is_toolchain ? "toolchain" : "config";
}

}  // namespace hlod
