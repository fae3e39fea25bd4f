hlod_library(forms hlod_support)
target_compile_definitions(hlod_forms PRIVATE FORMS="${CMAKE_CURRENT_SOURCE_DIR}/forms.txt")

# For `./dev witnesses`.
add_executable(run_ptx run_ptx_main.cc)
set_target_properties(run_ptx PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_options(run_ptx PRIVATE -O0)
target_link_libraries(run_ptx PRIVATE hlod_emulator hlod_forms nlohmann_json::nlohmann_json)
