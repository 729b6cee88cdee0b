#include "base/environment.h"

#include <unistd.h>

namespace gpuseat {

Environment Environment::current() {
  Environment env;
  for (char** entry = environ; *entry != nullptr; ++entry) env.add_entry(*entry);
  return env;
}

Environment Environment::from_block(std::string_view block) {
  Environment env;
  while (!block.empty()) {
    const std::string_view entry = block.substr(0, block.find('\0'));
    env.add_entry(entry);
    block.remove_prefix(std::min(block.size(), entry.size() + 1));
  }
  return env;
}

void Environment::add_entry(std::string_view entry) {
  const auto equals = entry.find('=');
  if (equals != std::string_view::npos) values_.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

std::optional<std::string> Environment::find(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

Strings Environment::entries() const {
  Strings all;
  all.reserve(values_.size());
  for (const auto& [name, value] : values_) all.push_back(sformat("{}={}", name, value));
  return all;
}

void Environment::apply(const EnvironmentChanges& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      values_[name] = *value;
    } else {
      values_.erase(name);
    }
  }
}

void Environment::remove_starting_with(std::string_view prefix) {
  std::erase_if(values_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

}  // namespace gpuseat
