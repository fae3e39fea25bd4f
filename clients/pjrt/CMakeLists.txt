# ./dev takes PJRT's headers from a wheel on PyPI.
find_path(HLOD_PJRT_INCLUDE xla/pjrt/c/pjrt_c_api.h REQUIRED
          HINTS $ENV{HOME}/.cache/hlod-dev/pjrt/tensorflow/include)

hlod_library(pjrt hlod_rpc hlod_cuda hlod_emulator PRECOMPILE json.h)
target_include_directories(hlod_pjrt SYSTEM PUBLIC ${HLOD_PJRT_INCLUDE})
set_source_files_properties(client.cc PROPERTIES COMPILE_DEFINITIONS
                                                 HLOD_VERSION="${PROJECT_VERSION}")

# It shares a process with XLA, so it is linked as libhlod is.
add_library(libhlod_pjrt MODULE ${PROJECT_SOURCE_DIR}/gpu/api/shared/stand_ins.cc)
set_target_properties(
  libhlod_pjrt
  PROPERTIES OUTPUT_NAME hlod_pjrt
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(libhlod_pjrt PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,hlod_pjrt>)
target_link_options(libhlod_pjrt PRIVATE -static-libstdc++ -static-libgcc LINKER:--wrap=stderr
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT HLOD_SANITIZE)
  target_link_options(libhlod_pjrt PRIVATE LINKER:--no-undefined)
endif()
