// A client's setup: all that a daemon which it started would take from it. It goes with each
// request, so that no client is served unawares by a daemon with another. docs/daemon.md has the
// rules.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace hlod {

// A part that the user has named is under the name of its variable, which starts with HLOD_.
using Setup = std::map<std::string, std::string>;

// A client tells the daemon that it starts its setup through this, as JSON.
inline constexpr char kSetupVariable[] = "HLOD_SETUP";

inline constexpr char kBuildPart[] = "build of hlod";
inline constexpr char kToolkitPart[] = "CUDA Toolkit";

// `program` is the path of hlod. Unless it is empty, `cuda_path` stands for that variable.
Setup SetupOfEnvironment(const std::string& program, const std::string& cuda_path = "");

// How a setup gives a path, and a value that may hold a password.
std::string PathPart(const std::string& path);
std::string SecretPart(std::string_view value);

}  // namespace hlod
