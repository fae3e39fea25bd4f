// What the tests of the readers share.
#pragma once

#include <string>
#include <string_view>

#include "compiler/formats/read.h"
#include "compiler/hlo/canonical.h"
#include "support/files.h"

namespace hlod::formats {

inline StatusOr<Module> Read(std::string_view bytes, const ReadLimits& limits = {}) {
  ASSIGN_OR_RETURN(const Source source, DecodeSource("m.hlo", bytes, limits));
  ASSIGN_OR_RETURN(ReadResult result, ReadModule(source, limits));
  return std::move(result.module);
}

inline std::string KeyOf(const Module& module) { return Fingerprint(Canonicalize(module)).Hex(); }

inline StatusOr<std::string> ReadKey(std::string_view bytes) {
  ASSIGN_OR_RETURN(const Module module, Read(bytes));
  return KeyOf(module);
}

inline std::string DataFile(std::string_view name) {
  return ReadFile(fmt::format("{}/{}", DATA_DIR, name)).value();
}

inline std::string Repeat(std::string_view text, int count) {
  std::string out;
  for (int i = 0; i < count; ++i) out += text;
  return out;
}

}  // namespace hlod::formats
