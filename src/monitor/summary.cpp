#include "monitor/summary.h"

namespace gpuseat::monitor {

void Means::add(const gpu::Values& values, double seconds) {
  for (std::size_t metric = 0; metric < values.size(); ++metric) {
    const auto& value = values[metric];
    if (!value) continue;
    sums_[metric] += *value * seconds;
    seconds_[metric] += seconds;
  }
}

void Means::add(const Means& other) {
  for (std::size_t metric = 0; metric < sums_.size(); ++metric) {
    sums_[metric] += other.sums_[metric];
    seconds_[metric] += other.seconds_[metric];
  }
}

std::optional<double> Means::operator[](std::size_t metric) const {
  return seconds_.at(metric) > 0 ? std::optional(sums_[metric] / seconds_[metric]) : std::nullopt;
}

std::optional<double> Means::load() const {
  return (*this)[(*this)[gpu::kSm] ? gpu::kSm : gpu::kUtilisation];
}

std::string Track::name(bool with_host) const {
  return sformat("GPU {}{}", gpu.label(), with_host ? " of " + host : "");
}

int Summary::used_gpus() const {
  return static_cast<int>(
      std::count_if(tracks.begin(), tracks.end(), [](const Track& one) { return one.first_work; }));
}

int Summary::seats() const {
  int count = 0;
  for (const NodeSummary& node : nodes) count += length(node.seats);
  return count;
}

Means Summary::working() const {
  Means means;
  for (const Track& track : tracks) means.add(track.working);
  return means;
}

Means Summary::whole() const {
  Means means;
  for (const Track& track : tracks) means.add(track.whole);
  return means;
}

std::vector<Means> Summary::timeline(const Ints& of_tracks) const {
  std::vector<Means> parts(tracks.empty() ? 0 : tracks.front().timeline.size());
  for (const int track : of_tracks) {
    for (std::size_t part = 0; part < parts.size(); ++part) parts[part].add(tracks[track].timeline[part]);
  }
  return parts;
}

std::optional<double> Summary::idle_at_start() const {
  std::optional<double> least;
  for (const Track& track : tracks) {
    if (track.first_work && (!least || track.first_work < least)) least = track.first_work;
  }
  return least;
}

std::optional<double> Summary::idle_at_end() const {
  double last = 0;
  for (const Track& track : tracks) last = std::max(last, track.last_work);
  return used_gpus() == 0 ? std::nullopt : std::optional(std::max(seconds - last, 0.0));
}

}  // namespace gpuseat::monitor
