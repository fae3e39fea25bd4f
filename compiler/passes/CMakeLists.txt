hlod_library(passes hlod_eval hlod_launch hlod_kernel
             FOLDERS simplify expand boundary loops libraries attention products shaping)
