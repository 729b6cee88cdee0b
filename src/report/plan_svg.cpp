#include <array>

#include "report/markup.h"
#include "report/plan_views.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

constexpr int kMargin = 16;
constexpr int kCell = 30;
constexpr int kCoresPerRow = 16;
constexpr int kInnerWidth = kCell * kCoresPerRow;
constexpr int kBoxWidth = kInnerWidth + 2 * kMargin;
constexpr int kGpusPerRow = 4;
constexpr int kGpuWidth = kInnerWidth / kGpusPerRow;
constexpr int kGpuHeight = 62;
constexpr int kLine = 20;
constexpr const char* kUnused = "#ffffff";

/// Light enough for black text, and apart for the common kinds of colour blindness.
constexpr std::array kSeatColours = {"#8ecae6", "#ffc971", "#95d5b2", "#f4a6c0",
                                     "#c8b6ff", "#f6e58d", "#f9a27f", "#b8c4cc"};

std::string rectangle(int x, int y, int width, int height, std::string_view fill, std::string_view tip,
                      bool dashed = false) {
  return sformat(
      R"(<rect x="{}" y="{}" width="{}" height="{}" rx="4" fill="{}" stroke="{}"{}><title>{}</title></rect>)"
      "\n",
      x, y, width, height, fill, dashed ? "#b00020" : "#8a949e",
      dashed ? R"( stroke-width="2" stroke-dasharray="4 2")" : "", escaped(tip));
}

/// One NUMA node of one socket, with the devices whose first near core is in it.
struct Domain {
  std::string title;
  Ints cores;
  Ints gpus;
  Strings nics;
};

std::vector<Domain> domains_of(const Node& node) {
  std::vector<Domain> domains;
  Strings titles;
  Ints domain_of;
  for (int core = 0; core < length(node.cores); ++core) {
    domain_of.push_back(
        intern(titles, sformat("Socket {}, NUMA node {}", node.cores[core].package, node.cores[core].numa)));
    domains.resize(titles.size());
    domains[domain_of.back()].cores.push_back(core);
  }
  const auto home = [&](const Attachment& at) -> Domain& {
    const auto near = [&](const Core& core) { return core.cpus.intersects(at.near_cpus); };
    const auto first = std::find_if(node.cores.begin(), node.cores.end(), near);
    const int domain = first == node.cores.end() ? intern(titles, "Beside CPUs " + at.near_cpus.list())
                                                 : domain_of[first - node.cores.begin()];
    domains.resize(titles.size());
    return domains[domain];
  };
  for (int gpu = 0; gpu < length(node.gpus); ++gpu) home(node.gpus[gpu].at).gpus.push_back(gpu);
  for (const Nic& nic : node.nics) home(nic.at).nics.push_back(nic.name);
  for (int domain = 0; domain < length(domains); ++domain) domains[domain].title = titles[domain];
  return domains;
}

class Picture {
 public:
  Picture(const Node& node, const std::vector<RankedSeat>& seats) : node_(node), seats_(seats) {}

  std::string draw(const std::string& summary) {
    const std::vector<Domain> domains = domains_of(node_);
    const int columns = std::clamp(length(domains), 1, 2);
    int top = 3 * kMargin;
    for (int first = 0; first < length(domains); first += columns) {
      const int last = std::min(first + columns, length(domains));
      int height = 0;
      for (int i = first; i < last; ++i) height = std::max(height, height_of(domains[i]));
      for (int i = first; i < last; ++i)
        draw_domain(domains[i], kMargin + (i - first) * (kBoxWidth + kMargin), top, height);
      top += height + kMargin;
    }

    const int width = std::max(columns * (kBoxWidth + kMargin) + kMargin, length(summary) * 10);
    const int height = top + kLine + 4;
    return svg_document(
        width, height, summary,
        text_at(kMargin, 2 * kMargin, summary, R"(font-size="16" font-weight="bold")") + body_ +
            text_at(kMargin, top + 8,
                    "A square is a core, with its rank, in its GPU's colour. Dashed: far. White: unused."));
  }

 private:
  static int height_of(const Domain& domain) {
    return 2 * kLine + divide_up(length(domain.cores), kCoresPerRow) * kCell + 8 +
           divide_up(length(domain.gpus), kGpusPerRow) * kGpuHeight + (domain.nics.empty() ? 0 : kLine);
  }

  static const char* colour(int number) {
    return kSeatColours.at(static_cast<std::size_t>(number) % kSeatColours.size());
  }

  void draw_core(const Core& core, int x, int y) {
    Ints users;
    const Seat* first = nullptr;
    for (const auto& [rank, seat] : seats_) {
      if (!seat.cpus.intersects(core.cpus)) continue;
      users.push_back(rank);
      if (first == nullptr) first = &seat;
    }
    const std::string tip =
        sformat("CPUs {}{}", core.cpus.list(), users.empty() ? "" : ": rank " + join(users, ","));
    if (first == nullptr) {
      body_ += rectangle(x, y, kCell - 4, kCell - 4, kUnused, tip);
      return;
    }
    const Seat& seat = *first;
    body_ +=
        rectangle(x, y, kCell - 4, kCell - 4, colour(seat.gpus.empty() ? users.front() : seat.gpus.front()),
                  tip, !seat.near_cpus.intersects(core.cpus));
    body_ += text_at(x + kCell / 2 - 2, y + 17, sformat("{}{}", users.front(), users.size() > 1 ? "+" : ""),
                     R"(text-anchor="middle" font-size="11")");
  }

  void draw_gpu(int at, int x, int y) {
    const Gpu& gpu = node_.gpus[at];
    IdSet users;
    bool mps = false;
    for (const auto& [rank, seat] : seats_) {
      if (!holds(seat.gpus, at)) continue;
      users.add(rank);
      mps = mps || seat.daemon >= 0;
    }
    const std::string who =
        users.empty() ? "unused" : sformat("{} {}", users.count() == 1 ? "rank" : "ranks", users.list());

    body_ += rectangle(x, y, kGpuWidth - 4, kGpuHeight - 6, users.empty() ? kUnused : colour(at),
                       join({gpu.model, gpu.uuid, who}, " "));
    body_ +=
        text_at(x + 8, y + 17, sformat("GPU {}{}", gpu.label(), mps ? ", MPS" : ""), R"(font-weight="bold")");
    body_ += text_at(x + 8, y + 33, who.size() > 17 ? counted(users.count(), "rank") : who);
    body_ += text_at(x + 8, y + 48, gpu.at.pci, R"(font-size="10")");
  }

  void draw_domain(const Domain& domain, int left, int top, int height) {
    body_ += rectangle(left, top, kBoxWidth, height, "#f3f5f7", domain.title);
    const int x = left + kMargin;
    body_ += text_at(x, top + kLine, domain.title, R"(font-weight="bold")");
    int y = top + kLine + 12;
    for (int i = 0; i < length(domain.cores); ++i) {
      draw_core(node_.cores[domain.cores[i]], x + i % kCoresPerRow * kCell, y + i / kCoresPerRow * kCell);
    }
    y += divide_up(length(domain.cores), kCoresPerRow) * kCell + 8;
    for (int i = 0; i < length(domain.gpus); ++i)
      draw_gpu(domain.gpus[i], x + i % kGpusPerRow * kGpuWidth, y + i / kGpusPerRow * kGpuHeight);
    y += divide_up(length(domain.gpus), kGpusPerRow) * kGpuHeight;
    if (domain.nics.empty()) return;
    body_ += text_at(x, y + 12,
                     "Network: " + (domain.nics.size() > 5 ? counted(domain.nics.size(), "card")
                                                           : join(domain.nics, ", ")));
  }

  const Node& node_;
  const std::vector<RankedSeat>& seats_;
  std::string body_;
};

}  // namespace

std::string seats_svg(const Node& node, const std::vector<RankedSeat>& seats, const std::string& title) {
  return Picture(node, seats).draw(title);
}

std::string plan_svg(const Plan& plan, const Ints& ranks) {
  std::vector<RankedSeat> seats;
  for (const int rank : ranks) seats.push_back({rank, plan.seats[rank]});
  return seats_svg(plan.node, seats, plan_summary(plan, ranks));
}

}  // namespace gpuseat::report
