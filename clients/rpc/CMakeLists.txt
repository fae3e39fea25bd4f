hlod_library(rpc hlod_protocol hlod_formats PRECOMPILE json.h)
