// Where the environment says to look for the CUDA Toolkit.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hlod {

inline constexpr char kToolkitVariable[] = "HLOD_CUDA_DIR";
inline constexpr char kCudaPathVariable[] = "CUDA_PATH";

// That variable's folder. If it is set, no other place is searched.
std::optional<std::filesystem::path> NamedToolkit();

// CUDA_HOME, CUDA_PATH, the toolkits of the programs on the PATH, and /usr/local/cuda.
// Unless it is empty, `cuda_path` stands for that variable.
std::vector<std::filesystem::path> UsualToolkits(const std::string& cuda_path = "");

}  // namespace hlod
