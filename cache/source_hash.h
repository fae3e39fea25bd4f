// What tells one build of the compiler from another, for cache keys.
#pragma once

#include <string_view>

namespace hlod {

// SHA-256, in hex, of the sources that decide what the compiler produces. It is the same wherever
// they are checked out. cmake/SourceHash.cmake writes the definition at build time.
std::string_view CompilerSourceHash();

}  // namespace hlod
