// Takes each parameter out as it is asked for, so that what is left is unknown.
#include "daemon/protocol/params.h"

#include <algorithm>

#include <absl/strings/escaping.h>

#include "daemon/protocol/errors.h"
#include "support/diagnostic.h"
#include "support/ranges.h"
#include "support/spelling.h"
#include "support/text.h"

namespace hlod {

std::optional<Json> Params::Take(std::string_view name) {
  known_.push_back(name);
  const auto member = object_.find(name);
  if (member == object_.end()) return std::nullopt;
  Json value = std::move(*member);
  object_.erase(member);
  if (value.is_null()) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(value));
}

bool Params::Flag(std::string_view name) {
  const auto value = Take(name);
  if (value && !value->is_boolean()) Expected(name, "true or false");
  return value && *value == true;
}

std::optional<std::string> Params::Text(std::string_view name) {
  auto value = Take(name);
  if (!value) return std::nullopt;
  if (!value->is_string()) return Expected(name, "a string");
  return std::move(value->get_ref<std::string&>());
}

std::optional<int> Params::Choice(std::string_view name,
                                  std::span<const std::string_view> choices) {
  const auto text = Text(name);
  if (!text) return std::nullopt;
  const auto choice = std::ranges::find(choices, *text);
  if (choice != choices.end()) return choice - choices.begin();
  Fail(fmt::format("`{}` cannot be `{}`", name, Excerpt(*text)), SpellingHint(*text, choices));
  return std::nullopt;
}

std::optional<uint64_t> Params::Integer(std::string_view name, uint64_t min, uint64_t max) {
  const auto value = Take(name);
  if (!value) return std::nullopt;
  const std::string digits = value->is_string() ? value->get<std::string>() : Dump(*value);
  const auto number = ParseNumber<uint64_t>(digits);
  if (number && *number >= min && *number <= max) return number;
  return Expected(name, fmt::format("a whole number from {} to {}", min, max));
}

std::optional<double> Params::Seconds(std::string_view name) {
  const auto value = Take(name);
  if (!value) return std::nullopt;
  if (value->is_number() && value->get<double>() > 0) return value->get<double>();
  return Expected(name, "a positive number of seconds");
}

std::optional<Bytes> Params::Binary(std::string_view name) {
  const auto value = Take(name);
  return value ? Decode(name, *value) : std::nullopt;
}

std::optional<std::vector<Bytes>> Params::BinaryList(std::string_view name) {
  const auto values = Take(name);
  if (!values) return std::nullopt;
  if (!values->is_array()) return Expected(name, "a list");
  return Mapped(*values, [&](const Json& value) { return Decode(name, value).value_or(Bytes()); });
}

std::optional<Bytes> Params::Decode(std::string_view name, const Json& value) {
  if (std::string bytes;
      value.is_string() && absl::Base64Unescape(value.get_ref<const std::string&>(), &bytes)) {
    return Bytes(std::move(bytes));
  }
  // Naming one many times would multiply the work that a request of a given size can cause.
  auto attached = packet_ ? packet_->Attached(value) : std::nullopt;
  if (attached && used_.insert(IntegerOf(value, "attachment")).second) return attached;
  return Expected(name, "base64, or name an attachment that nothing else names");
}

std::nullopt_t Params::Expected(std::string_view name, std::string_view what) {
  Fail(fmt::format("`{}` must be {}", name, what));
  return std::nullopt;
}

void Params::Fail(std::string_view message, std::string_view hint) {
  const Status error = RpcError(RpcCode::kInvalidParams, message);
  status_.Update(hint.empty() ? error : WithHint(error, hint));
}

Status Params::Finish() const {
  if (object_.empty()) return status_;
  const std::string name = object_.begin().key();
  return WithHint(
      RpcError(RpcCode::kInvalidParams, fmt::format("unknown parameter `{}`", Excerpt(name))),
      SpellingHint(name, known_));
}

std::string_view Excerpt(std::string_view text) { return text.substr(0, 256); }

}  // namespace hlod
