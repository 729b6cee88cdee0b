#include "programs/escapes.h"

#include <array>

#include "programs/wrappers.h"

namespace gpuseat::programs {
namespace {

/// HIP_VISIBLE_DEVICES is not among them, since it counts only what ROCR_VISIBLE_DEVICES leaves.
constexpr std::string_view kMasks = "CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK";
constexpr std::string_view kRemedy = "take that out, and choose GPUs with gpuseat's --gpus if you must";

/// A flag with which a program throws the mask away.
struct Override {
  enum Value { kCount, kList, kOther };

  std::string_view commands;
  std::string_view flags;
  Value value = kOther;
  std::string_view harmless = {};  ///< a value with which it does not
  std::string_view remedy = "leave it out, and it uses all of its seat's GPUs";
  bool runs_script = true;
};

constexpr std::string_view kDeepSpeed = "deepspeed ds deepspeed.launcher.runner";

// DeepSpeed takes any beginning of a flag's name that fits no other.
// clang-format off
constexpr auto kOverrides = std::to_array<Override>({
    {kDeepSpeed, "--num_g* --num_a*", Override::kCount, "-1"},
    {kDeepSpeed, "-i* --in*", Override::kList},
    {kDeepSpeed, "-e* --exc*"},
    {"accelerate accelerate-launch accelerate.commands.launch", "--gpu_ids --gpu-ids", Override::kList, "all"},
    {"docker podman", "--gpus", Override::kOther, "",
     R"(start it from `sh -c`, with --gpus "\"device=$GPUSEAT_SEAT_UUIDS\"")", false},
});
// clang-format on

bool passes_seat_on(std::string_view word) {
  return contains(word, "$GPUSEAT_SEAT_UUIDS") || contains(word, "$GPUSEAT_SEAT_GPUS") ||
         any_entry(kMasks, [&](std::string_view mask) { return contains(word, "$" + std::string(mask)); });
}

Strings devices_named(const Override& row, std::string_view value) {
  if (row.value == Override::kList) return split(value.substr(value.find(':') + 1), ',');
  const int count = row.value == Override::kCount ? std::clamp(to_int(value).value_or(0), 0, 1024) : 0;
  return split(join(first_numbers(count), ","), ',');
}

void add_overrides(WordSpan command, bool certain, std::vector<Escape>& escapes) {
  const std::string_view name = without_directory(command.front());
  for (const Override& row : kOverrides) {
    if (!is_listed(row.commands, name)) continue;
    const WordSpan own = row.runs_script ? before_script(command) : command;
    // As in `docker run -e CUDA_VISIBLE_DEVICES`.
    if (!row.runs_script && std::ranges::any_of(own, [](auto& word) { return is_listed(kMasks, word); }))
      continue;
    for (std::size_t at = 1; at < own.size(); ++at) {
      const std::size_t equals = own[at].find('=');
      const std::string flag = own[at].substr(0, equals);
      if (!is_listed(row.flags, flag)) continue;
      const std::string value = equals != std::string::npos ? own[at].substr(equals + 1)
                                : at + 1 < own.size()       ? own[at + 1]
                                                            : "";
      if (value == row.harmless || passes_seat_on(value)) continue;
      escapes.push_back({sformat("{} {} counts GPUs from the node's first", name, flag),
                         std::string(row.remedy), "", devices_named(row, value), certain});
    }
  }
}

/// Among the words before the last program, and those of `export` and `unset`.
void add_masks(const Strings& command, const Ints& executables, std::vector<Escape>& escapes) {
  int end = executables.empty() ? length(command) : executables.back();
  if (end < length(command) && is_listed("export declare typeset unset", command[end])) end = length(command);
  std::string_view program;
  for (int at = 0; at < end && program != "gpuseat"; ++at) {
    const std::string& word = command[at];
    if (holds(executables, at)) program = without_directory(word);
    const std::string_view rest =
        std::string_view(word).substr(word.starts_with("--") ? word.find('=') + 1 : 0);
    const std::size_t equals = rest.find('=');
    const auto escape = equals == std::string::npos
                            ? std::nullopt
                            : mask_escape(rest.substr(0, equals), rest.substr(equals + 1));
    if (escape) {
      escapes.push_back(*escape);
    } else if (is_listed("env unset", program) && is_listed(kMasks, rest)) {
      escapes.push_back(
          {sformat("{} takes {} away", program, rest), std::string(kRemedy), std::string(rest)});
    } else if (program == "env" && is_listed("-i - --ignore-environment", word) &&
               std::ranges::none_of(command, passes_seat_on)) {
      escapes.push_back({sformat("env {} takes the GPU mask away", word), "put env before gpuseat"});
    }
  }
}

}  // namespace

std::optional<Escape> mask_escape(std::string_view name, std::string_view value) {
  for (const std::string_view prefix : {"APPTAINERENV_", "SINGULARITYENV_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  if (!is_listed(kMasks, name) || passes_seat_on(value)) return std::nullopt;
  // To Level Zero an empty mask means all.
  if (!name.starts_with("ZE_") && (value.empty() || value == "-1")) return std::nullopt;
  return Escape{sformat("{}={} takes the place of the seat's own", name, quoted(value)), std::string(kRemedy),
                std::string(name), split(value, ',')};
}

std::vector<Escape> escapes_in(const Strings& command) {
  std::vector<Escape> escapes;
  const Ints executables = executables_in(command).positions;
  add_masks(command, executables, escapes);
  for (int at = 0; at < length(command); ++at)
    add_overrides(WordSpan(command).subspan(at), holds(executables, at), escapes);
  return escapes;
}

std::optional<Error> leaves_seat(std::span<const std::string_view> command) {
  const auto may_matter = [](std::string_view word) {
    return word.starts_with('-') || contains(word, "_VISIBLE_DEVICES") || contains(word, "_AFFINITY_MASK");
  };
  if (std::ranges::none_of(command, may_matter)) return std::nullopt;
  std::vector<Strings> pending(1);
  for (const std::string_view word : command) {
    const bool has_quotes = word.ends_with('"') || word.ends_with('\'') || contains(word, "${");
    const auto read = has_quotes ? shell_commands(word) : std::vector<SplitCommand>();
    const bool is_one_word = read.size() == 1 && read.front().words.size() == 1;
    pending.front().emplace_back(is_one_word ? read.front().words.front() : word);
  }
  while (!pending.empty()) {
    const Strings next = std::move(pending.back());
    pending.pop_back();
    for (const Escape& escape : escapes_in(next)) {
      if (escape.certain) return Error(escape.cause + ", so the program would leave its seat", escape.remedy);
    }
    const Executables found = executables_in(next);
    if (found.last != Executables::kShellText) continue;
    for (SplitCommand& inner : shell_commands(next[found.positions.back()]))
      pending.push_back(std::move(inner.words));
  }
  return std::nullopt;
}

}  // namespace gpuseat::programs
