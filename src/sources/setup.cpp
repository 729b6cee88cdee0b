#include "sources/setup.h"

#include <set>

namespace gpuseat::sources {
namespace {

std::optional<std::filesystem::path> way_back_from(const std::filesystem::path& path) {
  std::filesystem::path back;
  for (const std::filesystem::path& part : path.lexically_normal()) {
    if (part == ".." || part == "/") return std::nullopt;
    if (!part.empty() && part != ".") back /= "..";
  }
  return back / ".";
}

void go_to(SetUpStep& step, const std::filesystem::path& path) {
  step.path = path.lexically_normal();
  step.is_absolute = path.is_absolute();
  step.text = "cd -- " + shell_word(step.path->native());
}

bool depends_on_directory(const SetUpStep& step) {
  return step.kind == SetUpStep::kDirectory ? !step.is_absolute || holds<std::string>(step.reads, "PWD")
                                            : holds<std::string>(step.reads, "PWD");
}

bool sets_names(const SetUpStep& step) {
  return step.kind == SetUpStep::kVariables || step.kind == SetUpStep::kFunction;
}

/// A line such as `source env.sh` means the same each time, so only its last turn counts, unless the lines
/// between two turns may use the first, or change what the line names. It is shown the steps last first.
class Repetition {
 public:
  [[nodiscard]] bool repeats(const SetUpStep& step) const {
    return later_ != nullptr && later_->text == step.text && unexplained_.empty();
  }

  void pass(const SetUpStep& step) {
    if (!sets_names(step) && step.kind != SetUpStep::kDirectory) {
      later_ = &step;
      return unexplained_.clear();
    }
    if (later_ == nullptr) return;
    for (const std::string& name : step.writes) unexplained_.erase(name);
    unexplained_.insert(step.reads.begin(), step.reads.end());
    const bool moves =
        step.kind == SetUpStep::kDirectory && depends_on_directory(*later_) && !later_->is_absolute;
    if (moves || !common(step.writes, later_->reads).empty()) later_ = nullptr;
  }

 private:
  const SetUpStep* later_ = nullptr;
  std::set<std::string> unexplained_;  ///< variables that are used between
};

}  // namespace

bool SetUp::add(const SimpleCommand& simple, std::span<const SimpleCommand> substitutions, int line,
                const Environment& env, bool may_fail) {
  SetUpStep step{.text = std::string(simple.text), .line = line};
  for (const Parameter& parameter : simple.parameters) step.reads.emplace_back(parameter.name);
  for (const SimpleCommand& inner : substitutions) {
    for (const Parameter& parameter : inner.parameters) step.reads.emplace_back(parameter.name);
    step.reads.emplace_back("PWD");
  }
  if (contains(simple.text, "~")) step.reads.emplace_back("HOME");
  const Effect effect = effect_of(simple);
  if (effect == Effect::kAssignment || effect == Effect::kExport) {
    step.kind = SetUpStep::kVariables;
    step.exports = effect == Effect::kExport;
    for (const std::string_view name : written_by(simple)) step.writes.emplace_back(name);
    for (const std::string_view name : extended_by(simple)) step.reads.emplace_back(name);
    for (const std::string_view word : step.exports ? Words(simple.words).subspan(1) : simple.assignments) {
      const std::string_view name = assigned_name(word);
      if (!name.empty())
        is_absolute_[std::string(name)] =
            word[name.size()] == '=' && is_absolute(word.substr(name.size() + 1), env);
      if (contains(word, "=(")) step.reads.emplace_back("PWD");  // an array may have patterns
    }
  } else if (effect == Effect::kDirectory) {
    if (!aim(step, simple, env)) return false;
  } else if (effect != Effect::kSetting) {
    step.kind = effect == Effect::kEnvironment ? SetUpStep::kEnvironment : SetUpStep::kMakeDirectory;
    const bool names_file = command_name(simple) == "source" || command_name(simple) == ".";
    step.is_absolute = names_file && simple.words.size() == 2 && is_absolute(simple.words[1], env);
    if (names_file || step.kind == SetUpStep::kMakeDirectory || contains(simple.text, "/"))
      step.reads.emplace_back("PWD");
  }
  if (may_fail) {
    step.text += " || true";
    step.path.reset();
    step.is_absolute = false;
  }
  push(std::move(step));
  return true;
}

bool SetUp::aim(SetUpStep& step, const SimpleCommand& simple, const Environment& env) {
  step.kind = SetUpStep::kDirectory;
  step.is_absolute = simple.words.size() == 1 || is_absolute(simple.words.back(), env);
  const auto target = simple.words.size() == 2 ? literal(simple.words[1]) : std::nullopt;
  if (target == "-" && !way_back_) return false;
  if (target && !target->empty()) go_to(step, *target == "-" ? *way_back_ : std::filesystem::path(*target));
  way_back_ = step.path ? way_back_from(*step.path) : std::nullopt;
  return true;
}

bool SetUp::is_absolute(std::string_view word, const Environment& env) const {
  if (word.starts_with('~')) return true;
  if (word.starts_with('"')) word.remove_prefix(1);
  if (word.starts_with('/') || word.starts_with("'/") || word.starts_with("$(pwd)")) return true;
  if (!word.starts_with('$')) return false;
  word.remove_prefix(word.starts_with("${") ? 2 : 1);
  const std::string_view name = word.substr(0, word.find_first_of("/}\""));
  const auto own = is_absolute_.find(name);
  return own != is_absolute_.end() ? own->second : name == "PWD" || env.get(name).starts_with('/');
}

void SetUp::define(std::string_view function, std::string_view text, int line) {
  push({.kind = SetUpStep::kFunction,
        .text = std::string(text),
        .line = line,
        .writes = {sformat("{}()", function)}});
}

void SetUp::push(SetUpStep step) {
  live_.push_back(length(steps_));
  steps_.push_back(std::move(step));
  has_changed_ = true;
}

/// From the last step back, with what later steps replace before any of them uses it.
void SetUp::drop_overridden() {
  std::map<std::string_view, bool> replaced;  // and whether by an export
  bool directory_is_replaced = false;
  Repetition repetition;
  Ints kept;
  for (int at = length(live_) - 1; at >= 0; --at) {
    const int number = live_[at];
    const SetUpStep& step = steps_[number];
    const auto is_replaced = [&](const std::string& name) {
      return replaced.contains(name) && (replaced.at(name) || !step.exports);
    };
    if (step.kind == SetUpStep::kDirectory ? directory_is_replaced
        : sets_names(step)                 ? std::ranges::all_of(step.writes, is_replaced)
                                           : repetition.repeats(step))
      continue;
    kept.push_back(number);
    repetition.pass(step);
    for (const std::string& name : step.writes) replaced[name] = replaced[name] || step.exports;
    if (step.kind == SetUpStep::kEnvironment) replaced.clear();
    for (const std::string& name : step.reads) replaced.erase(name);
    if (step.kind == SetUpStep::kDirectory || depends_on_directory(step))
      directory_is_replaced = !depends_on_directory(step);
  }
  live_.assign(kept.rbegin(), kept.rend());
}

/// `cd a` and `cd ../b` come to `cd b`, as in the shell's own reckoning.
void SetUp::join_directories() {
  Ints kept;
  std::optional<std::size_t> last;  // in `kept`, while nothing has used that directory
  for (int number : live_) {
    if (steps_[number].path && last) {
      SetUpStep joined = steps_[number];
      go_to(joined, *steps_[kept[*last]].path / *joined.path);
      kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(*last));
      if (joined.path == ".") {
        last.reset();
        continue;
      }
      number = length(steps_);
      steps_.push_back(std::move(joined));
    }
    const SetUpStep& step = steps_[number];
    if (step.kind == SetUpStep::kDirectory || depends_on_directory(step))
      last = step.path ? std::optional(kept.size()) : std::nullopt;
    kept.push_back(number);
  }
  live_ = std::move(kept);
}

SetUp::Mark SetUp::mark() {
  if (std::exchange(has_changed_, false)) {
    drop_overridden();
    join_directories();
    std::size_t same = 0;
    while (same < std::min(live_.size(), marked_.size()) && links_[marked_[same]].step == live_[same]) ++same;
    marked_.resize(same);
    for (; same < live_.size(); ++same) {
      links_.push_back({live_[same], marked_.empty() ? -1 : marked_.back()});
      marked_.push_back(length(links_) - 1);
    }
  }
  return marked_.empty() ? -1 : marked_.back();
}

void SetUp::pass_barrier() {
  for (const int link : marked_) {
    if (steps_[links_[link].step].kind == SetUpStep::kMakeDirectory)
      has_changed_ = std::erase(live_, links_[link].step) > 0 || has_changed_;
  }
}

/// With what a task's script has around each.
std::size_t SetUp::bytes() const {
  std::size_t sum = 0;
  for (const int step : live_)
    sum += steps_[step].text.size() + (steps_[step].kind == SetUpStep::kEnvironment ? 256 : 64);
  return sum;
}

std::vector<const SetUpStep*> SetUp::steps(Mark mark) const {
  std::vector<const SetUpStep*> steps;
  for (; mark >= 0; mark = links_[mark].before) steps.push_back(&steps_[links_[mark].step]);
  std::ranges::reverse(steps);
  return steps;
}

}  // namespace gpuseat::sources
