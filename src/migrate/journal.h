#pragma once

#include <functional>

#include "record/log.h"

/// Converters for what earlier releases stored.
namespace gpuseat::migrate {

/// Whether the file is a journal of version 1 or 2, which had lines of words.
bool is_former_journal(const std::string& path);

/// Gives such a journal's events as records of today's, and returns how many lines were damaged. Version 1
/// knew some tasks by other keys, which `present_key` maps.
int convert_journal(const std::string& path, const std::function<std::uint64_t(std::uint64_t)>& present_key,
                    const std::function<void(const record::Record&)>& take);

}  // namespace gpuseat::migrate
