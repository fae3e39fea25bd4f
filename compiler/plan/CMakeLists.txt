hlod_library(plan hlod_passes FOLDERS draft memory kernels fusion loops)
