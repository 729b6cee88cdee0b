#include <cmath>

#include "report/figures.h"
#include "report/table.h"
#include "report/top_views.h"

namespace gpuseat::report {
namespace {

std::string starving_text(const monitor::GpuView& view) {
  const Strings names = monitor::unlike_clients(view);
  if (names.empty()) return "";
  return sformat("{} share MPS and can starve each other: start each with --share 50",
                 printable(join(names, " and ")));
}

using monitor::GpuView;
using monitor::ProcessView;
using monitor::Snapshot;
using History = std::deque<gpu::Values>;
using enum ScreenLine::Style;

constexpr std::size_t kLongestHistory = 200;
constexpr double kLongIdleSeconds = 60;
constexpr int kMostWaitersShown = 10;
constexpr std::string_view kUnreservedMark = "used but not reserved";
constexpr int kLabelWidth = 17;
constexpr int kNarrowestCell = 36;
constexpr std::array kGauges{gpu::kSm,   gpu::kOccupancy, gpu::kBandwidth, gpu::kUtilisation,
                             gpu::kFp32, gpu::kFp64,      gpu::kTensor,    gpu::kMemoryUsed};
constexpr std::array kBlocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
constexpr std::array kPlainBlocks{"_", ".", "-", "=", "+", "*", "%", "#"};

std::optional<double> percent_of(const gpu::Values& values, gpu::Quantity metric) {
  if (metric != gpu::kMemoryUsed) return values.at(metric);
  const auto used = values[gpu::kMemoryUsed];
  const auto total = values[gpu::kMemoryTotal];
  return used && total && *total > 0 ? std::optional(100 * *used / *total) : std::nullopt;
}

std::string throttling(const gpu::Values& values) {
  Strings causes;
  for (const gpu::Quantity cause : gpu::kSlowdowns) {
    if (values.at(cause) > 0) causes.emplace_back(gpu::kMetrics.at(cause).title);
  }
  return join(causes, " and ");
}

/// Without the program's directory, which would leave no room for its arguments.
std::string short_command(const std::string& command) {
  return command.starts_with('\'') ? command : command.substr(command.rfind('/', command.find(' ')) + 1);
}

Strings process_row(const ProcessView& process) {
  const std::string command = process.command.empty() ? process.name : short_command(process.command);
  return {std::to_string(process.on_gpu.pid),
          process.user.empty() ? "-" : process.user,
          process.rank ? std::to_string(*process.rank) : "",
          process.cpus.empty() ? "-" : process.cpus.list(),
          process.place == monitor::Nearness::kUnknown ? "-" : place_name(process.place),
          percent_text(process.cpu_percent),
          memory_text(process.on_gpu.memory_mib),
          role_name(process.on_gpu.role),
          process.seconds ? duration_text(*process.seconds) : "-",
          process.name.empty() ? "(ended, or outside this container)" : command};
}

std::string time_so_far(const monitor::Claim& claim, double now) {
  return duration_text(std::max(now - claim.since, 0.0));
}

std::string idle_mark(const GpuView& view) {
  if (!view.idle_seconds) return "";
  return "reserved but idle" +
         (view.idle_seconds >= kLongIdleSeconds ? " for " + duration_text(*view.idle_seconds) : "");
}

std::string loan_mark(const GpuView& view) {
  const auto lender = std::ranges::find_if(view.holders, &monitor::Claim::lent);
  if (lender == view.holders.end()) return "";
  return sformat("lent by {} while idle, for {} so far", lender->user, duration_text(lender->lent_seconds));
}

std::string unreserved_mark(const GpuView& view) {
  Strings users;
  for (const ProcessView& process : view.processes.value_or(std::vector<ProcessView>())) {
    if (process.unreserved) intern(users, process.user.empty() ? "an unknown user" : process.user);
  }
  return users.empty() ? "" : sformat("{}, by {}", kUnreservedMark, join(users, " and "));
}

/// Where nobody reserves, to use a GPU without a reservation is no fault.
bool takes_turns(const Snapshot& node) {
  return !node.waiters.empty() ||
         std::ranges::any_of(node.gpus, [](const GpuView& view) { return !view.holders.empty(); });
}

class Screen {
 public:
  Screen(const Board& board, const TopLayout& layout) : board_(board), layout_(layout) {}

  std::vector<ScreenLine> draw() {
    for (const Snapshot& node : board_.nodes()) {
      if (!lines_.empty()) add("");
      add(sformat("{}  {}  {}", printable(node.host), counted(node.gpus.size(), "GPU"), time_text(node.time)),
          kHeading);
      add_text(node.problem, "", kAlert);
      add_text(node.ledger_problem, "", kAlert);
      if (layout_.compact) {
        draw_compact(node);
      } else {
        for (const GpuView& view : node.gpus) draw_gpu(node, view);
      }
      draw_waiters(node);
    }
    return lines_;
  }

 private:
  void add(const std::string& text, ScreenLine::Style style = kPlain) {
    std::string line = fitted(text, layout_.width);
    line.erase(line.find_last_not_of(' ') + 1);
    lines_.push_back({line, style});
  }

  void add_text(const std::string& text, const std::string& indent, ScreenLine::Style style) {
    for (const std::string& line : wrapped(words(printable(text)), " ", layout_.width - length(indent)))
      add(indent + line, style);
  }

  /// `alerts` are the rows, counted without the heading, that stand out.
  void add_table(const std::vector<Strings>& rows, const std::string& indent, const Ints& alerts) {
    if (rows.size() < 2) return;
    const Strings lines = split(aligned(rows), '\n');
    for (int row = 0; row < length(rows); ++row)
      add(indent + lines[row], row == 0 ? kFaint : (holds(alerts, row - 1) ? kAlert : kPlain));
  }

  /// A gap stands for unknown, and the lowest mark for zero.
  [[nodiscard]] std::string sparkline(const History& history, gpu::Quantity metric, int width) const {
    std::string marks;
    for (int i = std::max(length(history) - width, 0); layout_.history && i < length(history); ++i) {
      const auto percent = percent_of(history[i], metric);
      const auto level =
          static_cast<std::size_t>(std::lround(std::clamp(percent.value_or(0), 0.0, 100.0) * 7 / 100));
      marks += percent ? (layout_.unicode ? kBlocks : kPlainBlocks).at(level) : " ";
    }
    return marks;
  }

  void draw_gauges(const GpuView& view, const History& history) {
    const int room = layout_.width - 2;
    const int fitting = room / (layout_.history ? kNarrowestCell : kLabelWidth + 4);
    const int columns = fitting >= 4 ? 4 : std::clamp(fitting, 1, 2);
    const int cell = layout_.history ? room / columns : kLabelWidth + 4;
    const int rows = length(kGauges) / columns;
    for (int row = 0; row < rows; ++row) {
      std::string text = "  ";
      for (int column = 0; column < columns; ++column) {
        const gpu::Quantity metric = kGauges.at(column * rows + row);
        text += fitted(sformat("{:<12}{:>4} {}", gpu::kMetrics.at(metric).title,
                               percent_text(percent_of(view.values, metric)),
                               sparkline(history, metric, cell - kLabelWidth - 2)),
                       cell);
      }
      add(text);
    }
  }

  void draw_turns(const Snapshot& node, const GpuView& view) {
    for (const monitor::Claim& holder : view.holders) {
      add(printable(sformat(
          "  {}{} by {} for {}{}, as request {}: {}", holder.gpus == 1 ? "" : holder.amount + " ",
          holder.background ? "used in the background" : "reserved", holder.user,
          time_so_far(holder, node.time), holder.time_limit ? " of " + duration_text(*holder.time_limit) : "",
          holder.id, short_command(holder.command))));
    }
    Strings waiting;
    for (const monitor::Claim& waiter : node.waiters) {
      if (!holds(waiting, waiter.user) && holds(view.waiters, waiter.id)) waiting.push_back(waiter.user);
    }
    if (!waiting.empty())
      add_text(
          sformat("wanted by {} ({})", join(waiting, ", "), counted(view.waiters.size(), "waiting request")),
          "  ", kPlain);
    add_text(loan_mark(view), "  ", kPlain);
    add_text(idle_mark(view), "  ", kAlert);
    add_text(unreserved_mark(view), "  ", takes_turns(node) ? kAlert : kFaint);
  }

  void draw_waiters(const Snapshot& node) {
    if (node.waiters.empty()) return;
    std::vector<Strings> rows{{"WAITING", "USER", "WANTS", "FOR", "COMMAND", "WHY"}};
    for (int i = 0; i < std::min(length(node.waiters), kMostWaitersShown); ++i) {
      const monitor::Claim& waiter = node.waiters[i];
      rows.push_back({waiter.id, waiter.user, waiter.amount, time_so_far(waiter, node.time),
                      std::string(trim(fitted(printable(short_command(waiter.command)), 24))),
                      waiter.reason});
    }
    add("");
    add_table(rows, "", {});
    if (length(node.waiters) > kMostWaitersShown)
      add(sformat("and {} more: see `gpuseat queue`", length(node.waiters) - kMostWaitersShown), kFaint);
  }

  void draw_gpu(const Snapshot& node, const GpuView& view) {
    const History& history = board_.history(node.host, view.gpu);
    const gpu::Values& values = view.values;
    add("");
    add(sformat("GPU {}  {}  {}", view.gpu.label(), printable(view.gpu.model), view.gpu.at.pci), kHeading);
    draw_gauges(view, history);
    const Strings facts{sformat("memory {} of {}", memory_text(values[gpu::kMemoryUsed]),
                                memory_text(values[gpu::kMemoryTotal])),
                        sformat("power {} of {}", amount_text(values[gpu::kPower], "W"),
                                amount_text(values[gpu::kPowerLimit], "W")),
                        "PCIe in " + amount_text(values[gpu::kPcieIn], "MiB/s"),
                        "out " + amount_text(values[gpu::kPcieOut], "MiB/s")};
    for (const std::string& line : wrapped(facts, "   ", layout_.width - 2)) add("  " + line);
    if (const std::string causes = throttling(values); !causes.empty())
      add_text("throttled by " + causes, "  ", kAlert);
    if (const double takers = monitor::turn_takers(values).value_or(0); takers > 1)
      add_text(sformat("time-sliced: {:.0f} take turns on this GPU; under MPS they could run side by side",
                       takers),
               "  ", kAlert);
    add_text(starving_text(view), "  ", kAlert);
    add_text(view.problem, "  ", kAlert);
    draw_turns(node, view);
    if (!view.processes) return add("  processes unknown", kFaint);
    if (view.processes->empty()) return add("  no processes", kFaint);
    draw_processes({&view}, "  ");
  }

  void draw_processes(const std::vector<const GpuView*>& views, const std::string& indent) {
    std::vector<Strings> rows{
        {"GPU", "PID", "USER", "RANK", "CPUS", "PLACE", "CPU", "MEMORY", "MPS", "TIME", "COMMAND"}};
    Ints far;
    for (const GpuView* view : views) {
      for (const ProcessView& process : view->processes.value_or(std::vector<ProcessView>())) {
        if (process.place == monitor::Nearness::kFar) far.push_back(length(rows) - 1);
        append(rows.emplace_back(Strings{layout_.compact ? view->gpu.label() : ""}), process_row(process));
      }
    }
    add_table(rows, indent, far);
  }

  void draw_compact(const Snapshot& node) {
    std::vector<Strings> rows{{"GPU", "SMS", "OCC", "UTIL", "FP32", "FP64", "TENS", "BANDW", "MEMORY",
                               "POWER", "HOLDERS", "RECENT"}};
    std::vector<const GpuView*> views;
    Ints alerts;
    std::map<std::string, Strings> gpus_with;
    for (const GpuView& view : node.gpus) {
      const gpu::Values& values = view.values;
      Strings& row = rows.emplace_back(Strings{view.gpu.label()});
      for (const gpu::Quantity metric : {gpu::kSm, gpu::kOccupancy, gpu::kUtilisation, gpu::kFp32, gpu::kFp64,
                                         gpu::kTensor, gpu::kBandwidth})
        row.push_back(percent_text(values.at(metric)));
      Strings holders;
      for (const monitor::Claim& holder : view.holders) intern(holders, holder.user);
      append(
          row,
          {memory_text(values[gpu::kMemoryUsed]), amount_text(values[gpu::kPower], "W"), join(holders, ","),
           sparkline(board_.history(node.host, view.gpu), values[gpu::kSm] ? gpu::kSm : gpu::kUtilisation,
                     layout_.width - (takes_turns(node) ? 82 : 66))});
      for (const std::string& text :
           {view.problem, starving_text(view), loan_mark(view), idle_mark(view), unreserved_mark(view)}) {
        if (!text.empty()) gpus_with[text].push_back(view.gpu.label());
      }
      if (const std::string causes = throttling(values); !causes.empty()) {
        gpus_with["throttled by " + causes].push_back(view.gpu.label());
        alerts.push_back(length(views));
      }
      views.push_back(&view);
    }
    add_table(rows, "", alerts);
    for (const auto& [text, gpus] : gpus_with)
      add_text(sformat("GPU {}: {}", join(gpus, ","), text), "",
               takes_turns(node) || !text.starts_with(kUnreservedMark) ? kAlert : kFaint);
    draw_processes(views, "");
  }

  const Board& board_;
  const TopLayout& layout_;
  std::vector<ScreenLine> lines_;
};

}  // namespace

void Board::add(std::vector<Snapshot> snapshots) {
  nodes_ = std::move(snapshots);
  for (const Snapshot& node : nodes_) {
    for (const GpuView& view : node.gpus) {
      History& history = histories_[{node.host, view.gpu.label()}];
      history.push_back(view.values);
      if (history.size() > kLongestHistory) history.pop_front();
    }
  }
}

std::vector<ScreenLine> top_lines(const Board& board, const TopLayout& layout) {
  return Screen(board, layout).draw();
}

}  // namespace gpuseat::report
