// Drives libcurl's multi interface, with a transfer for each request.
#include "cache/remote/http_client.h"

#include <cstring>
#include <list>

namespace hlod {
namespace {

constexpr size_t kConnections = 8;

}  // namespace

// One request on its way. libcurl holds its address.
class HttpClient::Transfer {
 public:
  Transfer(const HttpClient& client, const HttpRequest& request, HttpResponse& response,
           Exchange& exchange)
      : client_(client), curl_(client.curl_), response_(response), exchange_(exchange) {
    Set(CURLOPT_URL, (client.options_.address.Url() + request.path).c_str());
    Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_HTTPHEADER, client.headers_);
    Set(CURLOPT_USERAGENT, "hlod");
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_QUICK_EXIT, 1L);  // Giving up does not wait for the resolver.
    Authenticate(client.options_);
    Observe();
    if (request.body) {
      Set(CURLOPT_CUSTOMREQUEST, "PUT");
      Set(CURLOPT_POSTFIELDS, std::span(*request.body).data());
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    }
    exchange.Requested(1);
    curl_.multi_add_handle(client.multi_, easy_);
  }
  Transfer(const Transfer&) = delete;

  ~Transfer() {
    curl_.multi_remove_handle(client_.multi_, easy_);
    curl_.easy_cleanup(easy_);
  }

  CURL* handle() const { return easy_; }

  Status Finish(CURLcode code) {
    long number = 0;
    if (code == CURLE_COULDNT_CONNECT) curl_.easy_getinfo(easy_, CURLINFO_OS_ERRNO, &number);
    if (number != 0)
      return Unavailable("cannot connect: {}", std::generic_category().message(number));
    curl_.easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &number);
    // A server that refuses an upload need not wait for the rest of it.
    const bool refused = number >= 400 && (code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR);
    if (code != CURLE_OK && !refused) return Unavailable("{}", curl_.easy_strerror(code));
    response_.status = number;
    exchange_.Stepped();
    return OkStatus();
  }

 private:
  // An older libcurl refuses the few options that it lacks, and does well enough without them.
  void Set(CURLoption option, auto value) const { curl_.easy_setopt(easy_, option, value); }

  void Authenticate(const RemoteOptions& options) const {
    const RemoteAddress& address = options.address;
    if (!options.token.empty()) {
      Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      Set(CURLOPT_XOAUTH2_BEARER, options.token.c_str());
    } else if (!address.user.empty() || !address.password.empty()) {
      Set(CURLOPT_USERNAME, address.user.c_str());
      Set(CURLOPT_PASSWORD, address.password.c_str());
    }
    // With a file of authorities and no folder, libcurl reads them once for all connections.
    Set(CURLOPT_CAPATH, nullptr);
    if (!options.ca_file.empty()) Set(CURLOPT_CAINFO, options.ca_file.c_str());
    if (!options.certificate_file.empty()) Set(CURLOPT_SSLCERT, options.certificate_file.c_str());
  }

  void Observe() {
    Set(CURLOPT_PREREQFUNCTION, curl_prereq_callback{OnConnected});
    Set(CURLOPT_XFERINFOFUNCTION, curl_xferinfo_callback{OnProgress});
    Set(CURLOPT_WRITEFUNCTION, curl_write_callback{OnBody});
    Set(CURLOPT_NOPROGRESS, 0L);
    for (const CURLoption data : {CURLOPT_PREREQDATA, CURLOPT_XFERINFODATA, CURLOPT_WRITEDATA}) {
      Set(data, this);
    }
  }

  static int OnConnected(void* self, char*, char*, int, int) {
    static_cast<Transfer*>(self)->exchange_.Stepped();
    return CURL_PREREQFUNC_OK;
  }

  static int OnProgress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t sent) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    if (sent > transfer.sent_) transfer.exchange_.Sent(sent - std::exchange(transfer.sent_, sent));
    return 0;
  }

  static size_t OnBody(char* bytes, size_t /*always one*/, size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.response_.body.append(bytes, size);
    transfer.exchange_.Received(size);
    return size;
  }

  const HttpClient& client_;
  const Curl& curl_;
  HttpResponse& response_;
  Exchange& exchange_;
  CURL* const easy_ = curl_.easy_init();
  curl_off_t sent_ = 0;
};

HttpClient::HttpClient(const Curl& curl, const RemoteOptions& options)
    : curl_(curl), options_(options), multi_(curl.multi_init()) {
  // Without `Expect`, a large upload does not wait a round trip for permission.
  for (const char* header : {"Content-Type: application/octet-stream", "Expect:"}) {
    headers_ = curl_.slist_append(headers_, header);
  }
}

HttpClient::~HttpClient() {
  curl_.multi_cleanup(multi_);
  curl_.slist_free_all(headers_);
}

StatusOr<std::vector<HttpResponse>> HttpClient::Perform(std::span<const HttpRequest> requests,
                                                        Exchange& exchange) {
  std::vector<HttpResponse> responses(requests.size());
  std::list<Transfer> transfers;
  for (size_t started = 0; started < requests.size() || !transfers.empty();) {
    for (; started < requests.size() && transfers.size() < kConnections; ++started) {
      transfers.emplace_back(*this, requests[started], responses[started], exchange);
    }
    ASSIGN_OR_RETURN(const int wait, exchange.NextWait());
    int count = 0;
    if (curl_.multi_poll(multi_, nullptr, 0, wait, &count) != CURLM_OK ||
        curl_.multi_perform(multi_, &count) != CURLM_OK) {
      return Internal("libcurl failed");
    }
    while (const CURLMsg* done = curl_.multi_info_read(multi_, &count)) {
      const auto transfer = std::ranges::find(transfers, done->easy_handle, &Transfer::handle);
      RETURN_IF_ERROR(transfer->Finish(done->data.result));
      transfers.erase(transfer);
    }
  }
  return responses;
}

}  // namespace hlod
