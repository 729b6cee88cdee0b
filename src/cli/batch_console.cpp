#include "cli/batch_console.h"

#include <sys/ioctl.h>

#include "cli/messages.h"
#include "report/batch_views.h"

namespace gpuseat::cli {

batch::Console BatchConsole::hooks() {
  constexpr int kPatienceMs = 20;
  return {[this](std::string_view kind, const std::string& text) { say(kind, text); },
          [this](const std::string& lines) {
            clear_bar();
            output_.add(lines);
          },
          [this] {
            if (!output_.write_some(kPatienceMs)) throw cannot_print();
            return output_.is_empty();
          },
          [this] { show_progress(); }};
}

void BatchConsole::print(const std::string& text) {
  clear_bar();
  output_.add(text);
  if (!output_.write_rest(hurry_)) throw cannot_print();
}

void BatchConsole::conclude(const std::string& summary) {
  clear_bar();
  errors_.add(summary);
  errors_.write_rest(hurry_);
}

void BatchConsole::say(std::string_view kind, const std::string& text) {
  clear_bar();
  errors_.add(message_line(kind, text));
  errors_.write_some(0);
}

void BatchConsole::clear_bar() {
  if (!std::exchange(drawn_, false)) return;
  errors_.add("\r\033[K");
  errors_.write_some(0);
}

void BatchConsole::show_progress() {
  errors_.write_some(0);
  if (!shows_progress_ || !errors_.is_empty() || !output_.is_empty()) return;
  const double now = clock_.seconds();
  if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
    errors_.add(
        sformat("\r{}\033[K", report::batch_progress(journal_, now, size.ws_col > 0 ? size.ws_col : 80)));
    errors_.write_some(0);
    drawn_ = true;
  } else if (now >= next_line_) {
    say("progress", report::batch_progress(journal_, now, 0));
    next_line_ = now + std::clamp(now / 2, 10.0, 600.0);
  }
}

}  // namespace gpuseat::cli
