# hlod_allocator: jemalloc in place of glibc's allocator, for the program that links it.
find_library(HLOD_LIB_jemalloc jemalloc REQUIRED)
add_library(hlod_aligned_alloc OBJECT aligned_alloc.cc)
add_library(hlod_allocator INTERFACE)
add_dependencies(hlod_allocator hlod_aligned_alloc)
target_link_libraries(hlod_allocator INTERFACE $<TARGET_OBJECTS:hlod_aligned_alloc>
                                               ${HLOD_LIB_jemalloc})
target_link_options(hlod_allocator INTERFACE LINKER:--export-dynamic-symbol=aligned_alloc)
