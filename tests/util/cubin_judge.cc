// Runs `cuobjdump` on a cubin.
#include "tests/util/cubin_judge.h"

#include <cstdio>
#include <string>

#include <sys/mman.h>
#include <unistd.h>

#include "support/files.h"

namespace hlod {

Status JudgeCubin(std::string_view cubin) {
  const int file = memfd_create("cubin", 0);
  const bool is_written = write(file, cubin.data(), cubin.size()) == std::ssize(cubin);
  const std::string command = fmt::format(
      "PATH=~/.cache/hlod-dev/cuda/nvidia/cu13/bin:$PATH cuobjdump -elf /dev/fd/{} 2>&1", file);
  FILE* const judge = popen(command.c_str(), "re");  // NOLINT(bugprone-command-processor)
  close(file);
  if (judge == nullptr) return Internal("cannot start cuobjdump");
  const StatusOr<std::string> said = ReadFile(fmt::format("/dev/fd/{}", fileno(judge)));
  const bool has_succeeded = pclose(judge) == 0 && is_written;
  RETURN_IF_ERROR(said.status());
  // Up to sm_89, the only sign of a header that names the wrong section is the lack of a version.
  const bool is_accepted = has_succeeded && said->find("cuobjdump warning") == std::string::npos &&
                           said->find("toolkit=0.0") == std::string::npos;
  return is_accepted ? OkStatus() : Internal("cuobjdump says: {}", said->substr(0, 1000));
}

}  // namespace hlod
