// Reads the protocol buffers of an artifact, in which loops and branches may nest deeply.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>

namespace hlod {

// What a reader takes by default, and room for the loops that expansions add.
inline constexpr int kMaxNestedSteps = 1024;

inline bool ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (bytes.size() > std::numeric_limits<int>::max()) return false;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // Each level is a step, its loop or branch, and a sequence.
  stream.SetRecursionLimit(3 * kMaxNestedSteps);
  return message.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

}  // namespace hlod
