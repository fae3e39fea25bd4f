hlod_library(worker hlod_protocol hlod_formats hlod_eval hlod_compile
             PRECOMPILE json.h)
