# Only proto/ and read.cc use Protocol Buffers' full runtime. These are archives, so a
# client that calls neither links none of it, and runs none of its initialisers.
hlod_library(formats hlod_hlo deps_compression FOLDERS common text proto stablehlo)
