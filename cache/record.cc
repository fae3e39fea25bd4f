// The names of the kinds of record.
#include "cache/record.h"

namespace hlod {

std::string_view Name(RecordKind kind) {
  constexpr std::string_view kNames[kRecordKinds] = {"artifact", "kernel", "evaluation", "alias",
                                                     "note"};
  return kNames[static_cast<int>(kind) - 1];
}

}  // namespace hlod
