hlod_library(timing hlod_launch hlod_kernel)
