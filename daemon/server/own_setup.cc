// Finds the first part in which a client's setup differs from the daemon's.
#include "daemon/server/own_setup.h"

#include <sys/stat.h>

#include "config/toolkit_places.h"
#include "daemon/protocol/requests.h"
#include "daemon/system/secrets.h"
#include "support/process.h"

namespace hlod {
namespace {

constexpr char kCachePart[] = "HLOD_CACHE_DIR";

// Empty unless it is a regular file.
std::string VersionOf(const std::string& file) {
  struct stat info{};
  if (stat(file.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return "";
  return fmt::format("{} {} {}.{}", info.st_ino, info.st_size, info.st_mtim.tv_sec,
                     info.st_mtim.tv_nsec);
}

// The variables that a client would need, to start a daemon like this one.
Setup SetupOfSettings(const Settings& settings, const std::string& settings_file,
                      const RemoteFlags& remote) {
  Setup setup = SetupOfEnvironment("/proc/self/exe");
  setup["HLOD_CONFIG"] = PathPart(settings_file);
  setup[kCachePart] = PathPart(settings.cache_dir);
  setup.try_emplace(kToolkitVariable, setup[kToolkitPart]);
  if (!remote.url.empty()) setup[kRemoteVariable] = SecretPart(remote.url);
  if (!remote.prefix.empty()) setup["HLOD_REMOTE_PREFIX"] = remote.prefix;
  if (remote.read_only) setup["HLOD_REMOTE_READ_ONLY"] = "1";
  setup.try_emplace(kRemoteVariable,
                    SecretPart(settings.remote.empty() ? "none" : settings.remote));
  setup.try_emplace("HLOD_REMOTE_PREFIX", settings.remote_prefix);
  setup.try_emplace("HLOD_REMOTE_READ_ONLY", settings.remote_read_only ? "1" : "0");
  return setup;
}

std::string Another(const std::string& part, const std::string& value) {
  const std::string shown = part == kBuildPart ? OwnProgram() : value;
  return fmt::format("another {}{}", part, shown.starts_with('/') ? " (" + shown + ")" : "");
}

}  // namespace

OwnSetup::OwnSetup(const Settings& settings, const std::string& settings_file,
                   const RemoteFlags& remote) {
  const std::optional<Setup> given =
      SetupFromJson(ParseJson(TakeSecretVariable(kSetupVariable).value_or("")).value_or(Json()));
  is_a_clients_ = given.has_value();
  setup_ = given ? *given : SetupOfSettings(settings, settings_file, remote);
  for (const std::string& file :
       {settings_file, settings.remote_password_file, settings.remote_token_file,
        settings.remote_secret_file, settings.remote_ca_file, settings.remote_certificate_file}) {
    if (!file.empty()) files_[file] = VersionOf(file);
  }
}

std::optional<std::string> OwnSetup::Difference(const Setup& wanted, bool only_named) const {
  for (const auto& [part, value] : setup_) {
    const auto theirs = wanted.find(part);
    const bool is_named = part.starts_with("HLOD_") || part == kBuildPart;
    if (only_named && (!is_named || theirs == wanted.end())) continue;
    if (theirs == wanted.end() ? is_named : theirs->second != value) return Another(part, value);
  }
  for (const auto& [part, value] : wanted) {
    if (!setup_.contains(part) && (!only_named || part.starts_with("HLOD_"))) return "no " + part;
  }
  if (!only_named && setup_ != wanted) return "another environment";
  for (const auto& [file, version] : files_) {
    if (VersionOf(file) != version) return "an earlier version of " + file;
  }
  return std::nullopt;
}

bool OwnSetup::HasCacheOf(const Setup& wanted) const {
  const auto named = wanted.find(kCachePart);
  return named == wanted.end() || std::ranges::count(setup_, *named) > 0;
}

}  // namespace hlod
