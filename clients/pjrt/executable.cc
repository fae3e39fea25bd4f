// Compiles and loads executables, and describes their arrays, memory and cost.
#include "clients/pjrt/executable.h"

#include <algorithm>
#include <utility>

#include <xla/pjrt/c/pjrt_c_api_shardings_extension.h>

#include "clients/pjrt/entry.h"
#include "clients/pjrt/loaded_executable.h"
#include "clients/pjrt/shapes.h"
#include "compiler/launch/estimate.h"

namespace hlod::pjrt {
namespace {

Status Load(PJRT_Client& client, Saved saved, PJRT_LoadedExecutable*& loaded) {
  ASSIGN_OR_RETURN(std::shared_ptr<const Compiled> compiled,
                   Compiled::From(std::move(saved), client.backend.queue.device().sm()));
  loaded = new PJRT_LoadedExecutable(client, std::move(compiled));
  return OkStatus();
}

Status Compile(PJRT_Client_Compile_Args& args) {
  const PJRT_Program& program = *args.program;
  Saved saved{.program = Bytes(std::string(program.code, program.code_size)),
              .format = std::string(program.format, program.format_size),
              .options = std::string(args.compile_options, args.compile_options_size)};
  ASSIGN_OR_RETURN(saved.compilation, args.client->compiler.Compile(saved.program));
  return Load(*args.client, std::move(saved), args.executable);
}

Status DeserializeAndLoad(PJRT_Executable_DeserializeAndLoad_Args& args) {
  ASSIGN_OR_RETURN(Saved saved,
                   Deserialize({args.serialized_executable, args.serialized_executable_size}));
  return Load(*args.client, std::move(saved), args.loaded_executable);
}

// The caller asks twice: for the size, and then for the bytes.
Status GetProgram(const Saved& saved, PJRT_Program& program) {
  Expose(saved.format, program.format, program.format_size);
  if (program.code == nullptr) {
    program.code_size = saved.program.size();
  } else if (program.code_size < saved.program.size()) {
    return InvalidArgument("the program does not fit into {} bytes", program.code_size);
  } else {
    std::ranges::copy(saved.program.view(), program.code);
  }
  return OkStatus();
}

int64_t CodeBytes(const Artifact& artifact) {
  int64_t bytes = artifact.constants.size();
  for (const auto& code : artifact.kernels)
    bytes += (code.cubin.empty() ? code.ptx : code.cubin).size();
  return bytes;
}

int64_t BytesIn(const std::vector<Port>& ports, MemoryKind memory, bool only_donations = false) {
  int64_t bytes = 0;
  for (const Port& port : ports) {
    if (port.memory == memory && (!only_donations || port.partner >= 0)) bytes += port.bytes;
  }
  return bytes;
}

void GetMemoryStats(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  const auto set = [&](int64_t& field, int64_t value) {
    if (HasField(args, field)) field = value;
  };
  const Compiled& compiled = *args.executable->compiled;
  const launch::Plan& plan = compiled.artifact.plan;
  args.generated_code_size_in_bytes = CodeBytes(compiled.artifact);
  args.argument_size_in_bytes = BytesIn(compiled.parameters, MemoryKind::kDevice);
  args.output_size_in_bytes = BytesIn(compiled.results, MemoryKind::kDevice);
  args.alias_size_in_bytes =
      BytesIn(compiled.results, MemoryKind::kDevice, /*only_donations=*/true);
  args.host_generated_code_size_in_bytes = 0;
  args.host_argument_size_in_bytes = BytesIn(compiled.parameters, MemoryKind::kPinnedHost);
  args.host_output_size_in_bytes = BytesIn(compiled.results, MemoryKind::kPinnedHost);
  args.host_alias_size_in_bytes = 0;
  args.host_temp_size_in_bytes = 0;
  // Arrays in the host's memory have copies on the device during a run.
  args.temp_size_in_bytes =
      plan.temp_bytes() + args.host_argument_size_in_bytes + args.host_output_size_in_bytes;
  const int64_t total = args.argument_size_in_bytes + args.output_size_in_bytes -
                        args.alias_size_in_bytes + args.temp_size_in_bytes + plan.constant_bytes();
  set(args.peak_memory_in_bytes, total);
  set(args.total_size_in_bytes, total);
  set(args.total_allocation_bytes, total);
  set(args.indefinite_allocations, total - args.temp_size_in_bytes);
  set(args.peak_unpadded_heap_bytes, args.temp_size_in_bytes);
}

// With no answer here, jaxlib would convert each program to HLO to look for them.
void DefineShardings(PJRT_Api& api) {
  auto& shardings = AddExtension<PJRT_Shardings_Extension>(api, PJRT_Extension_Type_Shardings);
  Define(shardings.PJRT_Shardings_PJRT_Executable_ParameterShardings, [](auto& args) {
    args.num_parameters = 0;
    args.shardings = nullptr;
    args.sharding_sizes = nullptr;
  });
  Define(shardings.PJRT_Shardings_PJRT_Executable_OutputShardings, [](auto& args) {
    args.num_outputs = 0;
    args.shardings = nullptr;
    args.sharding_sizes = nullptr;
  });
}

}  // namespace

void DefineExecutables(PJRT_Api& api) {
  Define(api.PJRT_Client_Compile, [](auto& args) { return Compile(args); });
  Define(api.PJRT_Executable_DeserializeAndLoad,
         [](auto& args) { return DeserializeAndLoad(args); });
  Define(api.PJRT_Executable_Serialize, [](auto& args) {
    HandOver(Serialize(args.executable->compiled->saved), args.serialized_bytes,
             args.serialized_bytes_size, args.serialized_executable,
             args.serialized_executable_deleter);
  });
  Define(api.PJRT_Executable_Destroy, [](auto& args) { delete args.executable; });

  Define(api.PJRT_Executable_Name, [](auto& args) {
    Expose(args.executable->compiled->name, args.executable_name, args.executable_name_size);
  });
  Define(api.PJRT_Executable_Fingerprint, [](auto& args) {
    Expose(args.executable->compiled->saved.compilation.key, args.executable_fingerprint,
           args.executable_fingerprint_size);
  });
  Define(api.PJRT_Executable_GetCompileOptions, [](auto& args) {
    HandOver(args.executable->compiled->saved.options, args.serialized_bytes,
             args.serialized_bytes_size, args.serialized_compile_options,
             args.serialized_compile_options_deleter);
  });
  Define(api.PJRT_Executable_OptimizedProgram,
         [](auto& args) { return GetProgram(args.executable->compiled->saved, *args.program); });
  Define(api.PJRT_Executable_NumReplicas, [](auto& args) { args.num_replicas = 1; });
  Define(api.PJRT_Executable_NumPartitions, [](auto& args) { args.num_partitions = 1; });

  Define(api.PJRT_Executable_NumOutputs,
         [](auto& args) { args.num_outputs = args.executable->compiled->results.size(); });
  Define(api.PJRT_Executable_OutputElementTypes, [](auto& args) {
    Expose(args.executable->results.types, args.output_types, args.num_output_types);
  });
  Define(api.PJRT_Executable_OutputDimensions, [](auto& args) {
    Expose(args.executable->results.ranks, args.dim_sizes, args.num_outputs);
    args.dims = args.executable->results.dims.data();
  });
  Define(api.PJRT_Executable_OutputMemoryKinds, [](auto& args) {
    Expose(args.executable->results.memories, args.memory_kinds, args.num_outputs);
    args.memory_kind_sizes = args.executable->results.memory_sizes.data();
  });
  Define(api.PJRT_Executable_ParameterMemoryKinds, [](auto& args) {
    Expose(args.executable->parameters.memories, args.memory_kinds, args.num_parameters);
    args.memory_kind_sizes = args.executable->parameters.memory_sizes.data();
  });

  Define(api.PJRT_Executable_SizeOfGeneratedCodeInBytes,
         [](auto& args) { args.size_in_bytes = CodeBytes(args.executable->compiled->artifact); });
  Define(api.PJRT_Executable_GetCostAnalysis,
         [](auto& args) { Expose(args.executable->costs, args.properties, args.num_properties); });
  Define(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& args) { GetMemoryStats(args); });
  DefineShardings(api);
}

}  // namespace hlod::pjrt

PJRT_Executable::Lists::Lists(const std::vector<hlod::pjrt::Port>& ports) {
  for (const hlod::pjrt::Port& port : ports) {
    const hlod::Shape& shape = *port.shape;
    types.push_back(hlod::pjrt::BufferType(shape.type));
    dims.insert(dims.end(), shape.dims.begin(), shape.dims.end());
    ranks.push_back(shape.dims.size());
    hlod::pjrt::Expose(Name(port.memory), memories.emplace_back(), memory_sizes.emplace_back());
    layouts.push_back(&owned_layouts.emplace_back(shape));
  }
}

PJRT_Executable::PJRT_Executable(std::shared_ptr<const hlod::pjrt::Compiled> shared)
    : compiled(std::move(shared)), parameters(compiled->parameters), results(compiled->results) {
  using hlod::pjrt::NamedFloat;
  const hlod::launch::Plan& plan = compiled->artifact.plan;
  costs = {NamedFloat("bytes accessed", plan.bytes_moved()),
           NamedFloat("optimal_seconds", plan.estimate().us() * 1e-6F),
           NamedFloat("launches", plan.launches()),
           NamedFloat("kernels", hlod::DistinctKernels(plan))};
}
