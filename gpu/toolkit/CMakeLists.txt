hlod_library(toolkit hlod_config)
