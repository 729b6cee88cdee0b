// gpuseat-timer THREADS own|main BYTES prints "ready UUID MPS SETUP" for each thread. For each line
// "launch|to-host|to-device SECONDS" of its input, all threads then repeat that call for so long, and it
// prints "done FIRST CALLS SECONDS" and the calls' 101 percentiles for each. Times are in seconds.
//
// With "main" the main thread chooses each thread's device, which has no effect on that thread: the classic
// mistake.
#include <algorithm>
#include <barrier>
#include <chrono>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include "device.h"

namespace {

using Call = void (probe::Lane::*)();
using Clock = std::chrono::steady_clock;

constexpr double kWarmUpPart = 0.1;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string time_calls(probe::Lane& lane, Call call, double seconds) {
  const auto once = [&] {
    const auto start = Clock::now();
    (lane.*call)();
    return seconds_since(start);
  };
  const double first = once();
  for (const auto start = Clock::now(); seconds_since(start) < seconds * kWarmUpPart;) once();
  std::vector<double> times;
  const auto start = Clock::now();
  while (times.empty() || seconds_since(start) < seconds) times.push_back(once());
  std::ostringstream line;
  line << "done " << first << ' ' << times.size() << ' ' << seconds_since(start);
  std::sort(times.begin(), times.end());
  for (std::size_t percent = 0; percent <= 100; ++percent)
    line << ' ' << times[(times.size() - 1) * percent / 100];
  return line.str();
}

/// Threads that keep their lanes, and act together at each order.
class Team {
 public:
  Team(int size, bool main_chooses, std::size_t bytes) : answers_(size), meeting_(size + 1) {
    const int devices = probe::device_count();
    for (int number = 0; main_chooses && number < size; ++number) probe::choose_device(number % devices);
    for (int number = 0; number < size; ++number)
      threads_.emplace_back(
          [=, this] { work(answers_[number], main_chooses ? -1 : number % devices, bytes); });
    meeting_.arrive_and_wait();
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    call_ = nullptr;
    meeting_.arrive_and_wait();
  }

  void order(Call call, double seconds) {
    call_ = call;
    seconds_ = seconds;
    meeting_.arrive_and_wait();
    meeting_.arrive_and_wait();
  }

  /// False if a thread has failed.
  [[nodiscard]] bool print() const {
    for (const std::string& answer : answers_) std::cout << answer << '\n';
    std::cout << std::flush;
    return std::none_of(answers_.begin(), answers_.end(),
                        [](const std::string& answer) { return answer.starts_with("error"); });
  }

 private:
  void work(std::string& answer, int device, std::size_t bytes) {
    const auto attempt = [&](const std::function<std::string()>& step) {
      try {
        answer = step();
      } catch (const std::exception& error) {
        answer = std::string("error: ") + error.what();
      }
      meeting_.arrive_and_wait();
    };
    std::unique_ptr<probe::Lane> lane;
    attempt([&] {
      const auto start = Clock::now();
      if (device >= 0) probe::choose_device(device);
      const probe::DeviceFacts facts = probe::current_device();
      lane = std::make_unique<probe::Lane>(bytes);
      return "ready " + facts.uuid + (facts.under_mps ? " 1 " : " 0 ") + std::to_string(seconds_since(start));
    });
    for (meeting_.arrive_and_wait(); call_ != nullptr; meeting_.arrive_and_wait())
      attempt([&] { return time_calls(*lane, call_, seconds_); });
  }

  std::vector<std::string> answers_;
  std::barrier<> meeting_;
  Call call_ = nullptr;
  double seconds_ = 0;
  std::vector<std::jthread> threads_;
};

int serve(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) throw std::runtime_error("this probe belongs to `gpuseat bench`");
  const std::map<std::string, Call> calls{{"launch", &probe::Lane::launch_empty_kernel},
                                          {"to-host", &probe::Lane::copy_to_host},
                                          {"to-device", &probe::Lane::copy_to_device}};
  Team team(std::stoi(arguments[0]), arguments[1] == "main", std::stoul(arguments[2]));
  std::string name;
  for (double seconds = 0; team.print(); team.order(calls.at(name), seconds)) {
    if (!(std::cin >> name >> seconds)) return 0;
  }
  return 1;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return serve({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
