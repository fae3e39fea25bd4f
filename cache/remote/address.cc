// Takes a remote cache's URL apart. Boost.URL 1.81 would refuse hosts such as 10.0.0.1.example.
#include "cache/remote/address.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "support/diagnostic.h"

namespace hlod {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Scheme {
  std::string_view name;
  int port;
};
constexpr Scheme kSchemes[] = {{"redis", 6379}, {"http", 80}, {"https", 443}};

std::optional<int> WholeNumber(std::string_view digits, int base = 10) {
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return number;
}

StatusOr<std::string> PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t percent = 0; (percent = text.find('%')) != kNowhere;) {
    const std::string_view digits = text.substr(percent + 1, 2);
    const std::optional<int> byte = WholeNumber(digits, 16);
    if (!byte || digits.size() != 2) {
      return WithHint(InvalidArgument("the URL's credentials have a stray `%`"), "write it as %25");
    }
    decoded.append(text.substr(0, percent)).push_back(static_cast<char>(*byte));
    text.remove_prefix(percent + 3);
  }
  return decoded.append(text);
}

Status ReadCredentials(std::string_view text, RemoteAddress& address) {
  const size_t colon = text.find(':');
  if (colon == kNowhere) {
    ASSIGN_OR_RETURN((address.is_redis() ? address.password : address.user), PercentDecoded(text));
    return OkStatus();
  }
  ASSIGN_OR_RETURN(address.user, PercentDecoded(text.substr(0, colon)));
  ASSIGN_OR_RETURN(address.password, PercentDecoded(text.substr(colon + 1)));
  return OkStatus();
}

Status ReadHostAndPort(std::string_view text, RemoteAddress& address) {
  if (const size_t colon = text.rfind(':'); colon != kNowhere && !text.ends_with(']')) {
    address.port = WholeNumber(text.substr(colon + 1)).value_or(0);
    if (address.port == 0) return InvalidArgument("the URL's port must be from 1 to 65535");
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  address.host = bracketed ? text.substr(1, text.size() - 2) : text;
  const auto fits = [bracketed](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (!address.host.empty() && std::ranges::all_of(address.host, fits)) return OkStatus();
  return InvalidArgument("the URL names no host");
}

Status ReadPath(std::string_view path, RemoteAddress& address) {
  while (path.ends_with('/')) path.remove_suffix(1);
  if (!address.is_redis()) {
    address.path = path;
  } else if (!path.empty()) {
    address.database = WholeNumber(path.substr(1)).value_or(-1);
    if (address.database < 0) return InvalidArgument("a Redis URL's path is a database's number");
  }
  return OkStatus();
}

}  // namespace

StatusOr<RemoteAddress> RemoteAddress::Parse(std::string_view url) {
  const size_t separator = url.find("://");
  const Scheme* scheme = std::ranges::find(kSchemes, url.substr(0, separator), &Scheme::name);
  if (separator == kNowhere || scheme == std::end(kSchemes)) {
    return WithHint(
        InvalidArgument("the URL must start with redis://, http:// or https://"),
        url.starts_with("rediss:") ? "reach Redis over TLS through a tunnel, such as stunnel" : "");
  }
  RemoteAddress address{.scheme = std::string(scheme->name), .port = scheme->port};
  url.remove_prefix(separator + 3);

  // Up to the last `@`, so that no part of a password that holds `/` or `@` is taken for the host.
  if (const size_t at = url.rfind('@'); at != kNowhere) {
    RETURN_IF_ERROR(ReadCredentials(url.substr(0, at), address));
    url.remove_prefix(at + 1);
  }
  if (std::ranges::any_of(url, [](unsigned char c) { return c <= ' ' || c == '?' || c == '#'; })) {
    return InvalidArgument("the URL may hold no space, `?` or `#`");
  }
  const size_t slash = std::min(url.find('/'), url.size());
  RETURN_IF_ERROR(ReadHostAndPort(url.substr(0, slash), address));
  RETURN_IF_ERROR(ReadPath(url.substr(slash), address));
  return address;
}

std::string RemoteAddress::Url() const {
  const std::string name = host.find(':') == kNowhere ? host : fmt::format("[{}]", host);
  return fmt::format("{}://{}:{}{}", scheme, name, port,
                     database == 0 ? path : fmt::format("/{}", database));
}

}  // namespace hlod
