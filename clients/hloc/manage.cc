// `export`, `import`, `clear` and `stop`. The daemon opens no path that a client names, so bundles
// pass through here a piece at a time.

#include <cstdio>
#include <memory>

#include <absl/functional/function_ref.h>

#include "clients/hloc/commands.h"
#include "clients/rpc/session.h"
#include "support/files.h"

namespace hlod {
namespace {

constexpr size_t kPieceBytes = 8 << 20;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// Each returns the number of records.

StatusOr<int64_t> ExportTo(Session& session, absl::FunctionRef<Status(std::string_view)> write) {
  for (bool first = true;; first = false) {
    ASSIGN_OR_RETURN(const Packet result,
                     first ? session.Call("export") : session.CallOnce("export"));
    RETURN_IF_ERROR(write(result.Attached(Member(result.json, "piece")).value_or(Bytes()).view()));
    if (FlagOf(result.json, "last")) return IntegerOf(result.json, "records");
  }
}

// A bundle holds the constants of everything in the cache, and so is as private as that is.
StatusOr<int64_t> ExportBundle(Session& session, const std::string& path) {
  if (path == "-") return ExportTo(session, Print);
  OutputFile file(path, Readers::kOwner);
  ASSIGN_OR_RETURN(const int64_t records,
                   ExportTo(session, [&](std::string_view piece) { return file.Append(piece); }));
  RETURN_IF_ERROR(file.Commit());
  return records;
}

StatusOr<int64_t> ImportBundle(Session& session, const std::string& path) {
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "re"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) return SystemError("read " + path, NotFound);
  for (bool first = true;; first = false) {
    std::string piece(kPieceBytes, '\0');
    piece.resize(std::fread(piece.data(), 1, piece.size(), file));
    if (std::ferror(file) != 0) return SystemError("read " + path, FailedPrecondition);
    const bool last = piece.size() < kPieceBytes;
    Packet params{.json = {{"last", last}}};
    params.json["piece"] = params.Attach(Bytes(std::move(piece)));
    ASSIGN_OR_RETURN(const Packet result,
                     first ? session.Call("import", params) : session.CallOnce("import", params));
    if (last) return IntegerOf(result.json, "records");
  }
}

ExitCode ReportTransfer(const StatusOr<int64_t>& records, std::string_view verb) {
  if (records.ok()) Say(fmt::format("{} {}", verb, Counted(*records, "record")));
  return Conclude(records.status());
}

}  // namespace

ExitCode Export(Endpoint& endpoint, const Options& options) {
  Session session(endpoint, IfAbsent::kStart);
  return ReportTransfer(ExportBundle(session, options.files.front()), "exported");
}

ExitCode Import(Endpoint& endpoint, const Options& options) {
  Session session(endpoint, IfAbsent::kStart);
  return ReportTransfer(ImportBundle(session, options.files.front()), "imported");
}

ExitCode Clear(Endpoint& endpoint, const Options& /*options*/) {
  return Conclude(Session(endpoint, IfAbsent::kStart).Call("clear").status());
}

ExitCode Stop(Endpoint& endpoint, const Options& /*options*/) {
  Session session(endpoint, IfAbsent::kFail);
  const Status status = session.Call("stop").status();
  if (status.ok()) session.AwaitExit();
  return Conclude(status);
}

}  // namespace hlod
