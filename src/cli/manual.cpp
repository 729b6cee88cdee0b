#include "cli/manual.h"

#include "base/lists.h"
#include "os/files.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

constexpr std::string_view kStatus =
    ".SH EXIT STATUS\n125 when gpuseat fails or is misused. \\fBgpuseat run\\fR gives the program's own "
    "otherwise,\n"
    "and 126 and 127 as a shell does.\n";

std::string roff(std::string_view text) {
  return "\\&" + replaced(replaced(replaced(replaced(std::string(text), "\\", "\\e"), "-", "\\-"), "`", ""),
                          "~", "\\(ti");
}

std::string page_name(const Command& command) {
  return "gpuseat-" + replaced(std::string(command.name), " ", "-");
}

std::string opening(const std::string& name, std::string_view summary) {
  return sformat(".TH {} 1 \"\" \"gpuseat {}\"\n.ad l\n.SH NAME\n{} \\- {}\n", upper(name), GPUSEAT_VERSION,
                 name, roff(summary));
}

std::string option_item(const OptionSpec& option) {
  return sformat(
      ".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n{}", roff(flags_of(option)), roff(option.value), roff(option.help),
      option.reach < OptionSpec::kFlagOnly ? sformat("Also \\fB{}\\fR.\n", config::variable_name(option.name))
                                           : "");
}

std::string command_page(const Command& command) {
  std::string text = opening(page_name(command), command.summary) + ".SH SYNOPSIS\n";
  for (const std::string& line : split(command.usage, '\n')) text += roff(line) + "\n.br\n";
  for (const auto& [title, options] : option_groups(command)) {
    text += sformat(".SH {}\n", upper(title.substr(0, title.find(" ("))));
    for (const OptionSpec* option : options) text += option->help.empty() ? "" : option_item(*option);
  }
  return text + std::string(kStatus) + ".SH SEE ALSO\n.BR gpuseat (1)\n";
}

std::string main_page() {
  std::string text = opening("gpuseat", "give each process of a job its GPU, cores and memory") +
                     ".SH SYNOPSIS\n" + roff("mpirun -n 8 gpuseat run -- ./app") + "\n.br\n" +
                     roff("gpuseat COMMAND [OPTIONS]") + "\n.SH COMMANDS\n";
  for (const Command* command : public_commands())
    text += sformat(".TP\n.BR {} (1)\n{}.\n", page_name(*command), roff(command->summary));
  return text + std::string(kStatus) + ".SH FILES\n.TP\n" + roff("~/.config/gpuseat/config.toml") +
         "\nYour settings.\n.TP\n" + roff("/etc/gpuseat/site.toml") +
         "\nThe site's, unless the installation has etc/gpuseat/site.toml.\n"
         ".SH SEE ALSO\nThe manual, in share/doc/gpuseat of the installation.\n";
}

}  // namespace

std::vector<const Command*> public_commands() {
  return filtered(commands(), [](const Command* command) { return !command->summary.empty(); });
}

std::vector<const OptionSpec*> public_options(const Command& command) {
  std::vector<const OptionSpec*> options;
  for (const OptionGroup& group : option_groups(command)) append(options, group.options);
  return filtered(options, [](const OptionSpec* option) { return !option->help.empty(); });
}

std::string flags_of(const OptionSpec& option) {
  return sformat("{}--{}", option.letter == 0 ? "" : sformat("-{}, ", option.letter), option.name);
}

void write_manual(const std::string& directory) {
  const auto write = [&](std::string_view folder, std::string_view name, const std::string& text) {
    os::make_directories(sformat("{}/{}", directory, folder));
    os::write_user_file(sformat("{}/{}/{}", directory, folder, name), text);
  };
  for (const Command* command : public_commands())
    write("man/man1", page_name(*command) + ".1", command_page(*command));
  write("bash-completion/completions", "gpuseat", bash_completion());
  write("zsh/site-functions", "_gpuseat", zsh_completion());
  write("fish/vendor_completions.d", "gpuseat.fish", fish_completion());
  write("man/man1", "gpuseat.1", main_page());
}

}  // namespace gpuseat::cli
