// Copies between registers are dropped from PTX only where that is safe.
#include "gpu/codegen/llvm/copy_propagation.h"

#include <gtest/gtest.h>

namespace hlod {
namespace {

TEST(CopyPropagationTest, DropsCopiesWithinABlock) {
  const struct {
    std::string_view why, ptx, want;
  } cases[] = {
      {"a chain", "mov.b32 %r2, %r1;\nmov.b32 %r3, %r2;\nadd.s32 %r4, %r3, %r2;\n",
       "add.s32 %r4, %r1, %r1;\n"},
      {"guards and vectors",
       "mov.pred %p2, %p1;\nmov.b32 %r2, %r1;\n\t// begin inline asm\n"
       "@!%p2 st.global.v2.b32 [%rd1], {%r2, %r21};\n\t// end inline asm\n",
       "@!%p1 st.global.v2.b32 [%rd1], {%r1, %r21};\n"},
      {"a later block needs the copy",
       "mov.b32 %r2, %r1;\nneg.s32 %r3, %r2;\nL:\nneg.s32 %r4, %r2;\n",
       "mov.b32 %r2, %r1;\nneg.s32 %r3, %r1;\nL:\nneg.s32 %r4, %r2;\n"},
  };
  for (const auto& [why, ptx, want] : cases) EXPECT_EQ(codegen::PropagateCopies(ptx), want) << why;
}

TEST(CopyPropagationTest, KeepsACopyThatMayDiffer) {
  for (const std::string_view ptx : {
           "mov.b32 %r2, %r1;\nmov.b32 %r1, 0;\nneg.s32 %r3, %r2;\n",
           "mov.b32 %r2, %r1;\n@%p1 mov.b32 %r2, 0;\nneg.s32 %r3, %r2;\n",
           "mov.b32 %r2, %r1;\nld.global.v2.b32 {%r5, %r1}, [%rd1];\nneg.s32 %r3, %r2;\n",
           "mov.pred %p2, %p1;\nsetp.eq.s32 %p3|%p1, %r1, 0;\n@%p2 ret;\n",
           "mov.b32 %r2, %r1;\nfence.sc.gpu; mov.b32 %r1, 0;\nneg.s32 %r3, %r2;\n",
           "mov.b32 %r2, %r1;\nL: neg.s32 %r3, %r2;\n",
           "@%p1 mov.b32 %r2, %r1;\nneg.s32 %r3, %r2;\n",
           "mov.b32 %r2, %clock;\nneg.s32 %r3, %r2;\n",
           "mov.b32 {%rs1, %rs2}, %r1;\nneg.s16 %rs3, %rs2;\n",
       }) {
    EXPECT_EQ(codegen::PropagateCopies(ptx), ptx);
  }
}

}  // namespace
}  // namespace hlod
