// check_formats FILE...
//
// Checks that each module prints to text that reads back to the same fingerprint, and that a .pb
// file beside it with the same stem has that fingerprint too. A file that does not read is a
// failure.
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>

#include "compiler/formats/read.h"
#include "compiler/formats/text/printer.h"
#include "compiler/hlo/canonical.h"
#include "support/files.h"

namespace hlod {
namespace {

StatusOr<Module> Read(const std::string& name, std::string_view bytes) {
  ASSIGN_OR_RETURN(const formats::Source source, formats::DecodeSource(name, bytes));
  StatusOr<formats::ReadResult> result = formats::ReadModule(source);
  if (!result.ok()) return InvalidArgument("{}", source.Render(result.status()));
  return std::move(result->module);
}

Status CheckSame(const Module& expected, const std::string& name, std::string_view bytes) {
  ASSIGN_OR_RETURN(const Module module, Read(name, bytes));
  if (Fingerprint(Canonicalize(module)) == Fingerprint(Canonicalize(expected))) return OkStatus();
  return Internal("{}: the fingerprint differs", name);
}

Status Check(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  ASSIGN_OR_RETURN(const Module module, Read(path, text));
  RETURN_IF_ERROR(
      CheckSame(module, path + " as printed", formats::PrintModule(module, {.metadata = true})));
  const std::string proto_path = std::filesystem::path(path).replace_extension(".pb");
  if (!std::filesystem::exists(proto_path)) return OkStatus();
  ASSIGN_OR_RETURN(const std::string proto, ReadFile(proto_path));
  return CheckSame(module, proto_path, proto);
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) {
  int failures = 0;
  for (const char* path : std::span(argv + 1, argv + argc)) {
    if (const hlod::Status status = hlod::Check(path); !status.ok()) {
      fmt::print(stderr, "{}\n", hlod::Message(status));
      ++failures;
    }
  }
  fmt::print("{} of {} modules keep their fingerprint\n", argc - 1 - failures, argc - 1);
  return failures == 0 && argc > 1 ? 0 : 1;
}
