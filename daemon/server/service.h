// Carries out requests.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "cache/bundle.h"
#include "daemon/jobs/compile_service.h"
#include "daemon/jobs/context.h"
#include "daemon/jobs/evaluate_service.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/requests.h"
#include "daemon/server/own_setup.h"
#include "daemon/warming/warmer.h"

namespace hlod {

// What the service keeps for one connection.
struct Caller {
  // Bundles on their way. They are used only on the store's writing thread.
  struct Transfers {
    std::optional<BundleWriter> outgoing;
    std::optional<BundleReader> incoming;
  };

  struct Pending {
    Json id;
    Promise<StatusOr<Answer>> outcome;
  };

  int socket = -1;
  uid_t user = 0;
  bool is_owner = false;
  std::shared_ptr<Done> use;   // Its share in the daemon, from its first request that is served.
  std::list<Pending> pending;  // Its requests that are being worked on.
  std::shared_ptr<Transfers> transfers = std::make_shared<Transfers>();
};

// What the server and its connections count.
struct Traffic {
  int64_t connections = 0;  // Open now.
  int64_t requests = 0;
  int64_t errors = 0;
};

class Service {
 public:
  // `stop` is set, with the reason, when the daemon is to stop.
  Service(JobContext& context, const OwnSetup& setup, Promise<std::string> stop)
      : context_(context),
        setup_(setup),
        stop_(std::move(stop)),
        kernels_(context),
        compiler_(context, kernels_),
        warmer_(context, kernels_),
        evaluator_(context) {}

  Task<StatusOr<Answer>> Handle(Request request, Caller& caller);

  Warmer& warmer() { return warmer_; }
  Traffic& traffic() { return traffic_; }

 private:
  struct Call {
    Caller& caller;
    Urgency urgency;
  };

  Status CheckSetup(const Request& request, const Caller& caller);
  bool IsUsedByOthers(const Caller& caller) const;

  Task<StatusOr<Answer>> On(CompileRequest request, const Call& call);
  Task<StatusOr<Answer>> On(ExplainRequest request, const Call& call);
  Task<StatusOr<Answer>> On(DumpRequest request, const Call& call);
  Task<StatusOr<Answer>> On(WarmRequest request, const Call& call);
  Task<StatusOr<Answer>> On(EvaluateRequest request, const Call& call);
  Task<StatusOr<Answer>> On(CheckRequest request, const Call& call);
  Task<StatusOr<Answer>> On(CancelRequest request, const Call& call);
  Task<StatusOr<Answer>> On(PingRequest request, const Call& call);
  Task<StatusOr<Answer>> On(StatsRequest request, const Call& call);
  Task<StatusOr<Answer>> On(DoctorRequest request, const Call& call);
  Task<StatusOr<Answer>> On(ExportRequest request, const Call& call);
  Task<StatusOr<Answer>> On(ImportRequest request, const Call& call);
  Task<StatusOr<Answer>> On(ClearRequest request, const Call& call);
  Task<StatusOr<Answer>> On(StopRequest request, const Call& call);

  JobContext& context_;
  const OwnSetup& setup_;
  std::shared_ptr<Done> use_;  // Null until a client has been served.
  Promise<std::string> stop_;
  KernelService kernels_;
  CompileService compiler_;
  Warmer warmer_;
  EvaluateService evaluator_;
  Traffic traffic_;
  Stopwatch uptime_;
};

}  // namespace hlod
