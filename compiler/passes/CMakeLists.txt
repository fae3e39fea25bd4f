hlod_library(passes hlod_eval hlod_timing
             FOLDERS simplify scans expand boundary loops libraries attention products shaping)
