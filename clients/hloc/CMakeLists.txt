include(page/Embed.cmake)
hlod_library(hloc hlod_rpc hlod_artifact Threads::Threads PRECOMPILE json.h)
add_subdirectory(selftest)

add_executable(hloc hloc_main.cc)
hlod_precompile(hloc json.h)
target_compile_definitions(hloc PRIVATE HLOD_VERSION="${PROJECT_VERSION}")
target_link_libraries(hloc PRIVATE hlod_hloc hlod_selftest hlod_command_line)
# Loading libstdc++ would take longer than a hit does.
if(NOT HLOD_CLIENTS_LOAD_LIBRARIES)
  target_link_options(hloc PRIVATE -static-libstdc++ -static-libgcc)
endif()
