// `setup` and `attach`, with which a client in another language finds its daemon as hloc does.

#include <cstdio>

#include "clients/hloc/commands.h"
#include "clients/rpc/session.h"
#include "daemon/protocol/errors.h"

namespace hlod {

ExitCode ShowSetup(Endpoint& endpoint, const Options& /*options*/) {
  return Conclude(Print(Dump(endpoint.ClientSetup()) + "\n"));
}

// Its connection keeps the daemon from making way for another, and a private one alive.
ExitCode Attach(Endpoint& endpoint, const Options& /*options*/) {
  Session session(endpoint, IfAbsent::kStartOrDoAlone);
  const Status status = session.Call("ping").status();
  const Json line =
      status.ok() ? Json{{"address", endpoint.address()}} : Json{{"error", ErrorToJson(status)}};
  if (const Status printed = Print(Dump(line) + "\n"); !printed.ok()) return Conclude(printed);
  while (status.ok() && std::getchar() != EOF) {
  }
  return ExitCodeOf(status);
}

}  // namespace hlod
