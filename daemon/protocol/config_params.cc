// Reads a config, and layouts in each of their spellings, and writes a config back.
#include "daemon/protocol/config_params.h"

#include <algorithm>
#include <map>
#include <string>

#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {
namespace {

using Layout = std::vector<int64_t>;
using Layouts = std::map<int64_t, Layout>;

constexpr std::string_view kPrecisions[] = {"default", "highest"};
constexpr uint64_t kMaxReplicas = 1 << 16;

std::optional<Layout> ReadLayout(const Json& value) {
  // Text is a list without its brackets.
  const StatusOr<Json> list =
      value.is_string() ? ParseJson("[" + value.get<std::string>() + "]", 256) : value;
  if (!list.ok() || !list->is_array()) return std::nullopt;
  Layout layout;
  for (const Json& dimension : *list) {
    const auto index = ParseNumber<uint32_t>(Dump(dimension));
    if (!index) return std::nullopt;
    layout.push_back(*index);
  }
  return layout;
}

bool AddLayout(std::string_view leaf, const Json& value, Layouts& layouts) {
  const auto index = ParseNumber<uint32_t>(leaf);
  const auto layout = ReadLayout(value);
  return index && layout && layouts.emplace(*index, *layout).second;
}

// "2=0,1"; "0,1" is leaf 0's.
bool AddLayoutFlag(const Json& flag, Layouts& layouts) {
  if (!flag.is_string()) return false;
  const auto& text = flag.get_ref<const std::string&>();
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return AddLayout("0", text, layouts);
  return AddLayout(text.substr(0, equals), text.substr(equals + 1), layouts);
}

// {"2":[0,1]}, a flag's text, a list of such texts, or leaf 0's layout.
Layouts TakeLayouts(Params& params, std::string_view name) {
  const auto value = params.Take(name);
  Layouts layouts;
  if (!value) return layouts;
  bool valid = true;
  if (value->is_object()) {
    for (const auto& item : value->items()) valid &= AddLayout(item.key(), item.value(), layouts);
  } else if (value->is_array() && std::ranges::any_of(*value, &Json::is_number)) {
    valid = AddLayout("0", *value, layouts);
  } else {
    // A value that is not a list iterates as a list of itself.
    for (const Json& flag : *value) valid &= AddLayoutFlag(flag, layouts);
  }
  if (!valid) {
    params.Fail(fmt::format("`{}` must give each leaf at most one layout", name),
                "write the leaf's number and its dimensions from minor to major: 2=0,1");
  }
  return layouts;
}

// A name, or a list of them.
std::set<std::string> TakeNames(Params& params, std::string_view name) {
  std::set<std::string> names;
  for (const Json& item : params.Take(name).value_or(Json::array())) {
    if (item.is_string()) {
      names.insert(item.get<std::string>());
    } else {
      params.Fail(fmt::format("`{}` must be a name or a list of names", name));
    }
  }
  return names;
}

}  // namespace

ModuleConfig TakeConfig(Params& params) {
  return {
      .parameter_layouts = TakeLayouts(params, "parameter_layout"),
      .result_layouts = TakeLayouts(params, "result_layout"),
      .profile = params.Flag("profile"),
      .hybrid_result = params.Flag("hybrid_result"),
      .replicas = static_cast<int64_t>(params.Integer("replicas", 1, kMaxReplicas).value_or(1)),
      .seed = params.Integer("seed", 0, UINT64_MAX).value_or(0),
      .precision = static_cast<Precision>(params.Choice("precision", kPrecisions).value_or(0)),
      .libraries = !params.Flag("no_libraries"),
      .handlers = TakeNames(params, "handler"),
  };
}

Json ConfigToParams(const ModuleConfig& config) {
  // Binding every member makes one that is added to ModuleConfig a compile error here.
  const auto& [parameter_layouts, result_layouts, profile, hybrid_result, replicas, seed, precision,
               libraries, handlers] = config;
  Json params = Json::object();
  for (const auto& [leaf, layout] : parameter_layouts) {
    params["parameter_layout"][std::to_string(leaf)] = layout;
  }
  for (const auto& [leaf, layout] : result_layouts) {
    params["result_layout"][std::to_string(leaf)] = layout;
  }
  if (profile) params["profile"] = true;
  if (hybrid_result) params["hybrid_result"] = true;
  if (replicas != 1) params["replicas"] = replicas;
  if (seed != 0) params["seed"] = seed;
  if (precision == Precision::kHighest) params["precision"] = "highest";
  if (!libraries) params["no_libraries"] = true;
  if (!handlers.empty()) params["handler"] = handlers;
  return params;
}

std::optional<Target> TakeTarget(Params& params) {
  const auto name = params.Text("target");
  if (!name) return std::nullopt;
  const StatusOr<Target> target = ParseTarget(Excerpt(*name));
  if (target.ok()) return *target;
  params.Fail(Message(target.status()), HintOf(target.status()));
  return std::nullopt;
}

std::optional<Layout> TakeLayout(Params& params, std::string_view name) {
  const auto value = params.Take(name);
  if (!value) return std::nullopt;
  auto layout = ReadLayout(*value);
  if (!layout) {
    params.Fail(fmt::format("`{}` must list dimensions from minor to major, such as 0,1", name));
  }
  return layout;
}

}  // namespace hlod
