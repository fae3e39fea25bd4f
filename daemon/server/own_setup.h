// The setup that this daemon has, to hold clients' setups against.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "config/command_line/remote_flags.h"
#include "config/settings/settings.h"
#include "daemon/system/setup.h"

namespace hlod {

class OwnSetup {
 public:
  // That of the client which started the daemon, or else the one that its flags, variables and
  // settings amount to. Call it before secrets are taken out of the environment.
  OwnSetup(const Settings& settings, const std::string& settings_file, const RemoteFlags& remote);

  bool is_a_clients() const { return is_a_clients_; }

  // What the daemon has instead, such as "another HLOD_CACHE_DIR (/tmp/a)". With `only_named`, the
  // client minds nothing but the build, the parts that its user has named, and changed files.
  std::optional<std::string> Difference(const Setup& wanted, bool only_named) const;
  bool HasCacheOf(const Setup& wanted) const;

 private:
  bool is_a_clients_ = false;
  Setup setup_;
  std::map<std::string, std::string> files_;  // Those that it has read, and their versions then.
};

}  // namespace hlod
