// A file as it arrives, turned into what the readers take: UTF-8 text or a binary message.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "compiler/formats/common/limits.h"
#include "support/pages.h"
#include "support/status.h"

namespace hlod::formats {

struct Source {
  std::string name;
  std::string_view contents;
  bool is_text = true;
  Input input = Input::kKept;  // Only what a message never quotes is ever discarded.
  // Holds `contents` if decoding changed them. Otherwise they are the caller's bytes.
  std::shared_ptr<const std::string> storage;

  // An error or a warning about this file, with its name, and the line quoted if it has lines.
  std::string Render(const Status& status, std::string_view severity = "error") const;
};

// Undoes gzip, zstd and the encoding that a byte-order mark names. `bytes` must outlive the result.
StatusOr<Source> DecodeSource(std::string name, std::string_view bytes,
                              const ReadLimits& limits = {});

}  // namespace hlod::formats
