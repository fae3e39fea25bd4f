// Settings are read from TOML, and their errors have a place.
#include "config/settings/settings.h"

#include <cmath>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/diagnostic.h"
#include "support/files.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

TEST(SettingsTest, ReadsEachKindOfValueAndKeepsTheOtherDefaults) {
  ASSERT_OK_AND_ASSIGN(const Settings settings, ParseSettings(R"(
      workers = 3
      max_cache_size = "1.5G"
      max_line_size = 4096
      deadline = 30
      idle_timeout = inf
      default_target = "sm_90")"));
  EXPECT_EQ(settings.workers, 3);
  EXPECT_EQ(settings.max_cache_size, 3 << 29);
  EXPECT_EQ(settings.max_line_size, 4096);
  EXPECT_EQ(settings.deadline, 30);
  EXPECT_TRUE(std::isinf(settings.idle_timeout));
  EXPECT_EQ(settings.default_target, "sm_90");
  EXPECT_EQ(settings.max_nesting, 1000);
}

TEST(SettingsTest, PathsStartFromTheHomeOrFromTheFilesFolder) {
  ASSERT_OK_AND_ASSIGN(const Settings settings, ParseSettings(R"(
      socket = "/run/s"
      cache_dir = "~/cache"
      remote_token_file = "token"
      remote_ca_file = ""
      remote_prefix = "~")",
                                                              "/etc/hlod"));
  EXPECT_EQ(settings.socket, "/run/s");
  EXPECT_EQ(settings.cache_dir, ExpandHome("~") + "/cache");
  EXPECT_EQ(settings.remote_token_file, "/etc/hlod/token");
  EXPECT_EQ(settings.remote_ca_file, "");
  EXPECT_EQ(settings.remote_prefix, "~");
}

TEST(SettingsTest, ErrorsHaveAPlace) {
  const struct {
    std::string_view toml, error;
  } kCases[] = {
      {"\nworker = 2", "f:2:1: error: unknown setting `worker`\n  hint: did you mean `workers`?"},
      {"workers = 0", "f:1:11: error: expected a whole number from 1 to 1024"},
      {"workers = true", "f:1:11: error: expected a whole number from 1 to 1024"},
      {"group = 5", "f:1:9: error: expected a string in quotes"},
      {"deadline = nan", "f:1:12: error: expected a positive number of seconds, or `inf`"},
      {"worker_memory = -1", R"(f:1:17: error: expected a size such as "512M" or "20G")"},
      {"log_level = 'warn1ng'",
       "f:1:13: error: unknown level `warn1ng`\n  hint: did you mean `warning`?"},
  };
  for (const auto& [toml, error] : kCases) {
    EXPECT_EQ(Render(ParseSettings(toml).status(), "f", ""), error);
  }
  EXPECT_EQ(LocationOf(ParseSettings("\n\nworkers = ").status()).line, 3);
}

TEST(SettingsTest, Sizes) {
  const struct {
    std::string_view text;
    int64_t bytes;
  } kCases[] = {{"1", 1},           {"100B", 100},      {"2k", 2048},     {"512M", 1 << 29},
                {"1 GiB", 1 << 30}, {"0.5GB", 1 << 29}, {"1T", 1LL << 40}};
  for (const auto& [text, bytes] : kCases)
    EXPECT_THAT(ParseSize(text), IsOkAndHolds(bytes)) << text;
  for (const std::string_view text : {"", "G", "0", "-1G", "1X", "1GG", "nan", "inf", "1e30"}) {
    EXPECT_FALSE(ParseSize(text).ok()) << text;
  }
}

}  // namespace
}  // namespace hlod
