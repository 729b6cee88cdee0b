#include <cctype>

#include "monitor/recording.h"
#include "placement/shares.h"

namespace gpuseat::monitor {
namespace {

constexpr std::size_t kLongestText = 10000;
constexpr std::size_t kLongestTaskText = 120;

std::string line(Strings fields) {
  for (std::string& field : fields) {
    std::replace_if(
        field.begin(), field.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
  }
  return join(fields, "\t") + "\n";
}

std::string number(int value) { return std::to_string(value); }

}  // namespace

Strings without_values(Strings flags) {
  constexpr std::string_view kFlag = "--env ";
  for (std::string& flag : flags) {
    if (!flag.starts_with(kFlag)) continue;
    const std::string name = replaced(flag.substr(0, flag.find('=')).substr(kFlag.size()), "'", "");
    flag = sformat("{0}{1}=\"${{{1}?}}\"", kFlag, trim(name));
  }
  return flags;
}

std::string heading_lines(const Heading& heading, const Node& node, const Ints& watched) {
  std::string text = line({"gpuseat-recording", number(kRecordingVersion)});
  const auto survives = [](const std::string& part) {
    return part.size() <= kLongestText && line({part}) == part + "\n";
  };
  Strings start{"start",
                sformat("{:.3f}", heading.start),
                heading.host,
                heading.launch,
                heading.job,
                heading.kind,
                heading.command.substr(0, kLongestText),
                heading.is_command_whole && survives(heading.command) ? "whole" : "changed",
                survives(heading.launcher) ? heading.launcher : ""};
  const Strings flags = without_values(heading.flags.value_or(Strings()));
  append(start, survives(join(flags, " ")) ? flags : Strings{"FLAGS"});
  text += line(start);
  Strings metrics{"metrics"};
  for (const gpu::MetricName& metric : gpu::kMetrics) metrics.emplace_back(metric.key);
  text += line(metrics);
  for (const Core& core : node.cores)
    text += line({"core", core.cpus.list(), number(core.package), number(core.numa)});
  for (int at = 0; at < length(node.gpus); ++at) {
    const Gpu& gpu = node.gpus[at];
    text += line({"gpu", number(at), holds(watched, at) ? "watched" : "other", number(gpu.index), gpu.part,
                  gpu.uuid, gpu.at.pci, gpu.at.near_cpus.list(), gpu.model,
                  std::string(vendor_name(gpu.vendor)), join(placement::candidate_shares(gpu), ",")});
  }
  return text;
}

std::string seat_lines(const Plan& plan, const Ints& ranks) {
  std::string text;
  for (const int rank : ranks) {
    const Seat& seat = plan.seats[rank];
    text += line({"seat", number(rank), join(seat.gpus, ","), seat.cpus.list(), seat.near_cpus.list(),
                  seat.daemon >= 0 ? "mps" : "plain", seat.share ? number(*seat.share) : ""});
  }
  return text;
}

std::string reseat_line() { return line({"reseat"}); }

std::string sample_line(double time, int gpu, const gpu::Values& values) {
  Strings fields{"sample", sformat("{:.3f}", time), number(gpu)};
  for (const auto& value : values) {
    std::string& field = fields.emplace_back(value ? sformat("{:.1f}", *value) : "");
    if (field.ends_with(".0")) field.resize(field.size() - 2);
  }
  return line(fields);
}

std::string problem_line(int gpu, std::string_view text) {
  return line({"problem", number(gpu), std::string(text)});
}

std::string program_line(int gpu, std::string_view name) {
  return line({"program", number(gpu), std::string(name)});
}

std::string escape_line(int gpu, std::string_view name) {
  return line({"escape", number(gpu), std::string(name)});
}

std::string rival_line(int gpu, std::string_view name) {
  return line({"rival", number(gpu), std::string(name)});
}

std::string task_line(const TaskSpan& task) {
  const auto shortened = [](const std::string& text) {
    return text.size() > kLongestTaskText ? text.substr(0, kLongestTaskText) + "..." : text;
  };
  return line({"task", sformat("{:.3f}", task.start), sformat("{:.3f}", task.end), number(task.id),
               join(task.gpus, ","), task.outcome, shortened(task.reason), shortened(task.command)});
}

std::string end_line(double time) { return line({"end", sformat("{:.3f}", time)}); }

}  // namespace gpuseat::monitor
