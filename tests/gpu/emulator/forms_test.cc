// The check that keeps the code generator to forms that have a witness.
#include "tests/gpu/witnesses/forms.h"

#include <gtest/gtest.h>

#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

TEST(FormsTest, OnlyWhatIsListedPasses) {
  EXPECT_OK(CheckWitnessed({"shfl.sync.bfly.b32", "red.global.add.f32", "add.rn.f32"}));
  for (const char* form : {"ldmatrix.sync.aligned.m8n8.x1.shared.b16", "atom.global.inc.u32",
                           "wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16",
                           "right operand of 2-byte elements along k, swizzle 128, stride 2048"}) {
    EXPECT_THAT(CheckWitnessed({form}),
                StatusIs(StatusCode::kInternal, testing::HasSubstr("no witness vouches for")));
  }
}

}  // namespace
}  // namespace hlod
