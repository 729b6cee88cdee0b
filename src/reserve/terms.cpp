#include "reserve/terms.h"

#include <grp.h>
#include <unistd.h>

#include "config/options.h"
#include "ledger/cancellation.h"
#include "ledger/history.h"
#include "os/files.h"

namespace gpuseat::reserve {
namespace {

using config::Setting;
using ledger::kMostPriority;

struct Policy {
  std::optional<Setting> longest;
  std::optional<Setting> usual;  ///< TOML has no room for `reserve = 1` beside [reserve]
  std::vector<std::pair<std::string, int>> priorities;  ///< by group
  bool shares_cards = false;
  std::optional<Setting> lend_after;
  Strings ignored_programs;
  ledger::Caps caps;
  std::optional<Setting> admins;  ///< looked up only for a reservation, since that may ask a server
};

gid_t group_named(const Setting& setting) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): one thread
  if (const group* found = ::getgrnam(setting.text().c_str())) return found->gr_gid;
  const auto number = to_uint64(setting.text());
  if (!number || *number >= UINT32_MAX)
    throw setting.refuse("is not a Unix group here", "give one name or number from `getent group`");
  return static_cast<gid_t>(*number);
}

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
    } else if (name == "share-cards" && entry.key.size() == 2) {
      policy.shares_cards = setting.as_switch();
    } else if (name == "ignore" && entry.key.size() == 2) {
      policy.ignored_programs = entry.values;
    } else if (name == "default" && entry.key.size() == 2) {
      policy.usual = setting;
    } else if (name == "max-gpus" && entry.key.size() == 2) {
      policy.caps.gpus = setting.as_integer(1, kMostGpus);
    } else if (name == "max-jobs" && entry.key.size() == 2) {
      policy.caps.requests = setting.as_integer(1, kMostGpus * ledger::kMostParts);
    } else if (name == "lend-after" && entry.key.size() == 2) {
      policy.lend_after = setting;
    } else if (name == "admins" && entry.key.size() == 2) {
      policy.admins = setting;
    } else if (name == "priority" && entry.key.size() == 3) {
      policy.priorities.emplace_back(entry.key[2], setting.as_integer(-kMostPriority, kMostPriority));
    } else {
      throw setting.refuse(
          "is not a setting of [reserve]",
          "use default, max-time, max-gpus, max-jobs, lend-after, admins, share-cards or ignore, and "
          "`GROUP = N` under [reserve.priority]");
    }
  }
  return policy;
}

/// By name and by number.
Strings own_groups() {
  Strings groups;
  for (const gid_t number : ledger::own_groups()) {
    groups.push_back(std::to_string(number));
    const group* found = ::getgrgid(number);  // NOLINT(concurrency-mt-unsafe): one thread
    if (found != nullptr) groups.emplace_back(found->gr_name);
  }
  return groups;
}

int chosen_priority(const Setting* setting, const Policy& policy) {
  const auto asked =
      setting == nullptr ? std::nullopt : std::optional(setting->as_integer(-kMostPriority, kMostPriority));
  if (policy.priorities.empty()) return asked.value_or(0);
  const Strings own = own_groups();
  std::optional<int> highest;
  for (const auto& [group, priority] : policy.priorities) {
    if (holds(own, group)) highest = std::max(priority, highest.value_or(priority));
  }
  const int allowed = highest.value_or(0);
  if (asked > allowed)
    throw setting->refuse("is more than the site gives your groups", sformat("give {} or less", allowed));
  return asked.value_or(allowed);
}

void read_amount(const Setting& setting, Terms& terms) {
  const std::string text = lower(trim(setting.text()));
  if (text == "none") return;
  terms.origin = setting.origin;
  terms.count = 1;
  if (to_int(text)) return static_cast<void>(terms.count = setting.as_integer(1, kMostGpus));
  if (text == "any") return static_cast<void>(terms.most = kMostGpus);
  if (const Strings ends = split(text, '-'); ends.size() == 2 && to_int(ends[0]) && to_int(ends[1])) {
    terms.count = to_int(ends[0]);
    terms.most = to_int(ends[1]).value_or(0);
    if (terms.count < 1 || terms.count > terms.most || terms.most > kMostGpus)
      throw setting.refuse("is not a range of GPUs", "give the least and the most, such as 1-4, or any");
    return;
  }
  const Strings sides = split(text, '/');
  const double fraction = sides.size() == 2
                              ? to_double(sides[0]).value_or(0) / to_double(sides[1]).value_or(0)
                              : to_double(text).value_or(0);
  if (!(fraction >= 1.0 / ledger::kMostParts && fraction <= 1)) {
    throw setting.refuse(
        "is neither a number of GPUs nor a usable part of one",
        sformat("give a whole number, a range such as 1-4, or a fraction from 1/{} to 1, such as 1/4 or 0.25",
                ledger::kMostParts));
  }
  if (fraction < 1) terms.part = {fraction};
}

/// Of --reserve and --gpu-mem, one that says "none" or "whole cards" in a weaker place gives way.
Terms read_wanted(const Setting* amount, const Setting* memory) {
  Terms terms;
  if (amount != nullptr) read_amount(*amount, terms);
  if (memory == nullptr || (amount != nullptr && !terms.count && amount->level <= memory->level))
    return terms;
  terms.least_memory_mib = memory->as_mebibytes();
  if (amount == nullptr || (!terms.part && memory->level < amount->level)) {
    terms.count = 1;
    terms.most = 0;
    terms.origin = memory->origin;
    terms.part = admit::Part();
  }
  if (terms.part) terms.part->memory_mib = terms.least_memory_mib;
  return terms;
}

void read_lending(const Setting* setting, const Policy& policy, const Setting* background, Terms& terms) {
  const bool has_gpu = terms.count > 0;
  if (terms.count == 0 && background != nullptr && background->level == config::Level::kFlag)
    throw Error("a job without a GPU has none to give way on", "leave out --background");
  terms.background = has_gpu && background != nullptr;
  if (setting == nullptr && policy.lend_after) setting = &*policy.lend_after;
  if (setting == nullptr || lower(trim(setting->text())) == "never") return;
  const double seconds = setting->as_seconds();
  const bool can_lend = has_gpu && !terms.background;
  if (can_lend) terms.lend_after_seconds = seconds;
  if (setting->level != config::Level::kFlag) return;
  if (!can_lend)
    throw has_gpu
        ? setting->refuse("cannot go with background work, which gives way anyhow", "leave one of them out")
        : Error("--lend-after is given without a GPU to lend", "add --reserve K");
  terms.lending_flag = setting->origin;
}

}  // namespace

Terms read_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                 const std::function<bool()>& inside_reservation, const Setting* for_job) {
  const Policy policy = read_policy(tables);
  const Setting* amount = settings.find("reserve");
  if (amount == nullptr && policy.usual) amount = &*policy.usual;
  const Setting* memory = settings.find("gpu-mem");
  const Setting* background = settings.is_on("background") ? settings.find("background") : nullptr;
  const Setting one_card{{"1"},
                         background == nullptr ? "" : background->origin,
                         background == nullptr ? config::Level::kFlag : background->level};
  if (amount == nullptr && memory == nullptr)
    amount = background == nullptr || for_job != nullptr ? for_job : &one_card;
  const auto is_flag = [](const Setting* setting) {
    return setting != nullptr && setting->level == config::Level::kFlag;
  };
  const bool needs_no_gpu =
      for_job != nullptr && is_flag(amount) && holds<std::string>({"none", "0"}, lower(trim(amount->text())));
  if (needs_no_gpu && is_flag(memory))
    throw memory->refuse("needs a GPU", "leave out --reserve none, or this");
  Terms terms = needs_no_gpu ? Terms{.count = 0, .origin = amount->origin} : read_wanted(amount, memory);
  if (terms.count && !is_flag(amount) && !is_flag(memory) && inside_reservation()) terms = {};
  const Setting* limit = settings.find("time-limit");
  if (limit != nullptr) terms.time_limit_seconds = limit->as_seconds();
  terms.warn_signal = config::warn_signal(settings);
  for (const char* name : {"wait", "no-wait", "priority", "background"}) {
    if (!terms.count && is_flag(settings.find(name)))
      throw Error(sformat("--{} is given without --reserve", name), "add --reserve K");
  }
  terms.history_directory = os::absolute_path(settings.text("history-dir", ledger::kUsualHistoryDirectory));
  read_lending(settings.find("lend-after"), policy, background, terms);
  if (!terms.count) return terms;

  const Setting* wait = settings.find("wait");
  const Setting* no_wait = settings.is_on("no-wait") ? settings.find("no-wait") : nullptr;
  if (wait != nullptr && no_wait != nullptr && wait->level == no_wait->level)
    throw wait->refuse("cannot go with " + no_wait->origin, "leave one of them out");
  if (no_wait != nullptr) terms.patience_seconds = 0;
  if (wait != nullptr && (no_wait == nullptr || wait->level < no_wait->level))
    terms.patience_seconds = wait->text() == "0" ? 0 : wait->as_seconds();
  terms.admits_other_users = policy.shares_cards;
  terms.ignored_programs = policy.ignored_programs;
  terms.is_default = memory == nullptr && amount != nullptr &&
                     (amount->level == config::Level::kSiteFile || amount == &one_card);
  terms.caps = policy.caps;
  if (amount != nullptr && policy.caps.gpus > 0 && !terms.background && terms.count > policy.caps.gpus)
    throw amount->refuse("is more than the site lets one user hold",
                         sformat("ask for {} or fewer", policy.caps.gpus));
  if (policy.admins) terms.admin_group = group_named(*policy.admins);
  terms.priority = chosen_priority(settings.find("priority"), policy);
  if (!policy.longest) return terms;
  const double longest = policy.longest->as_seconds();
  if (limit == nullptr) terms.time_limit_seconds = longest;
  if (limit != nullptr && terms.time_limit_seconds > longest)
    throw limit->refuse("is longer than the site allows", sformat("give up to {}", policy.longest->text()));
  return terms;
}

void write_terms(const Terms& terms, ledger::Entry& request) {
  request.priority = terms.priority;
  request.count = terms.count.value_or(1);
  request.most = std::min(terms.most, length(request.cards));
  request.part = terms.part;
  request.time_limit = terms.time_limit_seconds;
  request.background = terms.background;
  request.caps = terms.caps;
  request.admin_group = terms.admin_group;
}

Strings ignored_programs(const std::vector<config::TableEntry>& tables) {
  return read_policy(tables).ignored_programs;
}

void forgo_lending(Terms& terms, const std::string& why, const std::string& remedy) {
  if (!terms.lending_flag.empty())
    throw Error(sformat("{} cannot work, since {}", terms.lending_flag, why), remedy);
  terms.lend_after_seconds.reset();
}

void forgo_suspending(Terms& terms) {
  terms.can_suspend = false;
  if (terms.background)
    throw Error("only the programs of `run`, `submit` and `batch` can give way", "leave out --background");
}

int permitted_priority(const Setting& asked, const std::vector<config::TableEntry>& tables) {
  return chosen_priority(&asked, read_policy(tables));
}

double extended_limit(double seconds, const Setting& more, const std::vector<config::TableEntry>& tables) {
  const std::optional<Setting> longest = read_policy(tables).longest;
  const double sum = seconds + more.as_seconds();
  if (longest && sum > longest->as_seconds()) {
    throw more.refuse(sformat("would take the job past the {} that the site allows", longest->text()),
                      sformat("it has {} already", duration_text(seconds)));
  }
  return sum;
}

}  // namespace gpuseat::reserve
