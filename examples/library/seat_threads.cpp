// The C++ wrapper: two threads, each on its own GPU and cores.
#include <future>
#include <gpuseat/gpuseat.hpp>
#include <iostream>
#include <vector>

int main() {
  try {
    constexpr int kThreads = 2;
    const gpuseat::Plan plan(kThreads);
    std::vector<std::future<gpuseat_place>> places;
    for (int seat = 0; seat < kThreads; ++seat) {
      places.push_back(std::async(std::launch::async, [plan, seat] {
        plan.seat_thread(seat);
        plan.check_thread(seat);
        return gpuseat::locate_thread();
      }));
    }
    for (int seat = 0; seat < kThreads; ++seat) {
      const gpuseat_place place = places[seat].get();
      std::cout << "thread=" << seat << " cpus=" << plan.get(seat, "cpus") << " device=" << place.device
                << " uuid=" << place.uuid << '\n';
    }
    return 0;
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
}
