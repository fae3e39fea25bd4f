// Where the environment says to look for the CUDA Toolkit.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hlod {

inline constexpr char kToolkitVariable[] = "HLOD_CUDA_DIR";
inline constexpr char kCudaPathVariable[] = "CUDA_PATH";

// That variable's folder. If it is set, the assembler is looked for nowhere else.
std::optional<std::filesystem::path> NamedToolkit();

// CUDA_HOME, CUDA_PATH, `preferred`, the toolkits of the programs on the PATH, /usr/local/cuda and
// `last`: those that are absolute, each once. Unless it is empty, `cuda_path` stands for that
// variable.
std::vector<std::filesystem::path> UsualToolkits(
    const std::vector<std::filesystem::path>& preferred = {},
    const std::vector<std::filesystem::path>& last = {}, const std::string& cuda_path = "");

}  // namespace hlod
