hlod_library(cuda hlod_runtime)
