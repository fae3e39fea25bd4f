// Writes the stages of a compile into a folder, after clearing out those of the last one.
#include "clients/hloc/dump.h"

#include <filesystem>
#include <vector>

#include "support/files.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

// "07-simplify.hlo" or "52-memory.plan"
bool IsStageFile(const fs::path& path) {
  const std::string name = path.filename();
  return (path.extension() == ".hlo" || path.extension() == ".plan") &&
         name.find_first_not_of("0123456789") == 2 && name[2] == '-';
}

// Files of another version of the module would pass for stages of this one.
void RemoveEarlierDump(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> earlier;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    fs::path path = entry->path();
    if (IsStageFile(path)) earlier.push_back(path);
    if (path.extension() != ".ll") continue;
    earlier.push_back(path);
    earlier.push_back(path.replace_extension(".ptx"));
  }
  for (const fs::path& path : earlier) fs::remove(path, error);
}

}  // namespace

Status WriteDump(Session& session, const Json& params, const std::string& file, const Bytes& module,
                 const std::string& prefix) {
  ASSIGN_OR_RETURN(const Packet dump,
                   session.CallWithModule("dump", {.json = params}, file, module));
  const fs::path folder = fmt::format("{}.{}", prefix, TextOf(dump.json, "target"));
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return FailedPrecondition("cannot create {}: {}", folder.string(), error.message());
  RemoveEarlierDump(folder);

  const Json& names = Member(dump.json, "names");
  if (!names.is_array() || names.size() != dump.attachments.size()) {
    return Internal("the daemon's answer lacks the stages");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const fs::path name = names[i].is_string() ? names[i].get<std::string>() : "";
    RETURN_IF_ERROR(
        WriteFile(folder / name.filename(), dump.attachments[i].view(), Readers::kOwner));
  }
  return OkStatus();
}

}  // namespace hlod
