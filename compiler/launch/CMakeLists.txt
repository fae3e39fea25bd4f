hlod_library(launch hlod_hlo hlod_config)
