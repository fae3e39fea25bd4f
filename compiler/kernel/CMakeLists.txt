hlod_library(kernel hlod_rewrite hlod_config)
