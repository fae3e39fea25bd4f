find_package(Eigen3 REQUIRED NO_MODULE)

hlod_library(eval hlod_rewrite FOLDERS elements solvers)
target_link_libraries(hlod_eval PRIVATE Eigen3::Eigen)
# One loop is vectorised for every operation that allows it, and not all do.
target_compile_options(hlod_eval PRIVATE -Wno-pass-failed)
