// Sets spdlog up for a file, a terminal or the journal.
#include "daemon/jobs/log.h"

#include <algorithm>
#include <memory>

#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/system/places.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod {
namespace {

constexpr size_t kLogFileBytes = 4 << 20;

struct LevelInfo {
  spdlog::level::level_enum spdlog_level;
  std::string_view journal_prefix;
};
constexpr LevelInfo kLevels[] = {{spdlog::level::debug, "<7>"},
                                 {spdlog::level::info, "<6>"},
                                 {spdlog::level::warn, "<4>"},
                                 {spdlog::level::err, "<3>"}};

bool to_journal = false;

bool StandardErrorIsJournal() {
  struct stat info{};
  return fstat(STDERR_FILENO, &info) == 0 &&
         EnvironmentVariable("JOURNAL_STREAM") == fmt::format("{}:{}", info.st_dev, info.st_ino);
}

spdlog::sink_ptr MakeSink(const std::string& file) {
  try {
    if (!file.empty()) {
      using Sink = spdlog::sinks::rotating_file_sink_mt;
      for (const size_t age : {0, 1}) MakePrivate(Sink::calc_filename(file, age)).IgnoreError();
      return std::make_shared<Sink>(file, kLogFileBytes, 1);
    }
  } catch (const spdlog::spdlog_ex& error) {
    fmt::print(stderr, "hlod: {}\n", error.what());
  }
  return std::make_shared<spdlog::sinks::stderr_sink_mt>();
}

}  // namespace

void StartLogging(std::string_view level, const std::string& file) {
  to_journal = file.empty() && StandardErrorIsJournal();
  auto logger = std::make_shared<spdlog::logger>("hlod", MakeSink(file));
  logger->set_pattern(to_journal ? "%v" : "%Y-%m-%d %T.%e %l: %v");
  logger->set_level(spdlog::level::from_str(std::string(level)));
  logger->flush_on(spdlog::level::debug);
  spdlog::set_default_logger(std::move(logger));
}

bool Logger::enabled() const {
  return spdlog::should_log(kLevels[static_cast<int>(level)].spdlog_level);
}

void Logger::Write(std::string message) const {
  const LevelInfo& info = kLevels[static_cast<int>(level)];
  std::ranges::replace_if(message, [](unsigned char c) { return c < ' '; }, ' ');
  message = Printable(message);
  if (to_journal) message.insert(0, info.journal_prefix);
  spdlog::default_logger_raw()->log(info.spdlog_level, spdlog::string_view_t(message));
}

}  // namespace hlod
