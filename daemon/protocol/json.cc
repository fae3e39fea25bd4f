// Bounds the depth and the size of JSON before the library parses it.
#include "daemon/protocol/json.h"

#include <algorithm>
#include <optional>

namespace hlod {
namespace {

constexpr int kMaxDepth = 32;
constexpr size_t kLongestError = 200;
constexpr size_t kLongString = 128;
// JSON has no other way to spell this character.
constexpr std::string_view kStandIn = "\x01";
constexpr std::string_view kEscapedStandIn = "\\u0001";

// The position of the quote that closes the string which opens at `open`, or the text's end.
size_t EndOfString(std::string_view text, size_t open) {
  for (size_t at = text.find('"', open + 1); at < text.size(); at = text.find('"', at + 1)) {
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
  return text.size();
}

// A tree takes many times the memory of its text, and copying one recurses. Gives the longest
// string, without its quotes.
StatusOr<std::string_view> CheckComplexity(std::string_view text, int64_t max_values) {
  std::string_view longest;
  int64_t values = 1;
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      const size_t start = i + 1;
      i = EndOfString(text, i);
      if (i - start > longest.size()) longest = text.substr(start, i - start);
    } else if (c == '[' || c == '{') {
      ++values;
      if (++depth > kMaxDepth) return InvalidArgument("JSON nested over {} deep", kMaxDepth);
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == ',') {
      ++values;
    }
  }
  if (values > max_values) return InvalidArgument("JSON with over {} values", max_values);
  return longest;
}

// The value of a string that is printable ASCII with simple escapes, given without its quotes.
std::optional<std::string> Unescape(std::string_view text) {
  constexpr std::string_view kEscapes = R"(nrt"\/)";
  constexpr std::string_view kMeanings = "\n\r\t\"\\/";
  // Without an early exit, so that it is vectorised.
  char is_unusual = 0;
  for (const char c : text) is_unusual |= static_cast<signed char>(c) < ' ' ? 1 : 0;
  if (is_unusual != 0) return std::nullopt;

  std::string value;
  value.reserve(text.size());
  for (size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\')) {
    const size_t escape = kEscapes.find(text[at + 1]);
    if (escape == std::string_view::npos) return std::nullopt;
    value.append(text.substr(0, at)).push_back(kMeanings[escape]);
    text.remove_prefix(at + 2);
  }
  value.append(text);
  return value;
}

// Swaps `value` with the first string that is the stand-in.
bool ReplaceStandIn(Json& json, std::string& value) {
  if (json.is_structured()) {
    return std::any_of(json.begin(), json.end(),
                       [&](Json& each) { return ReplaceStandIn(each, value); });
  }
  if (!json.is_string() || json.get_ref<std::string&>() != kStandIn) return false;
  json.get_ref<std::string&>().swap(value);
  return true;
}

// A module's text is most of a request, and the library reads strings a character at a time. So it
// is given a stand-in for the longest one. Nothing if anything is out of the ordinary.
std::optional<Json> ParseAround(std::string_view text, std::string_view longest) {
  const size_t start = longest.data() - text.data();
  const std::string_view before = text.substr(0, start);
  const std::string_view after = text.substr(start + longest.size());
  const auto has_stand_in = [](std::string_view part) {
    return part.find(kEscapedStandIn) != std::string_view::npos;
  };
  if (after.empty() || has_stand_in(before) || has_stand_in(after)) return std::nullopt;
  std::optional<std::string> value = Unescape(longest);
  if (!value) return std::nullopt;
  const std::string shortened = fmt::format("{}{}{}", before, kEscapedStandIn, after);
  Json json = Json::parse(std::string_view(shortened), nullptr, /*allow_exceptions=*/false);
  if (!ReplaceStandIn(json, *value)) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(json));
}

}  // namespace

StatusOr<Json> ParseJson(std::string_view text, int64_t max_values) {
  ASSIGN_OR_RETURN(const std::string_view longest, CheckComplexity(text, max_values));
  if (longest.size() >= kLongString) {
    if (std::optional<Json> json = ParseAround(text, longest)) return *std::move(json);
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    std::string_view what = error.what();
    what.remove_prefix(what.find(' ') + 1);  // "[json.exception.parse_error.101] "
    return InvalidArgument("not JSON: {}", what.substr(0, kLongestError));
  }
}

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json& Member(const Json& object, std::string_view name) {
  static const Json kNull;
  const auto member = object.find(name);
  return member == object.end() ? kNull : *member;
}

std::string_view TextOf(const Json& object, std::string_view name) {
  const Json& member = Member(object, name);
  return member.is_string() ? member.get_ref<const std::string&>() : std::string_view();
}

int64_t IntegerOf(const Json& object, std::string_view name) {
  const Json& member = Member(object, name);
  return member.is_number_integer() ? member.get<int64_t>() : 0;
}

double NumberOf(const Json& object, std::string_view name) {
  const Json& member = Member(object, name);
  return member.is_number() ? member.get<double>() : 0;
}

bool FlagOf(const Json& object, std::string_view name) { return Member(object, name) == true; }

}  // namespace hlod
