// The table of settings, and how each kind is read from TOML.
#include "config/settings/settings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <variant>
#include <vector>

#include <toml++/toml.h>

#include "config/target.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/ranges.h"
#include "support/spelling.h"

namespace hlod {
namespace {

struct Text {
  std::string Settings::* member;
  Status (*check)(std::string_view) = nullptr;
};
struct Path : Text {};
struct Switch {
  bool Settings::* member;
};
struct Count {
  int64_t Settings::* member;
  int64_t min, max;
};
struct Size {
  int64_t Settings::* member;
};
struct Seconds {
  double Settings::* member;
};

struct Field {
  std::string_view key;
  std::variant<Text, Path, Switch, Count, Size, Seconds> kind;
};

Status CheckTarget(std::string_view name) { return ParseTarget(name).status(); }

Status CheckLogLevel(std::string_view level) {
  constexpr std::string_view kLevels[] = {"debug", "info", "warning", "error"};
  if (std::ranges::count(kLevels, level) > 0) return OkStatus();
  return WithHint(InvalidArgument("unknown level `{}`", level), SpellingHint(level, kLevels));
}

constexpr Field kFields[] = {
    {"socket", Path{{&Settings::socket}}},
    {"cache_dir", Path{{&Settings::cache_dir}}},
    {"max_cache_size", Size{&Settings::max_cache_size}},
    {"default_target", Text{&Settings::default_target, CheckTarget}},
    {"group", Text{&Settings::group}},
    {"log_level", Text{&Settings::log_level, CheckLogLevel}},
    {"remote", Text{&Settings::remote}},
    {"remote_prefix", Text{&Settings::remote_prefix}},
    {"remote_read_only", Switch{&Settings::remote_read_only}},
    {"remote_timeout", Seconds{&Settings::remote_timeout}},
    {"remote_pause", Seconds{&Settings::remote_pause}},
    {"remote_password_file", Path{{&Settings::remote_password_file}}},
    {"remote_token_file", Path{{&Settings::remote_token_file}}},
    {"remote_secret_file", Path{{&Settings::remote_secret_file}}},
    {"remote_ca_file", Path{{&Settings::remote_ca_file}}},
    {"remote_certificate_file", Path{{&Settings::remote_certificate_file}}},
    {"workers", Count{&Settings::workers, 1, kMaxWorkers}},
    {"worker_memory", Size{&Settings::worker_memory}},
    {"worker_niceness", Count{&Settings::worker_niceness, 0, 19}},
    {"worker_timeout", Seconds{&Settings::worker_timeout}},
    {"deadline", Seconds{&Settings::deadline}},
    {"idle_timeout", Seconds{&Settings::idle_timeout}},
    {"warm_after", Seconds{&Settings::warm_after}},
    {"drain_timeout", Seconds{&Settings::drain_timeout}},
    {"stall_timeout", Seconds{&Settings::stall_timeout}},
    {"max_connections", Count{&Settings::max_connections, 1, 1 << 20}},
    {"max_queued_jobs", Count{&Settings::max_queued_jobs, 1, 1 << 20}},
    {"max_line_size", Size{&Settings::max_line_size}},
    {"max_buffered_size", Size{&Settings::max_buffered_size}},
    {"max_module_size", Size{&Settings::max_module_size}},
    {"max_nesting", Count{&Settings::max_nesting, 1, 5'000}},
    {"max_evaluation_size", Size{&Settings::max_evaluation_size}},
    {"max_evaluation_seconds", Seconds{&Settings::max_evaluation_seconds}},
};

Status Assign(const Text& field, const toml::node& node, Settings& settings) {
  const auto text = node.value_exact<std::string>();
  if (!text) return InvalidArgument("expected a string in quotes");
  settings.*field.member = *text;
  return field.check ? field.check(*text) : OkStatus();
}

Status Assign(const Switch& field, const toml::node& node, Settings& settings) {
  const auto on = node.value_exact<bool>();
  if (!on) return InvalidArgument("expected `true` or `false`");
  settings.*field.member = *on;
  return OkStatus();
}

Status Assign(const Count& field, const toml::node& node, Settings& settings) {
  const auto count = node.value_exact<int64_t>();
  if (!count || *count < field.min || *count > field.max) {
    return InvalidArgument("expected a whole number from {} to {}", field.min, field.max);
  }
  settings.*field.member = *count;
  return OkStatus();
}

Status Assign(const Size& field, const toml::node& node, Settings& settings) {
  const auto bytes = node.value_exact<int64_t>();
  ASSIGN_OR_RETURN(settings.*field.member,
                   ParseSize(bytes ? std::to_string(*bytes) : node.value_or(std::string())));
  return OkStatus();
}

Status Assign(const Seconds& field, const toml::node& node, Settings& settings) {
  const double seconds = node.is_number() ? node.value_or(0.0) : 0;
  if (std::isnan(seconds) || seconds <= 0) {
    return InvalidArgument("expected a positive number of seconds, or `inf`");
  }
  settings.*field.member = seconds;
  return OkStatus();
}

Location Start(const toml::source_region& region) {
  return {region.begin.line, region.begin.column};
}

Status UnknownKey(const toml::key& key) {
  return WithHint(At(Start(key.source()), InvalidArgument("unknown setting `{}`", key.str())),
                  SpellingHint(key.str(), Mapped(kFields, &Field::key)));
}

}  // namespace

StatusOr<Settings> ParseSettings(std::string_view toml, const std::string& folder) {
  toml::table table;
  try {
    table = toml::parse(toml);
  } catch (const toml::parse_error& error) {
    return At(Start(error.source()), InvalidArgument("{}", error.description()));
  }
  Settings settings;
  for (const auto& [key, node] : table) {
    const Field* field = std::ranges::find(kFields, key.str(), &Field::key);
    if (field == std::end(kFields)) return UnknownKey(key);
    const auto assign = [&](const auto& kind) { return Assign(kind, node, settings); };
    RETURN_IF_ERROR(At(Start(node.source()), std::visit(assign, field->kind)));
    if (const Path* kind = std::get_if<Path>(&field->kind)) {
      std::string& path = settings.*kind->member;
      if (!path.empty()) path = std::filesystem::path(folder) / ExpandHome(path);
    }
  }
  return settings;
}

StatusOr<int64_t> ParseSize(std::string_view text) {
  double number = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  std::string_view unit(end, text.end());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  if (!unit.empty()) {
    const int letter = std::toupper(static_cast<unsigned char>(unit[0]));
    if (const size_t power = std::string_view("KMGT").find(letter); power != std::string::npos) {
      number = std::ldexp(number, 10 * (power + 1));
      unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
    }
  }
  if ((unit.empty() || unit == "B") && number >= 1 && number < 0x1p60) return std::llround(number);
  return InvalidArgument(R"(expected a size such as "512M" or "20G")");
}

}  // namespace hlod
