# Precompiled headers that ccache can see through.
#
# CMake's own hold the build folder's path, which keeps checkouts from sharing objects. These are
# made while configuring, under a name that depends only on their contents and flags.
set(HLOD_PCH_DIR ${PROJECT_BINARY_DIR}/precompiled CACHE PATH "Where precompiled headers are kept")

# hlod_precompile(target header flag...): `target` starts every file with cmake/precompiled/<header>.
# The flags are those of the target that a precompiled header must agree with.
function(hlod_precompile target header)
  set(source_dir ${PROJECT_SOURCE_DIR}/cmake/precompiled)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    target_compile_options(${target} PRIVATE "SHELL:-include ${source_dir}/${header}")
    return()
  endif()

  string(TOUPPER ${CMAKE_BUILD_TYPE} build_type)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")
  get_directory_property(options DIRECTORY ${PROJECT_SOURCE_DIR} COMPILE_OPTIONS)
  set(command ${CMAKE_CXX_COMPILER} -std=c++20 ${flags} ${options} ${ARGN} -w)
  set(headers ${source_dir}/common.h ${source_dir}/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  file(READ ${source_dir}/common.h common_text)
  file(READ ${source_dir}/${header} text)
  string(SHA1 name "${CMAKE_CXX_COMPILER_VERSION} ${command} ${common_text} ${text}")
  set(dir ${HLOD_PCH_DIR}/${name})

  get_property(checked GLOBAL PROPERTY hlod_pch_${name})
  if(NOT checked)
    set_property(GLOBAL PROPERTY hlod_pch_${name} ON)
    file(LOCK ${dir} DIRECTORY GUARD FUNCTION)
    # Clang refuses one that is missing, or older than a system header in it.
    execute_process(COMMAND ${command} -fsyntax-only -include-pch ${dir}/all.pch -x c++ /dev/null
                    RESULT_VARIABLE stale ERROR_QUIET)
    if(stale)
      message(STATUS "Precompiling ${header}")
      file(COPY ${headers} DESTINATION ${dir})
      execute_process(COMMAND ${command} -fpch-instantiate-templates -c -x c++-header
                              ${dir}/${header} -o ${dir}/all.pch COMMAND_ERROR_IS_FATAL ANY)
    endif()
  endif()
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -include-pch -Xclang ${dir}/all.pch")
endfunction()
