#include "config/sources.h"

#include <algorithm>

#include "config/options.h"
#include "config/profile.h"
#include "os/files.h"
#include "scheduler/job.h"

namespace gpuseat::config {
namespace {

/// A file that was named must exist; one in a usual place need not.
std::string chosen_file(const Settings& settings, std::string_view option, const Strings& usual_places) {
  if (const Setting* named = settings.find(option)) return named->text();
  const auto found = std::find_if(usual_places.begin(), usual_places.end(), os::exists);
  return found == usual_places.end() ? "" : *found;
}

Strings site_places() {
  Strings places = site_directories();
  for (std::string& place : places) place += "/site.toml";
  return places;
}

bool is_setting(const std::string& name) {
  const auto is_it = [&](const OptionSpec& option) { return option.name == name && option.in_files(); };
  return std::ranges::any_of(seat_options(), is_it) || std::ranges::any_of(reserve_options(), is_it);
}

/// An entry whose key, from `depth` on, is an option, or a variable under [env].
void add_entry(const TomlEntry& entry, std::size_t depth, Level level, Settings& settings) {
  const std::string name = normal_key(entry.key[depth]);
  const std::size_t below = entry.key.size() - depth - 1;
  if (!is_setting(name) || below > (name == "env" ? 1 : 0)) {
    throw Error(sformat("{}: {} is not a setting", entry.origin, quoted(join(entry.key, "."))),
                "keys are named like the options in `gpuseat help run`, and stand before the first table");
  }
  const Strings values =
      below == 0 ? entry.values : Strings{entry.key.back() + "=" + join(entry.values, ",")};
  settings.offer(name, {values, sformat("{}: {}", entry.origin, name), level});
}

void add_file(const std::string& path, Level level, const std::string& queue, Settings& settings,
              std::vector<TableEntry>& tables) {
  if (path.empty()) return;
  std::vector<TomlEntry> for_all_queues;
  for (TomlEntry& entry : read_toml_file(path)) {
    const std::string name = normal_key(entry.key.front());
    if (name == "queues" && entry.key.size() > 2 && is_setting(normal_key(entry.key[2]))) {
      if (entry.key[1] == queue) add_entry(entry, 2, level, settings);
      tables.push_back({{{entry.key[0], entry.key[1]}, {}, entry.origin}, level});
    } else if (name == "script" || name == "queues" ||
               (name == "reserve" && (entry.key.size() > 1 || entry.values.empty()))) {
      tables.push_back({std::move(entry), level});
    } else {
      for_all_queues.push_back(std::move(entry));
    }
  }
  // After the queue's own, which then stand.
  for (const TomlEntry& entry : for_all_queues) add_entry(entry, 0, level, settings);
}

}  // namespace

Strings site_directories() { return {os::own_prefix() + "/etc/gpuseat", "/etc/gpuseat"}; }

std::string normal_key(std::string_view key) {
  std::string name = lower(key);
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

void add_variables(Settings& settings, OptionSpecs options, const Environment& env) {
  for (const OptionSpec& option : options) {
    if (option.reach >= OptionSpec::kFlagOnly) continue;
    const std::string variable = variable_name(option.name);
    const std::string value = env.get(variable);
    if (!value.empty()) settings.offer(std::string(option.name), {{value}, variable, Level::kVariable});
  }
}

std::vector<TableEntry> add_files(Settings& settings, const Environment& env) {
  std::vector<TableEntry> tables;
  if (const Setting* name = settings.find("profile")) add_profile(settings, *name, env);
  const std::string queue = settings.text("queue", scheduler::find_queue(env));
  add_file(chosen_file(settings, "config", {user_directory(env) + "/config.toml"}), Level::kUserFile, queue,
           settings, tables);
  add_file(chosen_file(settings, "site", site_places()), Level::kSiteFile, queue, settings, tables);
  return tables;
}

}  // namespace gpuseat::config
