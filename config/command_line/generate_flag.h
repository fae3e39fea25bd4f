// `--generate`, with which a program prints its own man page or shell completions. Only the files
// with a `main` include this, since CLI11 is slow to compile.
#pragma once

#include <concepts>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "config/command_line/manual.h"

namespace hlod {

inline constexpr char kGenerateFlag[] = "--generate";

inline FlagSyntax SyntaxOf(const CLI::Option& option) {
  FlagSyntax flag = {.help = option.get_description()};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (!option.get_envname().empty()) flag.help += " (also $" + option.get_envname() + ")";
  if (flag.names.empty()) {
    flag.value = option.get_name() + (option.get_items_expected_max() > 1 ? "..." : "");
  } else if (option.get_items_expected_max() > 0) {
    // CLI11 follows the type with its checks: TEXT:{gpu,emulator}.
    const std::string type = option.get_type_name();
    const size_t set = type.find(":{");
    flag.value =
        set == std::string::npos
            ? type.substr(0, type.find(':'))
            : CLI::detail::find_and_replace(type.substr(set + 2, type.size() - set - 3), ",", "|");
    if (flag.value.find('|') != std::string::npos)
      flag.choices = CLI::detail::split(flag.value, '|');
  }
  return flag;
}

inline CommandSyntax SyntaxOf(const CLI::App& app) {
  CommandSyntax command = {app.get_name(), app.get_description(), app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    if (!option->get_group().empty()) command.flags.push_back(SyntaxOf(*option));
  }
  for (const CLI::App* each : app.get_subcommands(nullptr)) {
    command.commands.push_back(SyntaxOf(*each));
  }
  return command;
}

// Newer releases of CLI11 would fill its lines anew, as if they were one paragraph.
void KeepFooterAsWritten(std::derived_from<CLI::App> auto& app) {
  if constexpr (requires { app.get_formatter()->enable_footer_formatting(false); }) {
    app.get_formatter()->enable_footer_formatting(false);
  }
}

// Like --version, it ends the parse with a message for standard output.
inline void AddGenerateFlag(CLI::App& app) {
  const auto generate = [&app](const std::string& what) {
    const auto write = what == "man" ? ManPage : what == "bash" ? BashCompletion : ZshCompletion;
    throw CLI::CallForVersion(write(SyntaxOf(app)), 0);
  };
  app.add_option_function<std::string>(kGenerateFlag, generate,
                                       "Print the man page, or completions for a shell")
      ->check(CLI::IsMember({"man", "bash", "zsh"}))
      ->trigger_on_parse();
}

}  // namespace hlod
