# Libraries that several folders use. One that a single folder uses is found in that folder.
find_package(Threads REQUIRED)
# Before glibc 2.34 it may bring -pthread, which only linking needs and precompiled headers refuse.
set_target_properties(Threads::Threads PROPERTIES INTERFACE_COMPILE_OPTIONS "")
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_program(HLOD_PROTOC protoc REQUIRED)

# hlod_find_libraries(target name... [PIC]): an interface target for the libraries lib<name>.
#
# Programs must start at once, so they take each from an archive where there is one. An archive need
# not be fit for a shared library, which therefore takes none, unless PIC says that it is.
function(hlod_find_libraries target)
  cmake_parse_arguments(PARSE_ARGV 1 arg PIC "" "")
  add_library(${target} INTERFACE)
  set(fit "$<OR:$<BOOL:${arg_PIC}>,$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>")
  foreach(name IN LISTS arg_UNPARSED_ARGUMENTS)
    find_library(HLOD_LIBRARY_${name} ${name} REQUIRED)
    set(file ${HLOD_LIBRARY_${name}})
    cmake_path(REPLACE_EXTENSION file LAST_ONLY .a OUTPUT_VARIABLE archive)
    if(EXISTS ${archive})
      set(file "$<IF:${fit},${archive},${file}>")
    else()
      set_target_properties(${target} PROPERTIES HLOD_LOADS_LIBRARIES ON)
    endif()
    target_link_libraries(${target} INTERFACE ${file})
  endforeach()
endfunction()

# Abseil is dozens of libraries, which differ from one release to the next.
find_package(PkgConfig REQUIRED)
pkg_check_modules(google REQUIRED QUIET protobuf absl_statusor absl_flat_hash_map absl_strings)
list(REMOVE_ITEM google_LIBRARIES atomic m pthread rt)
hlod_find_libraries(deps_google ${google_LIBRARIES})
target_include_directories(deps_google SYSTEM INTERFACE ${google_INCLUDE_DIRS})
hlod_find_libraries(deps_crypto crypto PIC)
hlod_find_libraries(deps_compression zstd z)

# Where the clients need no shared C++ library for those, they are spared libstdc++ and fmt's too.
get_target_property(HLOD_CLIENTS_LOAD_LIBRARIES deps_google HLOD_LOADS_LIBRARIES)
