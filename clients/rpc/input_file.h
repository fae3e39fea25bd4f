// The files that a client sends to the daemon.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "cache/record.h"
#include "support/status.h"

namespace hlod {

// A file's bytes; "-" is standard input. A very large file is mapped. `check_size` hears of
// each size that the file is known to reach, before that much is read, and may refuse it.
using SizeCheck = std::function<Status(int64_t bytes)>;
StatusOr<Bytes> ReadBytes(const std::string& path, const SizeCheck& check_size = nullptr);

// If the bytes are a mapped file, they take no memory until they are next read.
void Evict(const Bytes& bytes);

}  // namespace hlod
