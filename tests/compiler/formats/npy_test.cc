// .npy files are read and written as NumPy does.
#include "compiler/formats/npy.h"

#include <gtest/gtest.h>

#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using namespace std::string_literals;

std::string Npy(std::string_view descr, std::string_view shape, const std::string& data,
                bool fortran_order = false, char version = 1) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                         descr, fortran_order ? "True" : "False", shape);
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

TEST(NpyTest, WritesWhatNumPyWrites) {
  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  EXPECT_EQ(
      WriteNpy(LiteralOrDie("s16[2] {1, -2}")),
      "\x93NUMPY\1\0v\0"s + header + std::string(117 - header.size(), ' ') + "\n\1\0\xFE\xFF"s);
}

TEST(NpyTest, ReadsEveryVariant) {
  const struct {
    std::string bytes;
    std::string_view want;
  } kCases[] = {
      {Npy("|u1", "(2, 3)", "\1\2\3\4\5\6", /*fortran_order=*/true), "u8[2,3] {{1,3,5}, {2,4,6}}"},
      {Npy(">i2", "(2,)", "\0\1\1\0"s, false, /*version=*/2), "s16[2] {1, 256}"},
      {Npy(">c8", "()", "\x3F\x80\0\0\x40\0\0\0"s, false, /*version=*/3), "c64[] (1, 2)"},
      {Npy("<V2", "(1L,)", "\x80\x3F"), "bf16[1] {1}"},
      {Npy("|V1", "(2,)", "\xFF\x07"), "s4[2] {-1, 7}"},
      {Npy("|b1", "(2,)", "\0\xFF"s), "pred[2] {false, true}"},
      {Npy("<f4", "(0, 3)", ""), "f32[0,3] {}"},
  };
  for (const auto& [bytes, text] : kCases) {
    const Literal want = LiteralOrDie(text);
    EXPECT_THAT(ReadNpy(bytes, want.shape()), IsOkAndHolds(want));
    EXPECT_THAT(ReadNpy(WriteNpy(want), want.shape()), IsOkAndHolds(want));
  }
  EXPECT_THAT(ReadNpy(Npy("|i1", "(1,)", "\1"), ShapeOrDie("s8[<=4]")),
              IsOkAndHolds(LiteralOrDie("s8[1] {1}")));
}

TEST(NpyTest, NamesEachFault) {
  const struct {
    std::string bytes, message;
  } kCases[] = {
      {"1,2\n", "this is not a .npy file"},
      {Npy("<i2", "(2,)", "").substr(0, 20), "the .npy header is cut short"},
      {Npy("<i2", "[2]", ""), "the .npy header is malformed: expected `(`, found `[`"},
      {Npy("<f8", "(2,)", ""), "the array has dtype `<f8`, but s16 is `<i2`"},
      {Npy("<i2", "(2, 1)", "1234"), "the array has shape (2, 1), but s16[2] is expected"},
      {Npy("<i2", "(1,)", "12"), "the array has shape (1), but s16[2] is expected"},
      {Npy("<i2", "(2,)", "123"), "the .npy file holds 3 bytes of data, but s16[2] takes 4"},
  };
  for (const auto& [bytes, message] : kCases) {
    EXPECT_THAT(ReadNpy(bytes, ShapeOrDie("s16[2]")),
                StatusIs(StatusCode::kInvalidArgument, message));
  }
  EXPECT_THAT(
      ReadNpy(Npy("<i2", "(2,)", "1234", false, /*version=*/4), ShapeOrDie("s16[2]")),
      StatusIs(StatusCode::kUnimplemented, "the .npy file has version 4; hlod reads 1 to 3"));
}

}  // namespace
}  // namespace hlod::formats
