// Numbers in seven bits a byte, as Protocol Buffers write them.
#pragma once

#include <cstdint>
#include <string>

#include <google/protobuf/io/coded_stream.h>

namespace hlod {

inline void AppendVarint(uint64_t number, std::string& out) {
  uint8_t bytes[10];
  const uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes);
  for (const uint8_t* byte = bytes; byte != end; ++byte) out += static_cast<char>(*byte);
}

}  // namespace hlod
