// Packets, errors and parts survive the wire, and peers get the right access.
#include "daemon/protocol/packet.h"

#include <algorithm>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/protocol/errors.h"
#include "daemon/protocol/parts.h"
#include "daemon/server/listener.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

using testing::ElementsAre;

// Each packet as its JSON and its attachments, or an error's name.
std::vector<std::string> ReadInSteps(std::string_view stream, size_t step) {
  PacketReader reader;
  std::vector<std::string> seen;
  while (true) {
    const StatusOr<std::optional<Packet>> next = reader.Next();
    if (!next.ok()) {
      seen.emplace_back(ErrorName(next.status()));
    } else if (next->has_value()) {
      seen.push_back(Dump((*next)->json));
      for (const Bytes& bytes : (*next)->attachments)
        seen.back() += fmt::format("<{}>", bytes.view());
    } else if (stream.empty()) {
      return seen;
    } else {
      const std::span<char> room = reader.Room();
      const size_t count = stream.copy(room.data(), std::min(step, room.size()));
      stream.remove_prefix(count);
      reader.Filled(count);
    }
  }
}

TEST(PacketTest, WhereTheStreamIsCutDoesNotMatter) {
  const std::string large(100'000, 'x');
  const std::string stream = fmt::format(
      "{{\"attachments\":[3,0,2],\"a\":1}}\n{{\n}}\n\n\r\n{{broken\n\"{0}\"\n"
      "{{\"attachments\":[100000]}}\n{0}2\n",
      large);
  for (const size_t step : {1, 2, 7, 4096, 1 << 20}) {
    EXPECT_THAT(ReadInSteps(stream, step), ElementsAre("{\"a\":1}<{\n}><><\n\n>", "parse_error",
                                                       '"' + large + '"', "{}<" + large + ">", "2"))
        << step;
  }
}

TEST(PacketTest, AnErrorKeepsItsCodePlaceAndHint) {
  const Status sent = WithHint(At({3, 14}, Unimplemented("no `{}`", "fft")), "wait");
  const Json json = ErrorToJson(sent);
  EXPECT_EQ(Dump(json),
            R"({"code":-32002,"data":{"column":14,"hint":"wait","line":3,"name":"unimplemented"},)"
            R"("message":"no `fft`"})");
  EXPECT_EQ(ErrorFromJson(json).code(), StatusCode::kUnimplemented);
  EXPECT_EQ(Render(ErrorFromJson(json), "f", ""), Render(sent, "f", ""));
  EXPECT_EQ(ErrorName(ErrorFromJson("nonsense")), "internal");
}

TEST(PartsTest, OnlyWholePartsUnpack) {
  const Bytes packed = PackParts({{"ptx", ""}});
  const auto parts = UnpackParts(packed);
  ASSERT_EQ(parts->size(), 2);
  EXPECT_EQ(parts->front().view(), "ptx");
  for (const size_t size : {1, 8, 10, 12, 18})
    EXPECT_FALSE(UnpackParts(packed.Slice(0, size))) << size;
}

TEST(AccessTest, TheOwnerAndRootManageAndTheGroupIsServed) {
  EXPECT_EQ(AccessOf({.user = 1000}, 1000, std::nullopt), Access::kOwner);
  EXPECT_EQ(AccessOf({.user = 0}, 1000, std::nullopt), Access::kOwner);
  EXPECT_EQ(AccessOf({.user = 1001, .groups = {7, 50}}, 1000, 50), Access::kMember);
  EXPECT_EQ(AccessOf({.user = 1001, .groups = {7}}, 1000, 50), Access::kNone);
  EXPECT_EQ(AccessOf({.user = 1001, .groups = {0}}, 1000, std::nullopt), Access::kNone);
}

}  // namespace
}  // namespace hlod
