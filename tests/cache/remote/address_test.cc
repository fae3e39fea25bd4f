// Which URLs name a remote cache, and that no error quotes one.
#include "cache/remote/address.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

TEST(RemoteAddressTest, TakesTheCredentialsOutOfAUrl) {
  const struct {
    std::string_view given, url, user, password;
  } kCases[] = {
      {"redis://cache", "redis://cache:6379"},
      {"redis://word@cache:7000/2", "redis://cache:7000/2", "", "word"},
      {"redis://:word@[::1]/0/", "redis://[::1]:6379", "", "word"},
      {"redis://ci:@[::1]:1", "redis://[::1]:1", "ci", ""},
      {"http://10.0.0.1:81", "http://10.0.0.1:81"},
      {"http://10.0.0.1.example", "http://10.0.0.1.example:80"},
      {"http://ci:a+b@1.cache", "http://1.cache:80", "ci", "a+b"},
      {"http://ci@cache/", "http://cache:80", "ci", ""},
      {"https://ci:a%2fb%25@cache/x/y//", "https://cache:443/x/y", "ci", "a/b%"},
      {"https://ci:a/b@c:d?@cache", "https://cache:443", "ci", "a/b@c:d?"},
  };
  for (const auto& [given, url, user, password] : kCases) {
    ASSERT_OK_AND_ASSIGN(const RemoteAddress address, RemoteAddress::Parse(given));
    EXPECT_EQ(address.Url(), url);
    EXPECT_EQ(address.user, user);
    EXPECT_EQ(address.password, password);
  }
}

TEST(RemoteAddressTest, RefusesWithoutQuoting) {
  const struct {
    std::string_view url, message;
  } kCases[] = {
      {"redis", "the URL must start with redis://, http:// or https://"},
      {"rediss://word@cache", "the URL must start with redis://, http:// or https://"},
      {"redis://word@", "the URL names no host"},
      {"redis://::1", "the URL names no host"},
      {"redis://ci:word", "the URL's port must be from 1 to 65535"},
      {"http://cache:65536", "the URL's port must be from 1 to 65535"},
      {"redis://cache/-1", "a Redis URL's path is a database's number"},
      {"http://cache/?token=word", "the URL may hold no space, `?` or `#`"},
      {"http://ci:100%@cache", "the URL's credentials have a stray `%`"},
      {"http://ci:%1@cache", "the URL's credentials have a stray `%`"},
  };
  for (const auto& [url, message] : kCases) {
    EXPECT_THAT(RemoteAddress::Parse(url).status(), StatusIs(StatusCode::kInvalidArgument, message))
        << url;
  }
}

}  // namespace
}  // namespace hlod
