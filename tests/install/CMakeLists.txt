# These install the build in a folder of their own, and use it from there.
foreach(name cmake_package installed_files)
  add_test(NAME ${name} COMMAND ${HLOD_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT HLOD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                          TIMEOUT 900)
endforeach()
