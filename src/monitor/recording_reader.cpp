#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "monitor/recording.h"
#include "os/descriptor.h"
#include "os/files.h"

namespace gpuseat::monitor {
namespace {

using Fields = std::vector<std::string_view>;

constexpr std::size_t kBlock = std::size_t{1} << 16U;  ///< no sound line is longer
constexpr double kLongestSeconds = 10 * 366 * 86400.0;
constexpr double kLargestValue = 1e12;
constexpr std::size_t kMostNamesRead = 20;
constexpr int kHeadingLines = 2;

/// The fields of each whole line from `offset` on, until `take` returns false. Blank lines are left out, and
/// so is a last one without its end, which was cut.
void read_lines(const std::string& path, off_t offset, const std::function<bool(const Fields&)>& take) {
  const os::Descriptor file = os::Descriptor::open(path, O_RDONLY | O_NONBLOCK);
  std::string text;
  Fields fields;
  for (ssize_t got = 1; got > 0; offset += got) {
    const std::size_t kept = text.size();
    text.resize(kept + kBlock);
    got = file ? ::pread(file.get(), &text[kept], kBlock, offset) : -1;
    if (got < 0)
      throw Error(sformat("cannot read {}: {}", quoted(path), errno_text(errno)), "check the file");
    text.resize(kept + got);
    std::size_t first = offset == 0 && text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
    for (std::size_t end = 0; (end = text.find('\n', first)) != std::string::npos; first = end + 1) {
      std::string_view line(&text[first], end - first);
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (trim(line).empty()) continue;
      fields.clear();
      for (std::size_t tab = 0; tab != std::string_view::npos; line.remove_prefix(tab + 1))
        fields.push_back(line.substr(0, tab = line.find('\t')));
      if (!take(fields)) return;
    }
    text.erase(0, first);
    if (text.size() > kBlock) text = "?";
  }
}

std::optional<double> bounded(std::string_view text, double most) {
  const auto value = to_double(text);
  return value >= 0 && value <= most ? value : std::nullopt;
}

class ContentsReader {
 public:
  ContentsReader(const SampleReader& on_sample, const TaskReader& on_task)
      : on_sample_(on_sample), on_task_(on_task) {}

  void take(const Fields& fields) {
    if (!understand(fields)) ++contents.damaged_lines;
  }

  Contents contents;

 private:
  bool understand(const Fields& fields) {
    const std::string_view kind = fields.front();
    if (kind == "sample") return sample(fields);
    if (kind == "task") return task(fields);
    if (kind == "metrics") return metrics(fields);
    if (kind == "core") return core(fields);
    if (kind == "gpu") return gpu(fields);
    if (kind == "seat") return seat(fields);
    if (kind == "program") return name(fields, contents.programs);
    if (kind == "problem") return name(fields, contents.problems);
    if (kind == "escape") return name(fields, contents.escapes);
    if (kind == "rival") return name(fields, contents.rivals);
    if (kind == "reseat") contents.seats.clear();
    return kind == "reseat" || kind == "end" || kind == "start" || kind == "gpuseat-recording";
  }

  [[nodiscard]] std::optional<int> known_gpu(std::string_view text) const {
    const auto at = to_int(text);
    return at >= 0 && at < length(contents.node.gpus) ? at : std::nullopt;
  }

  bool read_gpus(std::string_view list, Ints& gpus) const {
    for (const std::string& entry : split(list, ',')) {
      const auto at = known_gpu(entry);
      if (!at) return false;
      gpus.push_back(*at);
    }
    return true;
  }

  bool task(const Fields& fields) {
    if (fields.size() < 8) return false;
    const auto start = bounded(fields[1], kLargestValue);
    const auto end = bounded(fields[2], kLargestValue);
    const auto id = to_int(fields[3]);
    Ints gpus;
    if (!start || !end || !id || !read_gpus(fields[4], gpus)) return false;
    on_task_(contents, {*id, std::move(gpus), *start, *end, std::string(fields[5]), std::string(fields[6]),
                        std::string(fields[7])});
    return true;
  }

  bool metrics(const Fields& fields) {
    columns_.clear();
    for (std::size_t i = 1; i < fields.size(); ++i) {
      const auto named = [&](const gpu::MetricName& metric) { return metric.key == fields[i]; };
      columns_.push_back(std::find_if(gpu::kMetrics.begin(), gpu::kMetrics.end(), named) -
                         gpu::kMetrics.begin());
    }
    return true;
  }

  bool sample(const Fields& fields) {
    if (fields.size() != columns_.size() + 3) return false;
    const auto time = bounded(fields[1], kLongestSeconds);
    const auto at = known_gpu(fields[2]);
    if (!time || !at) return false;
    gpu::Values values;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (fields[i + 3].empty() || columns_[i] == gpu::kMetricCount) continue;
      if (!(values.at(columns_[i]) = bounded(fields[i + 3], kLargestValue))) return false;
    }
    on_sample_(contents, *time, *at, values);
    return true;
  }

  bool core(const Fields& fields) {
    const auto cpus = fields.size() >= 4 ? IdSet::from_list(fields[1]) : std::nullopt;
    if (!cpus || length(contents.node.cores) >= IdSet::kLimit) return false;
    contents.node.cores.push_back({*cpus, to_int(fields[2]).value_or(0), to_int(fields[3]).value_or(0)});
    return true;
  }

  bool gpu(const Fields& fields) {
    const int at = fields.size() >= 10 ? to_int(fields[1]).value_or(-1) : -1;
    if (at < length(contents.node.gpus) || at >= kMostGpus) return false;
    contents.node.gpus.resize(at + 1);
    contents.programs.resize(at + 1);
    contents.problems.resize(at + 1);
    contents.escapes.resize(at + 1);
    contents.rivals.resize(at + 1);
    Gpu& gpu = contents.node.gpus.back();
    if (fields[2] == "watched") contents.watched.push_back(at);
    gpu.index = to_int(fields[3]).value_or(-1);
    if (fields.size() > 10) gpu.verified_shares = IdSet::from_list(fields[10]);
    gpu.part = fields[4];
    gpu.uuid = fields[5];
    gpu.at = {std::string(fields[6]), IdSet::from_list(fields[7]).value_or(IdSet()), {}};
    gpu.model = fields[8];
    for (const Vendor vendor : {Vendor::kAmd, Vendor::kIntel}) {
      if (fields[9] == vendor_name(vendor)) gpu.vendor = vendor;
    }
    return true;
  }

  bool seat(const Fields& fields) {
    const int rank = fields.size() >= 7 ? to_int(fields[1]).value_or(-1) : -1;
    if (rank < 0 || rank >= kMostRanks || length(contents.seats) >= kMostRanks) return false;
    Seat seat{.cpus = IdSet::from_list(fields[3]).value_or(IdSet()),
              .near_cpus = IdSet::from_list(fields[4]).value_or(IdSet()),
              .daemon = fields[5] == "mps" ? 0 : -1,
              .share = to_int(fields[6])};
    if (!read_gpus(fields[2], seat.gpus)) return false;
    contents.seats.push_back({rank, seat});
    return true;
  }

  bool name(const Fields& fields, std::vector<Strings>& names) const {
    const auto at = fields.size() >= 3 ? known_gpu(fields[1]) : std::nullopt;
    if (at && names[*at].size() < kMostNamesRead) intern(names[*at], std::string(fields[2]));
    return at.has_value();
  }

  const SampleReader& on_sample_;
  const TaskReader& on_task_;
  std::vector<std::size_t> columns_;  ///< the Metric of each, or kMetricCount for one that this release lacks
};

Heading read_heading(const std::string& path) {
  std::vector<Strings> lines;
  read_lines(path, 0, [&](const Fields& fields) {
    lines.emplace_back(fields.begin(), fields.end());
    return length(lines) < kHeadingLines;
  });
  const bool marked = !lines.empty() && lines[0].size() >= 2 && lines[0][0] == "gpuseat-recording";
  if (marked && to_int(lines[0][1]) > kRecordingVersion) {
    throw Error(sformat("{} has version {} of the format, and this release reads up to {}", quoted(path),
                        lines[0][1], kRecordingVersion),
                "use a later gpuseat");
  }
  const bool whole =
      marked && length(lines) == kHeadingLines && lines[1].size() >= 7 && lines[1][0] == "start";
  const auto start = whole ? bounded(lines[1][1], kLargestValue) : std::nullopt;
  if (!start)
    throw Error(sformat("{} is no recording, or was cut at its start", quoted(path)), "take it out");
  const Strings& fields = lines[1];
  Heading heading{*start, fields[2], fields[3], fields[4], fields[5], fields[6]};
  if (fields.size() < 9) return heading;
  heading.is_command_whole = fields[7] == "whole";
  heading.launcher = fields[8];
  // Earlier releases recorded them.
  heading.flags = without_values({fields.begin() + 9, fields.end()});
  return heading;
}

}  // namespace

Outline read_outline(const std::string& path) {
  Outline outline{path, read_heading(path)};
  const auto note_time = [&](const Fields& fields) {
    const bool timed = fields.size() >= 2 && (fields[0] == "sample" || fields[0] == "end");
    if (const auto time = timed ? bounded(fields[1], kLongestSeconds) : std::nullopt) {
      outline.seconds = *time;
      outline.ended = outline.ended || fields[0] == "end";
    }
    // A batch that was killed may have ended tasks after its last sample.
    const double task_end = fields.size() >= 3 && fields[0] == "task" ? to_double(fields[2]).value_or(0) : 0;
    if (const double time = task_end - outline.heading.start; time < kLongestSeconds && !outline.ended)
      outline.seconds = std::max(outline.seconds, time);
    return true;
  };
  const auto status = os::file_status(path);
  read_lines(path, std::max<off_t>((status ? status->st_size : 0) - static_cast<off_t>(kBlock), 0),
             note_time);
  // A crashed file system can leave a long run of zeros at the end.
  if (outline.seconds == 0) read_lines(path, 0, note_time);
  return outline;
}

Contents read_recording(const std::string& path, const SampleReader& on_sample, const TaskReader& on_task) {
  ContentsReader reader(on_sample, on_task);
  read_lines(path, 0, [&](const Fields& fields) {
    reader.take(fields);
    return true;
  });
  return std::move(reader.contents);
}

}  // namespace gpuseat::monitor
