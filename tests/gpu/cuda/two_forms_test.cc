// A kernel with Hopper's own instructions gets its tensor maps, and other GPUs get its portable
// form.

#include <string>
#include <vector>

#include "support/files.h"
#include "tests/gpu/cuda/mock_fixture.h"

namespace hlod {
namespace {

using testing::HasSubstr;

class TwoFormsTest : public OnMockGpu {
 protected:
  // The fixture takes bf16[64,256] and bf16[256,64] and gives their product in f32, and the first
  // negated. Never regenerate it: it stands for the artifacts of version 3 that users already have.
  void ExpectProducts(int argument_sets) {
    ASSERT_OK_AND_ASSIGN(const std::string bytes, ReadFile(FIXTURES "/two_forms_v3.hlox"));
    ASSERT_OK_AND_ASSIGN(device_, CudaDevice::Open());
    device_->set_mechanisms(mechanisms_);
    ASSERT_OK_AND_ASSIGN(const Artifact artifact, ReadArtifact(bytes, device_->sm()));
    ASSERT_OK_AND_ASSIGN(program_, HostProgram::Load(*device_, artifact, argument_sets));
    for (int run = 1; run <= 4; ++run) {
      ASSERT_OK(program_->SetArguments({{Filled({64, 256}, run), Filled({256, 64}, 3)}}));
      ASSERT_OK(program_->Run());
      ASSERT_OK_AND_ASSIGN(const std::vector<Literal> results, program_->Results());
      EXPECT_EQ(results[0].DoubleAt(64 * 64 - 1), 256 * 3 * run);
    }
  }

  static Literal Filled(const Dims& dims, double value) {
    const Literal element = Literal::FromDouble(Type::kBF16, value);
    Literal array = Literal::Uninitialized(Type::kBF16, dims);
    for (size_t at = 0; at < array.bytes().size(); at += 2)
      element.bytes().copy(&array.mutable_bytes()[at], 2);
    return array;
  }
};

TEST_F(TwoFormsTest, MapsFollowTheArgumentsInAGraph) {
  ExpectProducts(/*argument_sets=*/3);
  EXPECT_EQ(path().why_steps, "");
  EXPECT_GE(gpu_.counts["tensor maps"], 2 * 3);
}

TEST_F(TwoFormsTest, ALaterGpuRunsThePortableForm) {
  gpu_.sm = 120;
  ExpectProducts(1);
  EXPECT_THAT(path().why_ptx, HasSubstr("has instructions that only sm_90 has"));
  EXPECT_EQ(gpu_.counts["tensor maps"], 0);
}

TEST_F(TwoFormsTest, SoDoesHopperOnRequest) {
  mechanisms_.portable_kernels = true;
  ExpectProducts(1);
  EXPECT_EQ(path().why_ptx, "HLOD_PORTABLE_KERNELS is set");
  EXPECT_EQ(gpu_.counts["tensor maps"], 0);
}

}  // namespace
}  // namespace hlod
