hlod_library(warming hlod_jobs PRECOMPILE json.h)
