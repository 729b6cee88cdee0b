#pragma once

#include <deque>
#include <map>

#include "monitor/snapshot.h"

namespace gpuseat::report {

/// The latest snapshots, with the recent values of each GPU.
class Board {
 public:
  void add(std::vector<monitor::Snapshot> snapshots);

  [[nodiscard]] const std::vector<monitor::Snapshot>& nodes() const { return nodes_; }
  /// Oldest first.
  [[nodiscard]] const std::deque<gpu::Values>& history(const std::string& host, const Gpu& gpu) const {
    return histories_.at({host, gpu.label()});
  }

 private:
  std::vector<monitor::Snapshot> nodes_;
  std::map<std::pair<std::string, std::string>, std::deque<gpu::Values>> histories_;
};

struct ScreenLine {
  enum Style { kPlain, kHeading, kFaint, kAlert };

  std::string text;
  Style style = kPlain;
};

struct TopLayout {
  int width = 100;
  bool compact = false;  ///< a line for each GPU
  bool history = true;
  bool unicode = true;
};

/// No line is wider than the layout.
std::vector<ScreenLine> top_lines(const Board& board, const TopLayout& layout);

/// On one line.
std::string top_json(const std::vector<monitor::Snapshot>& nodes);
/// A row for each GPU.
std::string top_csv(const std::vector<monitor::Snapshot>& nodes, bool with_heading);

/// In Prometheus's text format.
std::string top_prometheus(const monitor::Snapshot& node);

/// "near", "mixed" or "far"; empty text when unknown.
std::string place_name(monitor::Nearness place);
/// "client", "server" or "no".
std::string role_name(gpu::Role role);

}  // namespace gpuseat::report
