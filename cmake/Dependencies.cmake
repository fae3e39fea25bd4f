# Libraries that several folders use. One that a single folder uses is found in that folder.
#
# The clients must start at once, so what they need is linked statically.
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
set(OPENSSL_USE_STATIC_LIBS ON)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# hlod_static_libraries(target name...): an interface target for the archives lib<name>.a.
function(hlod_static_libraries target)
  add_library(${target} INTERFACE)
  foreach(name IN LISTS ARGN)
    find_library(HLOD_LIB_${name} lib${name}.a REQUIRED)
    target_link_libraries(${target} INTERFACE ${HLOD_LIB_${name}})
  endforeach()
endfunction()

# Debian's CMake package for Abseil names only the shared libraries.
find_package(PkgConfig REQUIRED)
pkg_check_modules(absl REQUIRED QUIET absl_statusor absl_flat_hash_map absl_strings)
list(FILTER absl_STATIC_LIBRARIES INCLUDE REGEX ^absl_)
hlod_static_libraries(deps_absl ${absl_STATIC_LIBRARIES})
hlod_static_libraries(deps_compression zstd z)
