# ./dev takes PJRT's headers from a wheel on PyPI.
find_path(HLOD_PJRT_INCLUDE xla/pjrt/c/pjrt_c_api.h REQUIRED
          HINTS $ENV{HOME}/.cache/hlod-dev/pjrt/tensorflow/include)

hlod_library(pjrt hlod_rpc hlod_cuda hlod_emulator PRECOMPILE json.h)
target_include_directories(hlod_pjrt SYSTEM PUBLIC ${HLOD_PJRT_INCLUDE})
set_source_files_properties(client.cc PROPERTIES COMPILE_DEFINITIONS
                                                 HLOD_VERSION="${PROJECT_VERSION}")

add_library(libhlod_pjrt MODULE $<TARGET_OBJECTS:hlod_pjrt>)
set_target_properties(libhlod_pjrt PROPERTIES OUTPUT_NAME hlod_pjrt
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(libhlod_pjrt PRIVATE hlod_pjrt)
hlod_guest_library(libhlod_pjrt exports.map)
