# Static, and NVPTX alone: a worker starts without relocating a library that holds every back end.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries NVPTXCodeGen NVPTXDesc NVPTXInfo BitReader
                                BitWriter Linker Passes)

hlod_library(codegen hlod_kernel hlod_toolkit ${llvm_libraries} FOLDERS llvm emitter schedules
             products)
target_include_directories(hlod_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

# LLVM and the assembler spend a quarter of their time in glibc's allocator and its page faults.
if(NOT HLOD_SANITIZE)
  target_link_libraries(hlod_codegen PUBLIC hlod_allocator)
endif()
