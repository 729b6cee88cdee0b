#include "cli/live_view.h"

#include <langinfo.h>

#include <clocale>
#include <csignal>

#include "os/signals.h"
#include "report/table.h"
#include "report/top_views.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace gpuseat::cli {
namespace {

using report::ScreenLine;

constexpr os::Milliseconds kKeyDelay{50};
constexpr int kEscape = 27;
constexpr short kAlertColours = 1;

/// The terminal in full-screen mode, given back as it was however the view ends.
class Terminal {
 public:
  Terminal() {
    // The letter set alone, so that numbers keep their points. No other thread reads the locale.
    static_cast<void>(std::setlocale(LC_CTYPE, ""));                 // NOLINT(concurrency-mt-unsafe)
    unicode_ = std::string_view(::nl_langinfo(CODESET)) == "UTF-8";  // NOLINT(concurrency-mt-unsafe)
    screen_ = ::newterm(nullptr, stdout, stdin);
    if (screen_ == nullptr) return;
    ::cbreak();
    ::noecho();
    ::curs_set(0);
    ::keypad(stdscr, true);
    ::nodelay(stdscr, true);
    ::set_escdelay(static_cast<int>(kKeyDelay.count()));
    ::start_color();
    ::use_default_colors();
    ::init_pair(kAlertColours, COLOR_RED, -1);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    if (screen_ == nullptr) return;
    ::endwin();
    ::delscreen(screen_);
  }

  [[nodiscard]] bool usable() const { return screen_ != nullptr && ::tigetstr("cup") != nullptr; }
  [[nodiscard]] bool unicode() const { return unicode_; }

 private:
  SCREEN* screen_ = nullptr;
  bool unicode_ = false;
};

void put_line(int row, const ScreenLine& line) {
  const std::array<attr_t, 4> styles{A_NORMAL, A_BOLD, A_DIM, static_cast<attr_t>(COLOR_PAIR(kAlertColours))};
  ::wmove(stdscr, row, 0);
  ::wclrtoeol(stdscr);
  ::wattrset(stdscr, static_cast<int>(styles.at(line.style)));
  ::waddstr(stdscr, line.text.c_str());
}

class View {
 public:
  explicit View(bool unicode) : unicode_(unicode) {}

  void add(std::vector<monitor::Snapshot> snapshots) { board_.add(std::move(snapshots)); }

  /// False for a key that ends the view.
  bool press(int key) {
    const int page = std::max(LINES - 2, 1);
    if (key == KEY_DOWN || key == 'j') ++first_;
    if (key == KEY_UP || key == 'k') --first_;
    if (key == KEY_NPAGE || key == ' ') first_ += page;
    if (key == KEY_PPAGE) first_ -= page;
    if (key == KEY_HOME) first_ = 0;
    if (key == 'c') chosen_compact_ = !compact_;
    return key != 'q' && key != 'Q' && key != kEscape;
  }

  void draw() {
    const int rows = std::max(LINES - 1, 1);
    const auto lay_out = [&](bool compact) {
      return report::top_lines(board_, {COLS, compact_ = compact, true, unicode_});
    };
    std::vector<ScreenLine> lines = lay_out(chosen_compact_.value_or(false));
    const bool several =
        board_.nodes().size() > 1 || (!board_.nodes().empty() && board_.nodes().front().gpus.size() > 1);
    if (!chosen_compact_ && several && length(lines) > rows) lines = lay_out(true);
    if (lines.empty()) lines.push_back({"Waiting for the first sample", ScreenLine::kFaint});
    first_ = std::clamp(first_, 0, std::max(length(lines) - rows, 0));

    for (int row = 0; row < rows; ++row)
      put_line(row, first_ + row < length(lines) ? lines[first_ + row] : ScreenLine());
    const std::string scrolling = length(lines) > rows ? sformat("   arrows: scroll ({}-{} of {})",
                                                                 first_ + 1, first_ + rows, length(lines))
                                                       : "";
    put_line(rows, {report::fitted(sformat("q: quit   c: {}{}", compact_ ? "details" : "compact", scrolling),
                                   COLS - 1),
                    ScreenLine::kFaint});
    ::wrefresh(stdscr);
  }

 private:
  report::Board board_;
  bool unicode_;
  int first_ = 0;
  bool compact_ = false;
  std::optional<bool> chosen_compact_;
};

}  // namespace

bool show_live(monitor::Feed& feed) {
  const Terminal terminal;
  if (!terminal.usable()) return false;
  const os::HeldSignals endings({SIGINT, SIGTERM, SIGHUP});
  View view(terminal.unicode());
  view.draw();
  while (!feed.ended() && endings.take().empty()) {
    auto snapshots = feed.next(os::Deadline(kKeyDelay));
    bool changed = snapshots.has_value();
    if (snapshots) view.add(std::move(*snapshots));
    // A change of size comes as a key too.
    for (int key = 0; (key = ::wgetch(stdscr)) != ERR; changed = true) {
      if (!view.press(key)) return true;
    }
    if (changed) view.draw();
  }
  return true;
}

}  // namespace gpuseat::cli
