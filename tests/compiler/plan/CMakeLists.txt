hlod_test(plan hlod_plan hlod_test_util)
target_compile_definitions(plan_test PRIVATE GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
