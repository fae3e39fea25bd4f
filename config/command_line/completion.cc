// Writes completions for bash and zsh.
#include <algorithm>

#include <absl/strings/str_replace.h>

#include "config/command_line/manual.h"
#include "config/command_line/text.h"
#include "support/format.h"

namespace hlod {
namespace {

// As one word of a shell.
std::string Quoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string FunctionName(const CommandSyntax& program) {
  return "_" + absl::StrReplaceAll(program.name, {{"-", "_"}});
}

// A program's own flags also serve after a command.
std::vector<FlagSyntax> FlagsOf(const CommandSyntax& command, const CommandSyntax& program) {
  std::vector<FlagSyntax> flags = command.flags;
  for (const FlagSyntax& flag : program.flags) {
    if (std::ranges::count(flags, flag.names, &FlagSyntax::names) == 0) flags.push_back(flag);
  }
  return flags;
}

// Sets `words` to what may come next. If there are none, bash completes a file's name.
std::string BashCase(const std::string& label, const CommandSyntax& command,
                     const CommandSyntax& program) {
  std::string text = fmt::format("    {})\n      case $previous in\n", Quoted(label));
  std::vector<std::string> names;
  for (const FlagSyntax& flag : FlagsOf(command, program)) {
    names.insert(names.end(), flag.names.begin(), flag.names.end());
    if (flag.names.empty() || flag.value.empty()) continue;
    text += fmt::format("        {}) words={} ;;\n", Join(flag.names, "|"),
                        Quoted(Join(flag.choices, " ")));
  }
  return text +
         fmt::format("        *) [[ $current == -* ]] && words={} || words={} ;;\n      esac ;;\n",
                     Quoted(Join(names, " ")),
                     Quoted(Join(command.commands, " ", &CommandSyntax::name)));
}

// What zsh's _arguments takes.
std::string ZshSpecifications(const std::vector<FlagSyntax>& flags) {
  std::string text;
  for (const FlagSyntax& flag : flags) {
    const std::string action =
        flag.choices.empty() ? "_files" : fmt::format("({})", Join(flag.choices, " "));
    const std::string value =
        flag.value.empty() ? "" : fmt::format(":{}:{}", Escaped(flag.value, ":\\"), action);
    if (flag.names.empty()) text += " \\\n    " + Quoted("*" + value);
    for (const std::string& name : flag.names) {
      text +=
          " \\\n    " + Quoted(fmt::format("*{}[{}]{}", name, Escaped(flag.help, "[]:\\"), value));
    }
  }
  return text;
}

}  // namespace

std::string BashCompletion(const CommandSyntax& program) {
  std::string cases = BashCase("", program, program);
  for (const CommandSyntax& command : program.commands) {
    cases += BashCase(command.name, command, program);
  }
  return fmt::format(
      R"bash({function}() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local commands={commands} command= word words=
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ -z $command && " $commands " == *" $word "* ]] && command=$word
  done
  case $command in
{cases}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F {function} {program}
)bash",
      fmt::arg("function", FunctionName(program)), fmt::arg("program", program.name),
      fmt::arg("commands", Quoted(Join(program.commands, " ", &CommandSyntax::name))),
      fmt::arg("cases", cases));
}

std::string ZshCompletion(const CommandSyntax& program) {
  const std::string start = fmt::format(
      "#compdef {}\n\nlocal context state state_descr line\n"
      "local -A opt_args\n_arguments{}",
      program.name, ZshSpecifications(program.flags));
  if (program.commands.empty()) return start + "\n";
  std::string commands;
  std::string cases;
  for (const CommandSyntax& command : program.commands) {
    commands += "\n    " + Quoted(command.name + ":" + command.summary);
    cases += fmt::format("  command_flags:{}) _arguments{} ;;\n", command.name,
                         ZshSpecifications(FlagsOf(command, program)));
  }
  return fmt::format(R"zsh({} \
    '1:command:->command' '*::flags:->command_flags' && return

local -a commands=({})
case $state:$line[1] in
  command:*) _describe command commands ;;
{}esac
)zsh",
                     start, commands, cases);
}

}  // namespace hlod
