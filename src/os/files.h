#pragma once

#include <sys/stat.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace gpuseat::os {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;

/// A file's content, or nothing (with errno set) when it cannot be read or is longer than `limit`.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 4 * kMebibyte);
/// A text file that the user named, without BOM and CR. Throws with `kind` and `remedy` in the message.
std::string read_user_file(const std::string& path, std::string_view kind, std::size_t limit,
                           const std::string& remedy);
inline constexpr std::size_t kLongestReading = 4 * kMebibyte;
/// What a growing file has from `offset` on, up to kLongestReading, and moves the offset past that.
std::string read_from(const std::string& path, off_t& offset);
/// Writes a file that the user named, or throws.
void write_user_file(const std::string& path, std::string_view content);
/// Replaces a private file so that readers see all of it or none.
bool replace_file(const std::string& path, std::string_view content);

std::optional<struct stat> file_status(const std::string& path);
bool exists(const std::string& path);
/// Whether a device file exists and may not be used. Opening it would wake an idle GPU, which takes seconds.
bool device_refuses(const std::string& path);
/// In no order.
void visit_directory(const std::string& path, const std::function<void(std::string_view name)>& visit);
/// The sorted names in a directory that start with `prefix`; none when it cannot be read.
Strings list_directory(const std::string& path, std::string_view prefix = "");
bool make_directories(const std::string& path);
void remove_tree(const std::string& path);
std::string absolute_path(const std::string& path);
/// With links followed, as far as the path exists.
std::string real_path(const std::string& path);
/// The absolute path of a program on a PATH-style list.
std::optional<std::string> find_program(std::string_view name, std::string_view search_path);

std::string host_name();
std::string own_executable();
/// The directory above the one that holds this program.
std::string own_prefix();

}  // namespace gpuseat::os
