// NVIDIA's libraries are found among a Python environment's wheels.
#include "gpu/runtime/cuda/shared_library.h"

#include <cstdlib>
#include <filesystem>
#include <string>

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "tests/util/status_matchers.h"
#include "tests/util/temporary_folder.h"

namespace hlod::cuda {
namespace {

TEST(SharedLibraryTest, FindsTheWheelsOfAnEnvironmentOnThePath) {
  static constexpr LibrarySpec kSpec = {"a library", "absent", "libwheel.so.13", "libwheel.so.12"};
  const TemporaryFolder environment;
  const std::filesystem::path wheel =
      environment.path() / "lib/python3.12/site-packages/nvidia/cu13/lib";
  std::filesystem::create_directories(wheel);
  Dl_info any_library{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "getpid"), &any_library), 0);
  std::filesystem::create_symlink(any_library.dli_fname, wheel / kSpec.cuda_13_file);
  EXPECT_EQ(NvidiaLibrary::Open(kSpec, /*cuda_13=*/true).status().code(), StatusCode::kUnavailable);

  const std::string path = std::getenv("PATH");
  setenv("PATH", (path + ":" + environment.path().string() + "/bin").c_str(), 1);
  EXPECT_OK(NvidiaLibrary::Open(kSpec, /*cuda_13=*/true).status());
  EXPECT_EQ(NvidiaLibrary::Open(kSpec, /*cuda_13=*/false).status().code(),
            StatusCode::kUnavailable);
  setenv("PATH", path.c_str(), 1);
}

}  // namespace
}  // namespace hlod::cuda
