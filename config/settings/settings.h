// The daemon's settings. Each member is a key of the TOML file; docs/daemon.md describes them.
// None of them bears on what a job produces, so none is part of a cache key.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/status.h"

namespace hlod {

// Sizes are in bytes and times in seconds.
struct Settings {
  std::string socket;
  std::string cache_dir;
  int64_t max_cache_size = int64_t{20} << 30;
  std::string default_target = "sm_80";
  std::string group;
  std::string log_level = "info";

  std::string remote;  // A URL, which may hold a password.
  std::string remote_prefix = "hlod";
  bool remote_read_only = false;
  double remote_timeout = 0.25;
  double remote_pause = 5;
  std::string remote_password_file;
  std::string remote_token_file;
  std::string remote_secret_file;
  std::string remote_ca_file;
  std::string remote_certificate_file;

  int64_t workers = 0;  // One for each core.
  int64_t worker_memory = int64_t{16} << 30;
  int64_t worker_niceness = 10;
  double worker_timeout = 240;

  double deadline = 600;
  double idle_timeout = 1800;
  double warm_after = 60;
  double drain_timeout = 30;
  double stall_timeout = 60;

  int64_t max_connections = 4096;
  int64_t max_queued_jobs = 4096;
  int64_t max_line_size = int64_t{256} << 20;
  int64_t max_buffered_size = int64_t{6} << 30;

  int64_t max_module_size = int64_t{2} << 30;
  int64_t max_nesting = 1000;
  int64_t max_evaluation_size = int64_t{4} << 30;
  double max_evaluation_seconds = 60;
};

inline constexpr int64_t kMaxWorkers = 1024;

// Errors have a place, and a misspelt key gets a suggestion. Paths may start with `~`, and relative
// ones start from `folder`.
StatusOr<Settings> ParseSettings(std::string_view toml, const std::string& folder = "");

// "4096", "512M", "1.5G", "20GiB". Units are powers of 1,024.
StatusOr<int64_t> ParseSize(std::string_view text);

}  // namespace hlod
