# Shared libraries for processes that have their own Abseil, Protocol Buffers or C++ library.

function(hlod_can_rename_symbols result patchelf)
  execute_process(COMMAND ${patchelf} --help OUTPUT_VARIABLE help ERROR_VARIABLE help)
  if(NOT help MATCHES rename-dynamic-symbols)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
# Release 0.18 or later, which ./dev takes from PyPI.
find_program(HLOD_PATCHELF patchelf REQUIRED VALIDATOR hlod_can_rename_symbols
             HINTS $ENV{HOME}/.cache/hlod-dev/patchelf/bin)

set(HLOD_CARRY_SCRIPT ${PROJECT_SOURCE_DIR}/tools/carry_libraries.py)
set(HLOD_CARRY ${HLOD_PYTHON} -B ${HLOD_CARRY_SCRIPT} --patchelf ${HLOD_PATCHELF} --nm ${CMAKE_NM}
               --strip ${CMAKE_STRIP})

# hlod_guest_library(target exports): `target` shows only the symbols of the version script
# `exports`, and gets private copies of the libraries that it links, in lib/hlod.
function(hlod_guest_library target exports)
  cmake_path(ABSOLUTE_PATH exports)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  if(NOT HLOD_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  # Installing must leave the search path as the script sets it.
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                             LINK_DEPENDS "${exports};${HLOD_CARRY_SCRIPT}")
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
                     COMMAND ${HLOD_CARRY} ${PROJECT_BINARY_DIR}/lib/hlod $<TARGET_FILE:${target}>)
endfunction()
