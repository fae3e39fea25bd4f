# With the libraries that its archive needs.
hlod_find_libraries(deps_rocksdb rocksdb snappy lz4 bz2 xxhash)
hlod_library(cache hlod_support deps_rocksdb deps_compression)

# What cannot change an artifact is named, so that a new folder counts until someone says otherwise.
set(hashed_sources)
foreach(folder support config compiler gpu daemon)
  foreach(suffix h cc inc proto)
    list(APPEND hashed_sources ${PROJECT_SOURCE_DIR}/${folder}/*.${suffix})
  endforeach()
endforeach()
file(GLOB_RECURSE hashed_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${hashed_sources})
list(FILTER hashed_sources EXCLUDE REGEX
     "^(gpu/(api|emulator|runtime)/|daemon/(async/|scheduler/|server/|system/|hlod_main))")
list(TRANSFORM hashed_sources PREPEND ${PROJECT_SOURCE_DIR}/)
# Rewritten only when it changes, so that removing a file changes the hash too.
set(source_list ${CMAKE_CURRENT_BINARY_DIR}/hashed_sources.txt)
file(GENERATE OUTPUT ${source_list} CONTENT "$<JOIN:${hashed_sources},\n>\n")

set(script ${PROJECT_SOURCE_DIR}/cmake/SourceHash.cmake)
add_custom_command(
  OUTPUT source_hash.cc
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DLIST=${source_list}
          -DOUTPUT=source_hash.cc -P ${script}
  DEPENDS ${hashed_sources} ${source_list} ${script})
target_sources(hlod_cache PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/source_hash.cc)

add_subdirectory(remote)
