// The library call that a kLibraryCall instruction stands for.
#pragma once

#include <tuple>

#include "compiler/hlo/module.h"
#include "compiler/launch/library_call.pb.h"

namespace hlod {

// The IR knows nothing of libraries, so the instruction holds the message as bytes.
inline Attributes CallAttributes(const launch::LibraryCall& call) {
  return Attributes().SetBytes(Attr::kLibraryCall, call.SerializeAsString());
}

// Empty for any other instruction.
inline launch::LibraryCall LibraryCallOf(const Instruction& instruction) {
  launch::LibraryCall call;
  std::ignore = call.ParseFromString(instruction.attributes.bytes(Attr::kLibraryCall));
  return call;
}

}  // namespace hlod
