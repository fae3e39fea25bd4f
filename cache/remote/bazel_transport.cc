// Entries in Bazel's HTTP layout: the bytes at /cas/<their digest>, and at /ac/<name> an
// ActionResult whose one output file they are. That suits servers that check both and those that
// check nothing.
#include "cache/remote/action_result.pb.h"
#include "cache/remote/http_client.h"
#include "cache/remote/transport.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// An entry up to this size, as most kernels are, is also in its ActionResult, to save a request.
constexpr size_t kInlineBytes = 64 << 10;
// A server that refuses so little, as a probe is, has another reason than its size.
constexpr size_t kAlwaysFits = 512;

std::string ActionPath(const Digest& name) { return "/ac/" + name.Hex(); }
std::string BlobPath(const Digest& digest) { return "/cas/" + digest.Hex(); }

std::string ActionResultFor(const std::string& entry, const Digest& digest) {
  bazel::ActionResult result;
  bazel::OutputFile& file = *result.add_output_files();
  file.set_path("entry");
  file.mutable_digest()->set_hash(digest.Hex());
  file.mutable_digest()->set_size_bytes(std::ssize(entry));
  if (entry.size() <= kInlineBytes) file.set_contents(entry);
  return result.SerializeAsString();
}

// Empty if the bytes are no ActionResult of ours.
bazel::OutputFile OutputFileIn(const std::string& bytes) {
  bazel::ActionResult result;
  if (!result.ParseFromString(bytes) || result.output_files_size() != 1) return {};
  return std::move(*result.mutable_output_files(0));
}

// bazel-remote's answer to a blob over its limit is the one for any bad request.
bool MayMeanTooLarge(int64_t status) { return status == 413 || status == 400; }

Status Refusal(std::string_view method, int64_t status) {
  if (status == 507) return ResourceExhausted("it is full (status 507)");
  const bool denied = status == 401 || status == 403 || status == 405;
  return (denied ? PermissionDenied : FailedPrecondition)("it answers {} with status {}", method,
                                                          status);
}

class BazelTransport final : public Transport {
 public:
  explicit BazelTransport(const RemoteOptions& options) : options_(options) {}

  StatusOr<Downloads> Get(std::span<const Digest> names, Exchange& exchange) override {
    std::vector<HttpRequest> actions(names.size());
    for (size_t i = 0; i < names.size(); ++i) actions[i].path = ActionPath(names[i]);
    ASSIGN_OR_RETURN(Downloads downloads, Download(actions, exchange));

    // A malformed ActionResult leaves an empty entry, which no reader accepts.
    std::vector<HttpRequest> blobs;
    std::vector<size_t> places;
    for (size_t i = 0; i < names.size(); ++i) {
      if (!downloads[i]) continue;
      const bazel::OutputFile file = OutputFileIn(*downloads[i]);
      downloads[i] = file.contents();
      const std::optional<Digest> digest = Digest::FromHex(file.digest().hash());
      if (!file.contents().empty() || !digest) continue;
      blobs.push_back({BlobPath(*digest)});
      places.push_back(i);
    }
    ASSIGN_OR_RETURN(Downloads entries, Download(blobs, exchange));
    for (size_t i = 0; i < places.size(); ++i) downloads[places[i]] = std::move(entries[i]);
    return downloads;
  }

  // The blobs go first, so that no ActionResult names one that has yet to arrive.
  StatusOr<int64_t> Put(std::span<const Upload> uploads, Exchange& exchange) override {
    std::vector<HttpRequest> blobs(uploads.size());
    std::vector<std::string> results(uploads.size());
    for (size_t i = 0; i < uploads.size(); ++i) {
      const Digest digest = Digest::Of(uploads[i].entry);
      blobs[i] = {BlobPath(digest), uploads[i].entry};
      results[i] = ActionResultFor(uploads[i].entry, digest);
    }
    ASSIGN_OR_RETURN(const std::vector<size_t> accepted, Store(blobs, exchange));
    const auto actions = Mapped(
        accepted, [&](size_t i) { return HttpRequest{ActionPath(uploads[i].name), results[i]}; });
    ASSIGN_OR_RETURN(const std::vector<size_t> stored, Store(actions, exchange));
    return std::ssize(stored);
  }

 private:
  StatusOr<Downloads> Download(std::span<const HttpRequest> requests, Exchange& exchange) {
    ASSIGN_OR_RETURN(std::vector<HttpResponse> responses, Perform(requests, exchange));
    Downloads bodies(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      const int64_t status = responses[i].status;
      if (status == 404 || status == 204) continue;
      if (status != 200) return Refusal("GET", status);
      bodies[i] = std::move(responses[i].body);
    }
    return bodies;
  }

  // The places of those that were not too large.
  StatusOr<std::vector<size_t>> Store(std::span<const HttpRequest> requests, Exchange& exchange) {
    ASSIGN_OR_RETURN(const std::vector<HttpResponse> responses, Perform(requests, exchange));
    std::vector<size_t> stored;
    for (size_t i = 0; i < requests.size(); ++i) {
      const int64_t status = responses[i].status;
      if (MayMeanTooLarge(status) && requests[i].body->size() > kAlwaysFits) continue;
      if (status / 100 != 2) return Refusal("PUT", status);
      stored.push_back(i);
    }
    return stored;
  }

  StatusOr<std::vector<HttpResponse>> Perform(std::span<const HttpRequest> requests,
                                              Exchange& exchange) {
    if (!client_) {
      if (!LoadCurl().ok()) {
        return FailedPrecondition("HTTP needs libcurl: {}", Message(LoadCurl().status()));
      }
      client_.emplace(*LoadCurl(), options_);
      exchange.Stepped();  // The time that loading took is not the server's.
    }
    return client_->Perform(requests, exchange);
  }

  const RemoteOptions& options_;
  std::optional<HttpClient> client_;
};

}  // namespace

std::unique_ptr<Transport> MakeBazelTransport(const RemoteOptions& options) {
  return std::make_unique<BazelTransport>(options);
}

}  // namespace hlod
