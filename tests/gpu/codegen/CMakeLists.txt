set(dependencies hlod_compile hlod_emulator hlod_cuda hlod_eval hlod_test_util
                 hlod_random_modules hlod_forms)
hlod_test(codegen ${dependencies})
target_compile_definitions(codegen_test PRIVATE DUMPS="${CMAKE_CURRENT_SOURCE_DIR}/dumps"
                                                HLOC="$<TARGET_FILE:hloc>")
add_dependencies(codegen_test hloc hlod)

# For `./dev bench --section kernels`.
add_executable(report_kernels report_kernels_main.cc harness.cc sampling.cc)
set_target_properties(report_kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(report_kernels PRIVATE -O0)
hlod_precompile(report_kernels tests.h -O0 -DGTEST_HAS_PTHREAD=1)
target_link_libraries(report_kernels PRIVATE ${dependencies} GTest::gtest)
