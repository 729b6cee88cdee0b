#pragma once

#include <unistd.h>

#include "batch/runner.h"
#include "cli/outlet.h"

namespace gpuseat::cli {

/// A running batch's messages and output, with a bar that stays on a terminal's last line, or a plain line of
/// progress now and then.
class BatchConsole {
 public:
  BatchConsole(const batch::Journal& journal, bool shows_progress)
      : journal_(journal), shows_progress_(shows_progress) {}
  BatchConsole(const BatchConsole&) = delete;
  BatchConsole& operator=(const BatchConsole&) = delete;
  ~BatchConsole() { conclude(""); }

  batch::Console hooks();
  /// From now on a reader that stalls is not waited for.
  void hurry() { hurry_ = true; }
  /// These two return once the text is written.
  void print(const std::string& text);
  void conclude(const std::string& summary);

 private:
  void say(std::string_view kind, const std::string& text);
  void clear_bar();
  void show_progress();

  const batch::Journal& journal_;
  bool shows_progress_;
  Outlet output_{STDOUT_FILENO};
  Outlet errors_{STDERR_FILENO};
  os::Stopwatch clock_;
  double next_line_ = 5;
  bool drawn_ = false;
  bool hurry_ = false;
};

}  // namespace gpuseat::cli
