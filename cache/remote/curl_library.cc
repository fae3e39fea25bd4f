// Loads and starts libcurl, once.
#include "cache/remote/curl_library.h"

#include "support/shared_library.h"

namespace hlod {
namespace {

StatusOr<Curl> Load() {
  ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open("libcurl.so.4"));
  Curl curl;
#define HLOD_BIND(name) RETURN_IF_ERROR(library.Bind("curl_" #name, curl.name));
  HLOD_CURL_FUNCTIONS(HLOD_BIND)
#undef HLOD_BIND
  if (const CURLcode code = curl.global_init(CURL_GLOBAL_DEFAULT); code != CURLE_OK) {
    return Unavailable("it does not start: {}", curl.easy_strerror(code));
  }
  return curl;
}

}  // namespace

const StatusOr<Curl>& LoadCurl() {
  static const StatusOr<Curl> curl = Load();
  return curl;
}

}  // namespace hlod
