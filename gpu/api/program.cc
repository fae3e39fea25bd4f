// The C functions on programs.

#include "gpu/runtime/program.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "gpu/api/caller_handlers.h"
#include "gpu/api/error.h"
#include "gpu/api/queues.h"
#include "gpu/api/shared_device.h"
#include "gpu/api/signature.h"
#include "support/diagnostic.h"
#include "support/files.h"

struct hlod_program {
  hlod_program(std::shared_ptr<hlod::api::SharedDevice> device,
               std::unique_ptr<hlod::Program> program)
      : device(std::move(device)), loaded(std::move(program)), signature(loaded->plan()) {}

  const std::shared_ptr<hlod::api::SharedDevice> device;
  std::unique_ptr<hlod::Program> loaded;
  const hlod::api::Signature signature;
  // Only whoever has the device touches these three.
  hlod::api::HandlersByTarget handlers;
  hlod::api::Queues queues;
  std::set<std::string> reasons;  // All that a hlod_path has pointed to.
};

namespace hlod::api {
namespace {

Status Load(const hlod_device& device, std::string_view bytes, hlod_program** program) {
  ASSIGN_OR_RETURN(const Artifact artifact, ReadArtifact(bytes, device.shared->sm()));
  if (const uint32_t replicas = artifact.plan.config().replicas(); replicas > 1) {
    return WithHint(Unimplemented("the program has {} replicas, and libhlod runs one", replicas),
                    "compile it without --replicas, or run it with hlo-run");
  }
  return device.shared->Use([&](Device& own) -> Status {
    ASSIGN_OR_RETURN(std::unique_ptr<Program> loaded, Program::Load(own, artifact));
    *program = new hlod_program(device.shared, std::move(loaded));
    return OkStatus();
  });
}

// What in the steps waits for the device, which would ruin a capture; empty if nothing does.
std::string_view HostsPart(const launch::Sequence& sequence) {
  for (const launch::Step& step : sequence.steps()) {
    if (step.has_infeed() || step.has_outfeed()) return "a feed";
    if (step.has_call()) return "a call of a handler";
    if (step.has_branch()) return "a branch";
    if (step.library().has_solver()) return "a call of a solver";
    if (!step.has_loop()) continue;
    if (!step.loop().has_trip_count()) return "a loop that depends on data";
    if (const std::string_view part = HostsPart(step.loop().body()); !part.empty()) return part;
  }
  return {};
}

Status CheckCapturable(const launch::Plan& plan) {
  const std::string_view part = HostsPart(plan.steps());
  if (part.empty()) return OkStatus();
  return WithHint(
      FailedPrecondition("the stream is capturing a graph, and the program has {}", part),
      "run it outside the capture");
}

Status Run(hlod_program& program, const Binding& binding, void* stream) {
  return program.device->Run(stream, [&](Device& device, bool capturing) {
    if (capturing) RETURN_IF_ERROR(CheckCapturable(program.loaded->plan()));
    CallerHandlers handlers(*program.device, program.signature, program.handlers, stream);
    RETURN_IF_ERROR(handlers.Check());
    for (const auto& [to, from] : binding.copies) RETURN_IF_ERROR(device.Copy(to, from));
    // A graph of our own cannot be launched into the caller's.
    return program.loaded->Run(
        binding.buffers, {.feeds = &program.queues,
                          .handlers = &handlers,
                          .why_no_graphs = capturing ? "the stream is capturing a graph" : ""});
  });
}

template <typename T>
const T* At(const std::vector<T>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

}  // namespace

extern "C" {

hlod_error* hlod_program_load(hlod_device* device, const void* artifact, size_t bytes,
                              hlod_program** program) {
  return Guarded([&] {
    RETURN_IF_ERROR(ClearOutput("program", program));
    RETURN_IF_ERROR(Required({{"device", device}, {"artifact", artifact}}));
    return Load(*device, {static_cast<const char*>(artifact), bytes}, program);
  });
}

hlod_error* hlod_program_load_file(hlod_device* device, const char* path, hlod_program** program) {
  return Guarded([&]() -> Status {
    RETURN_IF_ERROR(ClearOutput("program", program));
    RETURN_IF_ERROR(Required({{"device", device}, {"path", path}}));
    // A library has no business with standard input.
    ASSIGN_OR_RETURN(const std::string bytes,
                     ReadFile(std::string_view(path) == "-" ? "./-" : path));
    Status status = Load(*device, bytes, program);
    if (status.ok()) return status;
    return WithHint(ErrorMaker{status.code()}("{}: {}", path, Message(status)), HintOf(status));
  });
}

void hlod_program_destroy(hlod_program* program) {
  if (program == nullptr) return;
  program->device->AfterRuns([&] { program->loaded.reset(); });
  delete program;
}

size_t hlod_program_parameter_count(const hlod_program* program) {
  return program->signature.parameters().size();
}

const hlod_array* hlod_program_parameter(const hlod_program* program, size_t index) {
  return At(program->signature.parameters(), index);
}

size_t hlod_program_result_count(const hlod_program* program) {
  return program->signature.results().size();
}

const hlod_array* hlod_program_result(const hlod_program* program, size_t index) {
  return At(program->signature.results(), index);
}

const char* hlod_program_result_shape(const hlod_program* program) {
  return program->loaded->plan().result_shape().c_str();
}

size_t hlod_program_scratch_bytes(const hlod_program* program) {
  return program->loaded->plan().temp_bytes();
}

int hlod_program_sm(const hlod_program* program) {
  return static_cast<int>(program->loaded->plan().sm());
}

hlod_error* hlod_program_run(hlod_program* program, const hlod_buffer* arguments,
                             size_t argument_count, const hlod_buffer* results, size_t result_count,
                             void* scratch, size_t scratch_bytes, void* stream) {
  return Guarded([&]() -> Status {
    RETURN_IF_ERROR(Required({{"program", program}}));
    if (argument_count != 0) RETURN_IF_ERROR(Required({{"arguments", arguments}}));
    if (result_count != 0) RETURN_IF_ERROR(Required({{"results", results}}));
    ASSIGN_OR_RETURN(const Binding binding,
                     program->signature.Bind({arguments, argument_count}, {results, result_count},
                                             SpanAt(scratch, scratch_bytes)));
    return Run(*program, binding, stream);
  });
}

hlod_error* hlod_program_path(hlod_program* program, hlod_path* path) {
  return Guarded([&] {
    RETURN_IF_ERROR(ClearOutput("path", path));
    RETURN_IF_ERROR(Required({{"program", program}}));
    return program->device->Use([&](Device& /*device*/) {
      const auto& [why_ptx, why_steps, counts] = program->loaded->path();
      *path = {.from_cubins = why_ptx.empty() ? 1 : 0,
               .kernels_reason = program->reasons.insert(why_ptx).first->c_str(),
               .as_graph = why_steps.empty() ? 1 : 0,
               .launch_reason = program->reasons.insert(why_steps).first->c_str(),
               .early_launches = counts.early_launches,
               .conditional_nodes = counts.conditional_nodes,
               .parallel_branches = counts.parallel_branches};
      return OkStatus();
    });
  });
}

hlod_error* hlod_program_push_infeed(hlod_program* program, const char* queue, const void* data,
                                     size_t bytes) {
  return Guarded([&] {
    RETURN_IF_ERROR(Required({{"program", program}, {"queue", queue}}));
    if (bytes != 0) RETURN_IF_ERROR(Required({{"data", data}}));
    return program->device->Use([&](Device& /*device*/) {
      program->queues.Push(queue, {static_cast<const char*>(data), bytes});
      return OkStatus();
    });
  });
}

hlod_error* hlod_program_pop_outfeed(hlod_program* program, const char* queue, void* data,
                                     size_t capacity, size_t* bytes) {
  return Guarded([&] {
    RETURN_IF_ERROR(ClearOutput("bytes", bytes));
    RETURN_IF_ERROR(Required({{"program", program}, {"queue", queue}}));
    return program->device->Use([&](Device& /*device*/) -> Status {
      ASSIGN_OR_RETURN(*bytes, program->queues.NextSize(queue));
      if (data == nullptr) return OkStatus();
      return program->queues.Pop(queue, {static_cast<char*>(data), capacity});
    });
  });
}

size_t hlod_program_call_count(const hlod_program* program) {
  return program->signature.calls().size();
}

const hlod_call* hlod_program_call(const hlod_program* program, size_t index) {
  return At(program->signature.calls(), index);
}

hlod_error* hlod_program_set_handler(hlod_program* program, const char* target,
                                     hlod_handler handler, void* context) {
  return Guarded([&] {
    RETURN_IF_ERROR(Required({{"program", program},
                              {"target", target},
                              {"handler", reinterpret_cast<const void*>(handler)}}));
    return program->device->Use([&](Device& /*device*/) {
      program->handlers[target] = {handler, context};
      return OkStatus();
    });
  });
}

}  // extern "C"

}  // namespace hlod::api
