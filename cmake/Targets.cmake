# One library a folder and one test binary a test folder, each from the sources that lie there.

function(hlod_add_folders)
  foreach(folder IN LISTS ARGN)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# hlod_library(name dependency... [FOLDERS folder...] [PRECOMPILE header]): hlod_<name>, from the
# .cc and .proto files here and in FOLDERS. A file that ends in _main.cc belongs to an executable.
function(hlod_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PRECOMPILE FOLDERS)
  if(NOT arg_PRECOMPILE)
    set(arg_PRECOMPILE common.h)
  endif()
  list(TRANSFORM arg_FOLDERS APPEND /*.cc OUTPUT_VARIABLE nested_sources)
  list(TRANSFORM arg_FOLDERS APPEND /*.proto OUTPUT_VARIABLE nested_protos)
  file(GLOB sources CONFIGURE_DEPENDS *.cc ${nested_sources})
  list(FILTER sources EXCLUDE REGEX "_main\\.cc$")
  file(GLOB protos CONFIGURE_DEPENDS *.proto ${nested_protos})
  foreach(proto IN LISTS protos)
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${proto})
    string(REGEX REPLACE "\\.proto$" ".pb" stem ${PROJECT_BINARY_DIR}/generated/${relative})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND ${HLOD_PROTOC} -I${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}/generated
              ${relative}
      DEPENDS ${protos})
    set_source_files_properties(${stem}.cc PROPERTIES COMPILE_OPTIONS -w)
    list(APPEND sources ${stem}.cc ${stem}.h)
  endforeach()
  add_library(hlod_${name} STATIC ${sources})
  target_include_directories(hlod_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(hlod_${name} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(hlod_${name} PUBLIC ${arg_UNPARSED_ARGUMENTS})
  hlod_precompile(hlod_${name} ${arg_PRECOMPILE})
endfunction()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

# hlod_test(name dependency...): <name>_test, from this folder's .cc files. Tests are built without
# optimisation, since they take longer to compile than to run.
function(hlod_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "_main\\.cc$")
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name}_test PRIVATE -O0)
  hlod_precompile(${name}_test tests.h -O0 -DGTEST_HAS_PTHREAD=1)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()
