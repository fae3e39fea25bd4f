// Writes a man page in roff.
#include "config/command_line/manual.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "config/command_line/text.h"
#include "support/format.h"

namespace hlod {
namespace {

// One line of text. \& keeps a leading dot from starting a request.
std::string Roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}});
}

std::string Synopsis(const std::string& words, const CommandSyntax& command) {
  std::string operands = command.commands.empty() ? "" : " COMMAND";
  for (const FlagSyntax& flag : command.flags) {
    if (flag.names.empty()) operands += " " + flag.value;
  }
  return fmt::format("\\fB{}\\fR [OPTIONS]{}\n", Roff(words), Roff(operands));
}

std::string FlagList(const CommandSyntax& command) {
  std::string page;
  for (const FlagSyntax& flag : command.flags) {
    const std::string value =
        flag.names.empty() || flag.value.empty() ? flag.value : " " + flag.value;
    page += fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", Roff(Join(flag.names, ", ")), Roff(value),
                        Roff(flag.help));
  }
  return page;
}

// A program's sections get headings of their own, and those of a command stay within its part.
std::string Notes(const CommandSyntax& command, bool headings) {
  std::string page;
  for (const absl::string_view paragraph :
       absl::StrSplit(command.notes, "\n\n", absl::SkipEmpty())) {
    std::vector<std::string> lines = absl::StrSplit(paragraph, '\n');
    const bool is_section = lines[0].ends_with(':');
    if (is_section && headings) {
      lines[0].pop_back();
      page += fmt::format(".SH {}\n", absl::AsciiStrToUpper(lines[0]));
      lines.erase(lines.begin());
      for (std::string& line : lines)
        line.erase(0, std::min<size_t>(line.find_first_not_of(' '), 2));
    } else {
      page += ".PP\n";
    }
    const std::string text = Join(lines, "\n", Roff) + "\n";
    page += is_section ? ".nf\n" + text + ".fi\n" : text;
  }
  return page;
}

}  // namespace

std::string ManPage(const CommandSyntax& program) {
  std::string page = fmt::format(".TH {} 1 \"\" \"hlod {}\"\n.nh\n.SH NAME\n{} \\- {}\n",
                                 absl::AsciiStrToUpper(program.name), HLOD_VERSION,
                                 Escaped(program.name, "-"), Escaped(program.summary, "-"));
  page += ".SH SYNOPSIS\n" + Synopsis(program.name, program) + ".SH OPTIONS\n" + FlagList(program);
  if (!program.commands.empty()) page += ".SH COMMANDS\n";
  for (const CommandSyntax& command : program.commands) {
    page += fmt::format(".SS {}\n{}.PP\n{}.\n{}{}", Roff(command.name),
                        Synopsis(program.name + " " + command.name, command), Roff(command.summary),
                        FlagList(command), Notes(command, /*headings=*/false));
  }
  return page + Notes(program, /*headings=*/true);
}

}  // namespace hlod
