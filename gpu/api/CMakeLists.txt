hlod_library(api hlod_cuda hlod_emulator)
target_include_directories(hlod_api PUBLIC include)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS
                                                  HLOD_VERSION="${PROJECT_VERSION}")

add_library(libhlod SHARED $<TARGET_OBJECTS:hlod_api>)
set_target_properties(
  libhlod
  PROPERTIES OUTPUT_NAME hlod
             EXPORT_NAME runtime
             SOVERSION 1
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(libhlod INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(libhlod PRIVATE hlod_api)
hlod_guest_library(libhlod exports.map)
