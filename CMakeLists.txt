cmake_minimum_required(VERSION 3.25)
file(STRINGS version.txt version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS version.txt)
project(hlod VERSION ${version} LANGUAGES C CXX)

option(HLOD_TESTS "Build the tests and benchmarks" ON)
option(HLOD_FUZZ "Build the libFuzzer targets, and everything under ASan and UBSan" OFF)
option(HLOD_WERROR "Treat compiler warnings as errors" OFF)
option(HLOD_CARRY_LIBRARIES "Install the programs with copies of the libraries that they link" OFF)
set(HLOD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Precompile.cmake)
include(cmake/Targets.cmake)
include(cmake/GuestLibrary.cmake)

# A folder includes only from the folders above it in this list.
hlod_add_folders(
  support
  config
  compiler/hlo
  compiler/formats
  compiler/rewrite
  compiler/eval
  compiler/launch
  compiler/kernel
  compiler/timing
  compiler/passes
  compiler/plan
  gpu/toolkit
  gpu/codegen
  gpu/artifact
  gpu/compile
  gpu/runtime
  gpu/emulator
  gpu/api
  cache
  daemon
  clients
  tools/gpu_check)
include(cmake/Install.cmake)

if(HLOD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
