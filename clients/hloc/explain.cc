// `explain`: puts into words why a compile would hit or miss.
#include "clients/hloc/commands.h"
#include "clients/hloc/targets.h"
#include "clients/rpc/session.h"

namespace hlod {
namespace {

// Digests are told apart by their first digits.
std::string Short(std::string_view value) {
  return Printable(Digest::FromHex(value) ? value.substr(0, 12) : value);
}

std::string Earlier(const Json& nearest) {
  const int64_t age = IntegerOf(nearest, "age_seconds");
  const std::string_view file = TextOf(nearest, "file");
  return fmt::format("{}, compiled {}", file == "-" ? "a module without a file" : Printable(file),
                     age < 1 ? "just now" : HumanSeconds(age) + " ago");
}

std::string DescribeDifference(const Json& difference, std::string_view file) {
  std::string text = "  the first difference";
  if (const int64_t line = IntegerOf(difference, "line"); line > 0) {
    text += fmt::format(", at {}:{}", file, line);
  }
  text += fmt::format(", is {}\n", Printable(TextOf(difference, "what")));
  for (const std::string_view side : {"before", "now"}) {
    if (!difference.contains(side)) continue;
    text +=
        fmt::format("    {:<8}{}\n", fmt::format("{}:", side), Printable(TextOf(difference, side)));
  }
  return text;
}

std::string DescribeMiss(const Json& result, std::string_view file) {
  const std::string_view reason = TextOf(result, "reason");
  const Json& nearest = Member(result, "nearest");
  std::string text;
  if (nearest.is_null()) {
    text = "no module like it has been compiled\n";
  } else if (reason == "module") {
    text = fmt::format("the module differs from the nearest one, {}\n{}", Earlier(nearest),
                       DescribeDifference(Member(result, "difference"), file));
  } else if (reason == "evicted") {
    text = fmt::format("it is {}, whose artifact has since left the cache\n", Earlier(nearest));
  } else {
    text = fmt::format("the module is that of {}, but the {} differs\n", Earlier(nearest), reason);
  }
  for (const Json& change : Member(result, "changes")) {
    text += fmt::format("  {} was {} and is now {}\n", TextOf(change, "name"),
                        Short(TextOf(change, "before")), Short(TextOf(change, "now")));
  }
  const int64_t kernels = IntegerOf(result, "kernels");
  const int64_t reused = IntegerOf(result, "kernels_reused");
  text += fmt::format("  {} of {} would be reused, and {} compiled\n", reused,
                      Counted(kernels, "kernel"), kernels - reused);
  if (result.contains("cache_trouble")) {
    text += fmt::format("  nothing can be stored: {}\n", TextOf(result, "cache_trouble"));
  }
  return text;
}

std::string Describe(const Json& result, std::string_view file) {
  const std::string_view cache = TextOf(result, "cache");
  const std::string why =
      cache == "hit"      ? fmt::format("it is stored under {}\n", Short(TextOf(result, "key")))
      : cache == "remote" ? "the remote cache holds it\n"
      : cache == "bypass" ? "a seed other than 0 always recompiles, and stores nothing\n"
                          : DescribeMiss(result, file);
  return fmt::format("{}: {} for {}: {}", file, cache, TextOf(result, "target"), why);
}

}  // namespace

ExitCode Explain(Endpoint& endpoint, const Options& options) {
  if (const Status status = CheckCompileParams(options.params); !status.ok())
    return UsageError(status);
  const std::string& file = options.files.front();
  Session session(endpoint, IfAbsent::kStart);
  const StatusOr<Bytes> module = session.ReadModule(file);
  if (!module.ok()) return FailOn(module.status(), options, "");
  std::string text;
  for (const Json& params : ForEachTarget(options.params)) {
    const StatusOr<Packet> result =
        session.CallWithModule("explain", {.json = params}, file, *module);
    if (!result.ok()) return FailOn(result.status(), options, module->view());
    text += options.json ? Dump(result->json) + "\n" : Describe(result->json, Printable(file));
  }
  return Conclude(Print(text));
}

}  // namespace hlod
