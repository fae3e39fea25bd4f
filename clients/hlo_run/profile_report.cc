// A row for each step of a profile, written as JSON, as a table or as a trace.
#include "clients/hlo_run/profile_report.h"

#include <algorithm>
#include <vector>

#include <nlohmann/json.hpp>

#include "gpu/runtime/loaded_plan.h"
#include "support/text.h"

namespace hlod {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kInstructionsShown = 8;

struct Row {
  int step = 0;
  std::string name;
  int64_t runs = 0;
  double microseconds = 0;  // Of all its runs.
  double share = 0;
  uint64_t bytes = 0;  // Of one run.
  std::vector<InstructionName> instructions;

  double gigabytes_per_second() const {
    return microseconds > 0 ? 1e-3 * bytes * runs / microseconds : 0;
  }
};

// One for each step, whether or not it ran.
std::vector<Row> RowsOf(const Artifact& artifact, const Profile& profile) {
  double seconds = 0;
  for (const Profile::Total& total : profile.totals) seconds += total.seconds;
  std::vector<Row> rows;
  for (const launch::Step* step : NumberedSteps(artifact.plan)) {
    const size_t number = rows.size();
    const auto total = number < profile.totals.size() ? profile.totals[number] : Profile::Total();
    Row& row = rows.emplace_back(Row{.step = static_cast<int>(number),
                                     .name = StepName(artifact.plan, *step),
                                     .runs = total.runs,
                                     .microseconds = 1e6 * total.seconds,
                                     .share = seconds > 0 ? total.seconds / seconds : 0,
                                     .bytes = step->bytes_moved()});
    for (const uint32_t origin : step->origins()) {
      if (origin < artifact.names.size()) row.instructions.push_back(artifact.names[origin]);
    }
  }
  return rows;
}

std::string Describe(const InstructionName& instruction) {
  std::string text = Printable(instruction.name);
  if (!instruction.op_name.empty()) text += "  " + Printable(instruction.op_name);
  if (!instruction.source_file.empty()) {
    text += fmt::format("  {}:{}", Printable(instruction.source_file), instruction.source_line);
  }
  return text;
}

Json InstructionsJson(const Row& row) {
  Json list = Json::array();
  for (const InstructionName& instruction : row.instructions) {
    list.push_back({{"name", instruction.name},
                    {"op_name", instruction.op_name},
                    {"source_file", instruction.source_file},
                    {"source_line", instruction.source_line}});
  }
  return list;
}

}  // namespace

Json ProfileJson(const Artifact& artifact, const Profile& profile) {
  Json steps = Json::array();
  for (const Row& row : RowsOf(artifact, profile)) {
    if (row.runs == 0) continue;
    steps.push_back({{"step", row.step},
                     {"name", row.name},
                     {"runs", row.runs},
                     {"total_us", row.microseconds},
                     {"share", row.share},
                     {"bytes_moved", row.bytes},
                     {"gb_per_s", row.gigabytes_per_second()},
                     {"instructions", InstructionsJson(row)}});
  }
  return steps;
}

std::string ProfileTable(const Artifact& artifact, const Profile& profile) {
  std::vector<Row> rows = RowsOf(artifact, profile);
  std::ranges::sort(rows, {},
                    [](const Row& row) { return std::pair(-row.microseconds, row.step); });
  std::string table = " step    runs    total us   share   bytes a run     GB/s  name\n";
  for (const Row& row : rows) {
    if (row.runs == 0) continue;
    table += fmt::format("{:5} {:7} {:11.1f} {:6.1f}% {:13} {:8.1f}  {}\n", row.step, row.runs,
                         row.microseconds, 100 * row.share, row.bytes, row.gigabytes_per_second(),
                         Printable(row.name));
    const size_t shown = std::min(row.instructions.size(), kInstructionsShown);
    for (const InstructionName& instruction : std::span(row.instructions).first(shown)) {
      table += fmt::format("        {}\n", Describe(instruction));
    }
    if (shown < row.instructions.size()) {
      table += fmt::format("        and {} more\n", row.instructions.size() - shown);
    }
  }
  return table;
}

std::string ProfileTrace(const Artifact& artifact, const Profile& profile) {
  const std::vector<Row> rows = RowsOf(artifact, profile);
  std::string events;
  double now = 0;
  for (const Profile::Event& event : profile.events) {
    const Row& row = rows[event.step];
    Json arguments = {{"step", row.step}, {"bytes_moved", row.bytes}};
    for (const InstructionName& instruction : row.instructions) {
      arguments["instructions"].push_back(Describe(instruction));
    }
    if (!events.empty()) events += ',';
    events += JsonLine({{"name", row.name},
                        {"ph", "X"},
                        {"pid", 1},
                        {"tid", 1},
                        {"ts", now},
                        {"dur", 1e6 * event.seconds},
                        {"args", std::move(arguments)}});
    now += 1e6 * event.seconds;
  }
  return "{\"traceEvents\":[\n" + events + "]}\n";
}

std::string JsonLine(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hlod
