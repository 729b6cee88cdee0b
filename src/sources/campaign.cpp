#include "sources/campaign.h"

#include <filesystem>
#include <unordered_map>

#include "os/files.h"
#include "sources/list_rules.h"
#include "sources/mpi.h"
#include "sources/task_file.h"

namespace gpuseat::sources {
namespace {

std::filesystem::path last_part(const std::string& input) {
  return std::filesystem::path(input.substr(0, input.find_last_not_of('/') + 1)).filename();
}

}  // namespace

Campaign::Campaign(Strings command, const std::string& workdir, std::vector<Axis> axes)
    : words_(std::move(command)), axes_(std::move(axes)) {
  lay_out();
  const auto add_word = [&](const std::string& word) {
    command_.emplace_back(word, [&](const std::string& name) { return look_up(name); });
  };
  for (const std::string& word : words_) add_word(word);
  const auto is_used = [&](int field) {
    return std::ranges::any_of(command_, [&](const Pattern& word) { return word.uses(field); });
  };
  if (has_inputs() && !is_used(kInput) && !is_used(kName) && !is_used(kBase))
    add_word(words_.emplace_back("{}"));
  workdir_ = Pattern(workdir, [&](const std::string& name) { return look_up(name); });
  read_needs();
  choose_identity();
}

void Campaign::lay_out() {
  strides_.resize(axes_.size());
  for (int axis = length(axes_) - 1; axis >= 0; --axis) {
    strides_[axis] = size_;
    if (std::int64_t{size_} * axes_[axis].rows() > kMostTasks)
      throw Error(sformat("the campaign has more than {} tasks", kMostTasks), "split it");
    size_ *= axes_[axis].rows();
  }
  for (int axis = 0; axis < length(axes_); ++axis) {
    append(warnings_, axes_[axis].warnings);
    for (int index = 0; axes_[axis].kind != Axis::kInputs && index < length(axes_[axis].names); ++index) {
      const std::string& name = axes_[axis].names[index];
      if (const int other = position(parameter_names(), name); other >= 0) {
        throw Error(sformat("{} is given by both {} and {}", quoted(name), axes_[columns_[other].axis].source,
                            axes_[axis].source),
                    "give all its values in one place, or rename one");
      }
      columns_.push_back({axis, index});
    }
  }
}

Strings Campaign::parameter_names() const {
  Strings names;
  for (const Column& column : columns_) names.push_back(name_of(column));
  return names;
}

int Campaign::look_up(const std::string& name) {
  const Strings names = parameter_names();
  const Strings built_in = has_inputs() ? Strings{"id", "", "name", "base"} : Strings{"id"};
  int column = position(names, name);
  if (const int field = position(built_in, name); column < 0 && field >= 0) return field;
  const Strings alike =
      filtered(names, [&](const std::string& other) { return lower(other) == lower(name); });
  if (column < 0 && alike.size() == 1) column = position(names, alike[0]);
  if (column >= 0) {
    columns_[column].used = true;
    return kFirstColumn + column;
  }
  Strings known = names;
  append(known, built_in);
  // As in { T } and {T:.2f}.
  const std::string core = lower(trim(name.substr(0, name.find(':'))));
  const auto is_meant = [&](const std::string& one) { return !one.empty() && lower(one) == core; };
  if (!looks_like_placeholder(name) && std::ranges::none_of(known, is_meant)) return -1;
  throw Error(sformat("{{{}}} is not a placeholder", name),
              sformat("use {{{}}}, or write {{{{{}}}}} for the text itself", join(known, "}, {"), name));
}

void Campaign::read_needs() {
  const std::vector<std::string_view> views(words_.begin(), words_.end());
  try {
    check_stays_in_seat({}, views);
  } catch (const Error& error) {
    throw Error("the command " + error.cause(), error.remedy());
  }
  launched_ = launcher_needs(views, "the command", warnings_);
  has_needs_ = launched_.starts_ranks;
  row_needs_.resize(axes_.size());
  for (int at = 0; at < length(columns_); ++at) {
    Column& column = columns_[at];
    const Axis& axis = axes_[column.axis];
    std::string need = need_name(name_of(column));
    // A time that the program is given is its own: a simulated one, as a rule.
    if (need == "time" && column.used && lower(name_of(column)) != "walltime") need.clear();
    for (std::size_t word = 1; launched_.starts_ranks && word < words_.size(); ++word) {
      if (command_[word].uses(kFirstColumn + at) && (words_[word - 1] == "-n" || words_[word - 1] == "-np") &&
          std::count(words_.begin(), words_.begin() + word - 1, words_[word - 1]) == 0 && !launched_.ranks)
        need = "ranks";
    }
    if (need.empty()) continue;
    has_needs_ = true;
    if (need == "ranks")
      launched_.starts_ranks =
          launched_.starts_ranks ||
          std::ranges::any_of(command_, [&](const Pattern& word) { return word.uses(kFirstColumn + at); });
    // Another number of ranks is another command, and a grid of needs is one of runs to compare.
    column.used = column.used || need == "ranks" || axis.kind == Axis::kGrid;
    row_needs_[column.axis].resize(axis.rows());
    for (int row = 0; row < axis.rows(); ++row) {
      set_need(row_needs_[column.axis][row], need,
               {{axis.cell(row, column.index)},
                axis.kind == Axis::kGrid
                    ? axis.source
                    : sformat("row {} of {}: {}", axis.row_numbers[row], axis.source, name_of(column))});
    }
  }
}

/// A table's other columns are notes or needs, which may change without the task's running again.
void Campaign::choose_identity() {
  identity_start_ = join(words_, std::string(1, '\0')) + '\0';
  for (int axis = 0; axis < length(axes_); ++axis) {
    const auto own = filtered(columns_, [&](const Column& column) { return column.axis == axis; });
    const auto used = filtered(own, [](const Column& column) { return column.used; });
    append(identity_, used.empty() ? own : used);
    if (!used.empty() || own.empty()) continue;
    for (const Column& column : own) {
      if (!contains(join(words_, " "), sformat("${{{}}}", name_of(column)))) continue;
      throw Error(sformat("${{{0}}} is a shell's variable, so the command uses no value of {1}",
                          name_of(column), axes_[axis].source),
                  sformat("write {{{}}}, without the $", name_of(column)));
    }
    warnings_.push_back({"unused-values",
                         sformat("the command uses no value of {}, so it runs {} times alike",
                                 axes_[axis].source, axes_[axis].rows()),
                         sformat("put {{{}}} where the value belongs", name_of(own.front()))});
  }
  std::ranges::stable_sort(identity_, {}, [&](const Column& column) { return lower(name_of(column)); });
  for (const Column& column : identity_) {
    // One that the command does not show could otherwise pass for another.
    if (!column.used) identity_start_ += lower(name_of(column)) + '\0';
  }
}

void Campaign::check_names() const {
  for (std::size_t at = 0; has_inputs() && at < words_.size(); ++at) {
    const Pattern& word = command_[at];
    const bool stays_apart = workdir_.varies() && !contains(words_[at], "..") &&
                             !words_[at].starts_with('/') && !contains(words_[at], "=/");
    if ((!word.uses(kName) && !word.uses(kBase)) || word.uses(kId) || word.uses(kInput) || stays_apart)
      continue;
    std::unordered_map<std::string, const std::string*> inputs;
    for (const std::string& input : axes_[0].cells) {
      const auto [first, added] =
          inputs.try_emplace(word.uses(kBase) ? last_part(input) : last_part(input).stem(), &input);
      if (added || *first->second == input) continue;
      const std::string& name = first->first;
      throw Error(
          sformat("{} and {} have the same {{{}}}, so their tasks would both get {}", quoted(*first->second),
                  quoted(input), word.uses(kBase) ? "base" : "name", quoted(word.filled([&](int field) {
                    return field == kName || field == kBase ? name : "...";
                  }))),
          "add {id} to that argument, give each task a directory with --workdir, or pass --shared-workdir if "
          "that is meant");
    }
  }
}

void Campaign::identity(int task, std::string& text) const {
  text = identity_start_;
  if (has_inputs()) text += input(task);
  for (const Column& column : identity_) text.append(1, '\0').append(cell(task, column));
}

std::string Campaign::input_argument(int task, bool elsewhere) const {
  if (elsewhere) return os::absolute_path(input(task));
  // It must not look like an option.
  return input(task).starts_with('-') ? "./" + input(task) : input(task);
}

std::string Campaign::value(int field, int task, int id, bool elsewhere) const {
  switch (field) {
    case kId:
      return std::to_string(id);
    case kInput:
      return input_argument(task, elsewhere);
    case kName:
      return last_part(input(task)).stem();
    case kBase:
      return last_part(input(task));
    default:
      return cell(task, columns_[field - kFirstColumn]);
  }
}

Strings Campaign::parameters(int task) const {
  Strings values;
  for (const Column& column : columns_) values.push_back(cell(task, column));
  return values;
}

Needs Campaign::needs(int task) const {
  Needs needs = launched_;
  for (int axis = 0; axis < length(axes_); ++axis) {
    if (!row_needs_[axis].empty()) needs = needs.over(row_needs_[axis][row(task, axis)]);
  }
  return needs;
}

Strings Campaign::command(int task, int id, bool elsewhere) const {
  Strings line;
  for (const Pattern& word : command_)
    line.push_back(word.filled([&](int field) { return value(field, task, id, elsewhere); }));
  if (elsewhere && contains(line.front(), "/") && os::exists(line.front()))
    line.front() = os::absolute_path(line.front());
  return line;
}

std::string Campaign::directory(int task, int id) const {
  return workdir_.filled([&](int field) { return value(field, task, id, false); });
}

}  // namespace gpuseat::sources
