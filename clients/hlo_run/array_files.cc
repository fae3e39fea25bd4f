// Names, reads and writes the .npy files of a run.
#include "clients/hlo_run/array_files.h"

#include <absl/strings/ascii.h>

#include "compiler/formats/npy.h"
#include "compiler/launch/signature.h"
#include "support/diagnostic.h"
#include "support/digest.h"
#include "support/files.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFolderName = 200;

StatusOr<Literal> ReadArray(const fs::path& path, const Shape& shape) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  StatusOr<Literal> array = formats::ReadNpy(bytes, shape);
  return array.ok() ? array : Within(path.string(), array.status());
}

Status WriteArray(const fs::path& path, const Literal& array) {
  std::error_code reported_by_the_write;
  fs::create_directories(path.parent_path(), reported_by_the_write);
  return WriteFile(path, formats::WriteNpy(array));
}

fs::path NextInQueue(const fs::path& folder, const std::string& queue, int64_t& count) {
  return folder / QueueFolder(queue) / fmt::format("{}.npy", count++);
}

}  // namespace

StatusOr<std::vector<Literal>> ReadArguments(const fs::path& folder, const launch::Plan& plan) {
  std::vector<Literal> arguments;
  for (const launch::Leaf& leaf : plan.parameters()) {
    const fs::path path = folder / fmt::format("arg{}.npy", arguments.size());
    ASSIGN_OR_RETURN(arguments.emplace_back(), ReadArray(path, ShapeOf(leaf)));
  }
  const fs::path surplus = folder / fmt::format("arg{}.npy", arguments.size());
  if (std::error_code error; fs::exists(surplus, error)) {
    return WithHint(InvalidArgument("{}: the program has no such argument, as it takes {}",
                                    surplus.string(), arguments.size()),
                    "inputs are arg0.npy, arg1.npy and so on, one for each array");
  }
  return arguments;
}

Status WriteResults(const fs::path& folder, std::span<const Literal> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    RETURN_IF_ERROR(WriteArray(folder / fmt::format("out{}.npy", i), results[i]));
  }
  return OkStatus();
}

std::string QueueFolder(std::string_view queue) {
  std::string name;
  for (const char c : queue) {
    const bool plain = absl::ascii_isalnum(c) || c == '_' || c == '-';
    name += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return name.size() <= kMaxFolderName ? name : "%%" + Digest::Of(queue).Hex();
}

StatusOr<Literal> FileFeeds::Infeed(const std::string& queue, const Shape& shape) {
  if (infeed_.empty()) return WithHint(InfeedExhausted(queue), "connect it with --infeed DIR");
  const fs::path path = NextInQueue(infeed_, queue, read_[queue]);
  if (std::error_code error; !fs::exists(path, error)) {
    return WithHint(InfeedExhausted(queue),
                    fmt::format("its next array, {}, would be {}", ToString(shape), path.string()));
  }
  return ReadArray(path, shape);
}

Status FileFeeds::Outfeed(const std::string& queue, Literal array) {
  if (!outfeed_.empty()) return WriteArray(NextInQueue(outfeed_, queue, written_[queue]), array);
  ++dropped_;
  return OkStatus();
}

}  // namespace hlod
