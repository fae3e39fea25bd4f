// Declares the remote cache's flags to CLI11.
#include "config/command_line/remote_flags.h"

#include <CLI/CLI.hpp>

namespace hlod {

std::vector<CLI::Option*> AddRemoteFlags(CLI::App& app, RemoteFlags& flags) {
  return {app.add_option("--remote", flags.url,
                         "A team's cache: redis://, http:// or https://; or none")
              ->type_name("URL"),
          app.add_option("--remote-prefix", flags.prefix, "Sets entries apart on that server")
              ->type_name("NAME"),
          app.add_flag("--remote-read-only", flags.read_only, "Upload nothing to it")};
}

}  // namespace hlod
