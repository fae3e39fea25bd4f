hlod_test(daemon hlod_daemon)

# These drive the real programs, each test with a socket and a cache of its own.
file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM stem)
  string(REGEX REPLACE "_test$" "" name daemon_${stem})
  add_test(NAME ${name} COMMAND ${HLOD_PYTHON} -B ${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT HLOD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                          TIMEOUT 900)
endforeach()
