hlod_library(emulator hlod_runtime hlod_eval FOLDERS ptx checks machine instructions libraries)
