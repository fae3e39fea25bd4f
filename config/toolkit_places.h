// Where the environment says to look for the CUDA Toolkit.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace hlod {

inline constexpr char kToolkitVariable[] = "HLOD_CUDA_DIR";

// That variable's folder. If it is set, the assembler is looked for nowhere else.
std::optional<std::filesystem::path> NamedToolkit();

// CUDA_HOME, CUDA_PATH, `preferred`, the toolkits of the programs on the PATH, /usr/local/cuda and
// `last`: those that are absolute, each once.
std::vector<std::filesystem::path> UsualToolkits(
    const std::vector<std::filesystem::path>& preferred = {},
    const std::vector<std::filesystem::path>& last = {});

}  // namespace hlod
