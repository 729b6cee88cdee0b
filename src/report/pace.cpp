#include "report/pace.h"

#include <algorithm>
#include <cmath>

namespace gpuseat::report {

std::optional<double> seconds_left(const Pace& pace) {
  if (pace.ended == 0 || (pace.waiting == 0 && pace.ages.empty())) return std::nullopt;
  const double usual = pace.task_seconds / pace.ended;
  double done = pace.ended;
  double to_do = pace.waiting;
  // The last few do not end sooner for being few.
  double longest = pace.waiting > 0 ? usual : 0;
  for (const double age : pace.ages) {
    // The further a task is past the usual time, the less that says of it.
    const double rest = std::abs(usual - age);
    const double part = age > 0 ? age / (age + rest) : 0;
    done += part;
    to_do += 1 - part;
    longest = std::max(longest, rest);
  }
  return std::max(pace.seconds * to_do / done, longest);
}

}  // namespace gpuseat::report
