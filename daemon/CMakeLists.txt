hlod_add_folders(system protocol async scheduler worker jobs warming)

hlod_library(daemon hlod_warming hlod_formats FOLDERS server PRECOMPILE json.h)
set_source_files_properties(server/service.cc hlod_main.cc
                            PROPERTIES COMPILE_DEFINITIONS HLOD_VERSION="${PROJECT_VERSION}")

add_executable(hlod hlod_main.cc)
hlod_precompile(hlod json.h)
target_link_libraries(hlod PRIVATE hlod_daemon hlod_worker hlod_command_line)
