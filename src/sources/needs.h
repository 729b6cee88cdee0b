#pragma once

#include "config/settings.h"

namespace gpuseat::sources {

/// What a task says that it needs. Where it says nothing, it gets what any task gets.
struct Needs {
  std::optional<double> gpus = {};           ///< none, a part of one, or several whole ones
  std::optional<std::int64_t> gpu_mib = {};  ///< on each of its GPUs, for all its ranks together
  std::optional<int> cores = {};
  std::optional<int> ranks = {};
  std::optional<double> seconds = {};
  bool starts_ranks = false;  ///< its command has a launcher of its own

  /// With what it leaves open taken from `usual`.
  [[nodiscard]] Needs over(const Needs& usual) const;
  [[nodiscard]] bool says_size() const { return gpus || gpu_mib || cores || ranks > 1; }
  [[nodiscard]] bool needs_launcher() const { return ranks > 1 && !starts_ranks; }
  // NOLINTNEXTLINE(modernize-use-nullptr,readability-implicit-bool-conversion): in what the compiler writes
  auto operator<=>(const Needs&) const = default;
};

/// "gpu-mem" for "GPU_mem" and the like; empty for a name that is no need's.
std::string need_name(std::string_view name);
/// `name` is one that need_name() gives. Throws for a bad value; an empty one says nothing.
void set_need(Needs& needs, const std::string& name, const config::Setting& value);
/// From "gpus=2 gpu-mem=10G". `origin` is for errors.
Needs parse_needs(std::string_view text, const std::string& origin);
/// The reverse.
std::string needs_text(const Needs& needs);

}  // namespace gpuseat::sources
