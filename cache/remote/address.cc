// Takes a remote cache's URL apart. Credentials may be written without escapes.
#include "cache/remote/address.h"

#include <algorithm>

#include <boost/url/authority_view.hpp>
#include <boost/url/pct_string_view.hpp>

#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Scheme {
  std::string_view name;
  int port;
};
constexpr Scheme kSchemes[] = {{"redis", 6379}, {"http", 80}, {"https", 443}};

Status ReadCredentials(std::string_view text, RemoteAddress& address) {
  const size_t colon = std::min(text.find(':'), text.size());
  const auto first = boost::urls::make_pct_string_view(text.substr(0, colon));
  const auto second =
      boost::urls::make_pct_string_view(text.substr(std::min(colon + 1, text.size())));
  if (!first || !second) {
    return WithHint(InvalidArgument("the URL's credentials have a stray `%`"), "write it as %25");
  }
  address.user = first->decode();
  address.password = second->decode();
  if (colon == text.size() && address.is_redis()) std::swap(address.user, address.password);
  return OkStatus();
}

Status ReadHostAndPort(std::string_view text, RemoteAddress& address) {
  const auto authority = boost::urls::parse_authority(text);
  if (authority) address.host = authority->host_address();
  if (authority && authority->has_port()) {
    address.port = ParseNumber<uint16_t>(authority->port()).value_or(0);
  }
  if (!address.host.empty() && address.port != 0) return OkStatus();
  return InvalidArgument("the URL must name a host, and any port must be from 1 to 65535");
}

Status ReadPath(std::string_view path, RemoteAddress& address) {
  while (path.ends_with('/')) path.remove_suffix(1);
  if (!address.is_redis()) {
    address.path = path;
  } else if (!path.empty()) {
    const auto database = ParseNumber<uint16_t>(path.substr(1));
    if (!database) return InvalidArgument("a Redis URL's path is a database's number");
    address.database = *database;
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
