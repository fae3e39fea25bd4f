// time_evaluation FOLDER: evaluates module.hlo on argN.npy, writes out.npy and prints the CPU
// seconds of the quickest of three evaluations. Reading and writing are not timed.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <limits>
#include <string>

#include "compiler/eval/evaluator.h"
#include "compiler/formats/npy.h"
#include "compiler/formats/read.h"
#include "support/files.h"

namespace hlod {
namespace {

Status Measure(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(folder + "/module.hlo"));
  ASSIGN_OR_RETURN(const formats::Source source, formats::DecodeSource("module.hlo", text));
  ASSIGN_OR_RETURN(const formats::ReadResult read, formats::ReadModule(source));
  std::vector<Literal> arguments;
  for (const Shape& shape : read.module.parameter_shapes) {
    ASSIGN_OR_RETURN(const std::string bytes,
                     ReadFile(fmt::format("{}/arg{}.npy", folder, arguments.size())));
    ASSIGN_OR_RETURN(arguments.emplace_back(), formats::ReadNpy(bytes, shape));
  }
  Literal result;
  std::clock_t quickest = std::numeric_limits<std::clock_t>::max();
  for (int run = 0; run < 3; ++run) {
    result = {};
    const std::clock_t start = std::clock();
    ASSIGN_OR_RETURN(result, eval::Evaluate(read.module, arguments));
    quickest = std::min(quickest, std::clock() - start);
  }
  fmt::print("{}\n", static_cast<double>(quickest) / CLOCKS_PER_SEC);
  return WriteFile(folder + "/out.npy", formats::WriteNpy(result));
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) {
  const hlod::Status status =
      argc == 2 ? hlod::Measure(argv[1]) : hlod::InvalidArgument("usage: time_evaluation FOLDER");
  if (!status.ok()) fmt::print(stderr, "{}\n", hlod::Message(status));
  return status.ok() ? 0 : 1;
}
