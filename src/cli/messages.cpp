#include "cli/messages.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>

#include "base/error.h"
#include "os/files.h"
#include "os/runtime_directory.h"
#include "os/signals.h"
#include "rank/identity.h"
#include "report/table.h"

namespace gpuseat::cli {
namespace {

constexpr std::time_t kMemorySeconds = 120;
constexpr int kMostRemembered = 2000;

/// A line is MESSAGE MEMBER TIME. A member that comes twice belongs to a new launch from the same shell.
bool is_first_to_say(Strings& lines, const std::string& message, const std::string& member) {
  const std::time_t now = std::time(nullptr);
  std::erase_if(lines, [&](const std::string& line) {
    return now - static_cast<std::time_t>(to_uint64(line.substr(line.rfind(' ') + 1)).value_or(0)) >
           kMemorySeconds;
  });
  if (length(lines) > kMostRemembered) lines.erase(lines.begin(), lines.end() - kMostRemembered);
  const std::string own = sformat("{} {}", message, member);
  const auto same_message = [&](const std::string& line) { return line.starts_with(message); };
  if (std::any_of(lines.begin(), lines.end(),
                  [&](const std::string& line) { return line.starts_with(own); })) {
    std::erase_if(lines, same_message);
  }
  const bool first = std::none_of(lines.begin(), lines.end(), same_message);
  lines.push_back(sformat("{} {}", own, now));
  return first;
}

}  // namespace

Error cannot_print() {
  const bool is_closed = errno == EPIPE || errno == EBADF;
  return {"cannot write to standard output: " + errno_text(errno),
          is_closed ? "keep it open and read it to the end, or send it to a file" : "check the disk"};
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw cannot_print();
}

void print_to_errors(const std::string& text) { static_cast<void>(std::fputs(text.c_str(), stderr)); }

std::string message_line(std::string_view kind, std::string_view text) {
  // In a job or under a launcher, several nodes may write to one stream.
  static const bool names_host = [] {
    const Environment env = Environment::current();
    return !rank::find_job(env).name().empty() ||
           std::ranges::any_of(catalog::launchers(),
                               [&](const catalog::Launcher& one) { return one.shows_in(env); });
  }();
  std::string line = sformat("gpuseat: {}{}: ", names_host ? os::host_name() + ": " : "", kind);
  for (std::size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    line += report::printable(text.substr(start, end - start)) + "\n";
  }
  return line;
}

void say(std::string_view kind, std::string_view text) {
  // One write, so that lines from several ranks do not mix.
  const os::Milliseconds patience(1000);
  os::write_stream(STDERR_FILENO, message_line(kind, text), patience, os::termination_is_pending);
}

void say_once(std::string_view kind, std::string_view text, const std::string& runtime_parent) {
  const auto tag = rank::launch_tag(rank::look_around(Environment::current()));
  if (!tag) return say(kind, text);
  // What follows the first line, a log for instance, may differ from rank to rank.
  const std::string message = digest(tag->launch + std::string(text.substr(0, text.find('\n'))));
  bool settled = false;
  try {
    // Said under the lock, so that no rank can exit and bring the job down before it is out.
    os::RuntimeDirectory(runtime_parent).update_lines("said", [&](Strings& lines) {
      if (is_first_to_say(lines, message, tag->member)) say(kind, text);
      settled = true;
    });
  } catch (const Error&) {
    if (!settled) say(kind, text);
  }
}

void say_warnings(Plan& plan) {
  for (const Warning& warning : std::exchange(plan.remarks.warnings, {})) {
    if (plan.allocation.own_rank.value_or(0) == 0) say("warning", warning.text());
  }
  for (const Warning& warning : std::exchange(plan.remarks.own_warnings, {})) {
    say_once("warning", warning.text(), plan.options.runtime_parent);
  }
}

}  // namespace gpuseat::cli
