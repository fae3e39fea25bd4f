add_test(NAME layout COMMAND ${HLOD_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/layout_test.py)
