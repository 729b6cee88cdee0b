#include "reserve/terms.h"

#include <grp.h>
#include <unistd.h>

#include <array>

#include "config/options.h"
#include "ledger/request.h"

namespace gpuseat::reserve {
namespace {

using config::Setting;

struct Policy {
  std::optional<Setting> longest;
  std::vector<std::pair<std::string, int>> priorities;  ///< by group
};

Policy read_policy(const std::vector<config::TableEntry>& tables) {
  Policy policy;
  for (const auto& [entry, level] : tables) {
    if (config::normal_key(entry.key.front()) != "reserve" || entry.values.empty()) continue;
    const Setting setting{entry.values, sformat("{}: {}", entry.origin, entry.key.back()), level};
    const std::string name = entry.key.size() > 1 ? config::normal_key(entry.key[1]) : "";
    if (level != config::Level::kSiteFile)
      throw setting.refuse("is the site's to set", "take [reserve] out of your own file");
    if (name == "max-time" && entry.key.size() == 2) {
      policy.longest = setting;
    } else if (name == "priority" && entry.key.size() == 3) {
      policy.priorities.emplace_back(entry.key[2], setting.as_integer(-kMostPriority, kMostPriority));
    } else {
      throw setting.refuse("is not a setting of [reserve]",
                           "use `max-time = \"24h\"`, and `GROUP = N` under [reserve.priority]");
    }
  }
  return policy;
}

int chosen_priority(const config::Settings& settings, const Policy& policy,
                    const std::function<Strings()>& groups) {
  const auto asked = settings.integer("priority", -kMostPriority, kMostPriority);
  if (policy.priorities.empty()) return asked.value_or(0);
  const Strings own = groups();
  std::optional<int> highest;
  for (const auto& [group, priority] : policy.priorities) {
    if (holds(own, group)) highest = std::max(priority, highest.value_or(priority));
  }
  const int allowed = highest.value_or(0);
  if (asked > allowed)
    throw settings.find("priority")
        ->refuse("is more than the site gives your groups", sformat("give {} or less", allowed));
  return asked.value_or(allowed);
}

}  // namespace

Terms read_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                 const std::function<Strings()>& groups) {
  Terms terms{.count = settings.integer("reserve", 1, kMostGpus), .directory = settings.text("reserve-dir")};
  const Setting* limit = settings.find("time-limit");
  if (limit != nullptr) terms.time_limit_seconds = limit->as_seconds();
  for (const char* name : {"wait", "no-wait", "priority"}) {
    if (!terms.count && settings.find(name) != nullptr)
      throw Error(sformat("--{} is given without --reserve", name), "add --reserve K");
  }
  if (!terms.count) return terms;

  if (settings.is_on("no-wait")) terms.patience_seconds = 0;
  if (const Setting* wait = settings.find("wait")) {
    if (terms.patience_seconds) throw wait->refuse("cannot go with --no-wait", "leave one of them out");
    terms.patience_seconds = wait->text() == "0" ? 0 : wait->as_seconds();
  }
  const Policy policy = read_policy(tables);
  terms.priority = chosen_priority(settings, policy, groups);
  if (!policy.longest) return terms;
  const double longest = policy.longest->as_seconds();
  if (limit == nullptr) terms.time_limit_seconds = longest;
  if (limit != nullptr && terms.time_limit_seconds > longest)
    throw limit->refuse("is longer than the site allows", sformat("give up to {}", policy.longest->text()));
  return terms;
}

Strings own_groups() {
  std::vector<gid_t> numbers(std::max(::getgroups(0, nullptr), 0));
  numbers.resize(std::max(::getgroups(length(numbers), numbers.data()), 0));
  numbers.push_back(::getegid());
  Strings groups;
  for (const gid_t number : numbers) {
    groups.push_back(std::to_string(number));
    const group* found = ::getgrgid(number);  // NOLINT(concurrency-mt-unsafe): one thread
    if (found != nullptr) groups.emplace_back(found->gr_name);
  }
  return groups;
}

}  // namespace gpuseat::reserve
