hlod_find_libraries(deps_hiredis hiredis)
find_path(HLOD_CURL_HEADERS curl/curl.h REQUIRED)  # The library itself is loaded on demand.
hlod_library(remote hlod_cache deps_hiredis)
target_include_directories(hlod_remote SYSTEM PRIVATE ${HLOD_CURL_HEADERS})
