#include "os/memory.h"

#include <cmath>

#include "base/text.h"
#include "os/files.h"

namespace gpuseat::os {
namespace {

double bytes_left_in(const std::string& cgroup, bool unified, const FileReader& read) {
  const auto text = [&](const char* name) { return read(cgroup + "/memory." + name).value_or(""); };
  const double limit = to_double(trim(text(unified ? "max" : "limit_in_bytes"))).value_or(HUGE_VAL);
  const double used = to_double(trim(text(unified ? "current" : "usage_in_bytes"))).value_or(0);
  return limit - used +
         to_double(word_after(text("stat"), unified ? "inactive_file" : "total_inactive_file")).value_or(0);
}

}  // namespace

double available_memory_mib(const FileReader& read) {
  double bytes =
      to_double(word_after(read("/proc/meminfo").value_or(""), "MemAvailable:")).value_or(HUGE_VAL) * 1024;
  for (const std::string& line : split(read("/proc/self/cgroup").value_or(""), '\n')) {
    const Strings fields = split(line, ':');
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    const std::string root = fields[1].empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::string path = root + fields[2]; path.size() >= root.size(); path.resize(path.rfind('/')))
      bytes = std::min(bytes, bytes_left_in(path, fields[1].empty(), read));
  }
  return bytes / kMebibyte;
}

double available_memory_mib() {
  return available_memory_mib([](const std::string& path) { return read_file(path); });
}

}  // namespace gpuseat::os
