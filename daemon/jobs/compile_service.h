// The way of a compile: from the file's alias, to the module's key, to a plan and its kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/jobs/context.h"
#include "daemon/jobs/history.h"
#include "daemon/jobs/kernel_service.h"
#include "daemon/jobs/keys.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/requests.h"

namespace hlod {

// Settles the target and the toolchain.
Task<StatusOr<Recipe>> RecipeFor(Machine& machine, const CompileRequest& request);

// The `plan` task for a worker that holds the module.
Packet PlanTask(const Recipe& recipe);

class CompileService {
 public:
  CompileService(JobContext& context, KernelService& kernels)
      : context_(context), kernels_(kernels) {}

  Task<StatusOr<Answer>> Compile(CompileRequest request, const Urgency& urgency);

 private:
  struct Compiled {
    Digest key;
    Bytes artifact;
    Json summary;  // What is stored beside the artifact.
    Origin origin = Origin::kHit;
    int64_t kernels_compiled = 0;
    Json timings;
    std::optional<std::string> memo;  // If it was asked for by a nickname.

    static std::optional<Compiled> From(const std::optional<Record>& record);
  };

  // A module that a worker has read and still holds.
  struct Job {
    Recipe recipe;
    Digest alias;
    int64_t number = 0;
    std::unique_ptr<Lease> lease;
    ModuleTraits traits;
    Key key;
    std::optional<Packet> planned;
    Bytes outline;  // Once it is built.
    Json timings;
  };

  Task<StatusOr<Compiled>> Obtain(SourceFile source, Recipe recipe, const Urgency& urgency);
  Task<StatusOr<Compiled>> ObtainNicknamed(Nickname nickname, SourceFile source, Recipe recipe,
                                           const Urgency& urgency);
  Task<StatusOr<Compiled>> CompileFile(SourceFile source, Recipe recipe, const Urgency& urgency);
  Task<StatusOr<Job>> Read(const SourceFile& source, const Recipe& recipe, const Urgency& urgency);
  Task<std::optional<Compiled>> Load(Digest key);
  Task<StatusOr<std::optional<Compiled>>> Download(Job& job, const Urgency& urgency);
  Task<StatusOr<Compiled>> LoadOrBuild(Job job, const Urgency& urgency);
  Task<Status> Plan(Job& job, const Urgency& urgency);
  Task<StatusOr<Compiled>> Build(Job& job, const Urgency& urgency);
  Task<StatusOr<Payload>> MakePayload(const CompileRequest& request, Bytes artifact,
                                      const Urgency& urgency);
  void Count(const Compiled& compiled);

  JobContext& context_;
  KernelService& kernels_;
  SharedWork<StatusOr<Compiled>> files_in_flight_;
  SharedWork<StatusOr<Compiled>> keys_in_flight_;
};

}  // namespace hlod
