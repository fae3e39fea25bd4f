# Those pages whose examples need JAX are followed by tests/clients/python/manual_test.py.
foreach(name commands links)
  add_test(NAME docs_${name} COMMAND ${HLOD_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(docs_${name} PROPERTIES ENVIRONMENT HLOD_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                               TIMEOUT 900)
endforeach()
