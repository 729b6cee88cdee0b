// Each case needs a process of its own, with the stand-ins and two GPUs; tests/cli/test_library.py sees to
// that.
#include <gmock/gmock.h>
#include <sched.h>

#include <csignal>
#include <future>
#include <gpuseat/gpuseat.hpp>
#include <thread>

namespace {

using testing::HasSubstr;

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? "(unset)" : value;
}

int own_cpus() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof(set), &set);
  return CPU_COUNT(&set);
}

void expect_failure(int code, int expected, const char* words) {
  EXPECT_EQ(code, expected);
  EXPECT_THAT(gpuseat_last_error(), AllOf(HasSubstr(words), HasSubstr("; ")));
}

TEST(Library, AProcessCanBeBoundToAnothersPlan) {
  expect_failure(gpuseat_bind_process("some", nullptr, 0), GPUSEAT_ERROR_ARGUMENT, "`cpus`");
  std::promise<void> bound;
  auto other = std::async(std::launch::async, [&] {
    bound.get_future().wait();
    return own_cpus();
  });
  EXPECT_EQ(gpuseat_bind_process("1", "", 0), GPUSEAT_OK);
  bound.set_value();
  EXPECT_EQ(other.get(), 1);
  EXPECT_EQ(gpuseat_cuda_has_started(), 0);
}

TEST(Library, BadArgumentsGetACodeAndAMessage) {
  gpuseat_plan* plan = nullptr;
  const char* value = nullptr;
  EXPECT_STREQ(gpuseat_last_error(), "");
  expect_failure(gpuseat_plan_create(2, nullptr, nullptr), GPUSEAT_ERROR_ARGUMENT, "`plan` is null");
  for (const int seats : {0, -1, 8193})
    expect_failure(gpuseat_plan_create(seats, nullptr, &plan), GPUSEAT_ERROR_ARGUMENT, "`seats`");
  for (const int rank : {-1, 2})
    expect_failure(gpuseat_seat_process(rank, 2, nullptr), GPUSEAT_ERROR_ARGUMENT, "`local_rank`");
  expect_failure(gpuseat_seat_process(0, 0, nullptr), GPUSEAT_ERROR_ARGUMENT, "`local_size`");
  expect_failure(gpuseat_plan_create(1, std::string(70000, ' ').c_str(), &plan), GPUSEAT_ERROR_ARGUMENT,
                 "64 KiB");
  expect_failure(gpuseat_plan_create(1, "--gpus 7", &plan), GPUSEAT_ERROR_REFUSED, "7");
  expect_failure(gpuseat_plan_create(1, "--nonsense", &plan), GPUSEAT_ERROR_REFUSED, "--nonsense");
  expect_failure(gpuseat_plan_create(1, "--help", &plan), GPUSEAT_ERROR_REFUSED, "help");
  expect_failure(gpuseat_seat_process(0, 1, "-n 2"), GPUSEAT_ERROR_REFUSED, "-n");
  expect_failure(gpuseat_seat_thread(nullptr, 0), GPUSEAT_ERROR_ARGUMENT, "null");
  expect_failure(gpuseat_check_thread(nullptr, 0), GPUSEAT_ERROR_ARGUMENT, "null");
  expect_failure(gpuseat_locate_thread(nullptr), GPUSEAT_ERROR_ARGUMENT, "null");
  EXPECT_EQ(plan, nullptr);
  gpuseat_plan_destroy(nullptr);

  ASSERT_EQ(gpuseat_plan_create(2, nullptr, &plan), GPUSEAT_OK);
  expect_failure(gpuseat_seat_thread(plan, 2), GPUSEAT_ERROR_ARGUMENT, "0 to 1");
  expect_failure(gpuseat_plan_get(plan, 0, nullptr, &value), GPUSEAT_ERROR_ARGUMENT, "`key`");
  expect_failure(gpuseat_plan_get(plan, 0, "gpus", nullptr), GPUSEAT_ERROR_ARGUMENT, "`value`");
  expect_failure(gpuseat_plan_get(plan, 0, "colour", &value), GPUSEAT_ERROR_ARGUMENT, "colour");
  gpuseat_plan_destroy(plan);
}

TEST(Library, APlanChangesNothingEvenWithChildrenIgnored) {
  static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
  const gpuseat::Plan plan(4, "--mps off");
  EXPECT_EQ(plan.get(0, "gpus") + plan.get(1, "gpus") + plan.get(2, "gpus") + plan.get(3, "gpus"), "0011");
  EXPECT_EQ(plan.get(3, "cpus") + " " + plan.get(3, "numa"), "1 1");
  EXPECT_THAT(plan.get(0, "json"), HasSubstr(plan.get(3, "uuids")));
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES"), "(unset)");
  EXPECT_EQ(gpuseat::locate_thread().device, -1);
}

TEST(Library, AProcessIsSeatedOnceWithAllItsThreads) {
  std::promise<void> seated;
  auto earlier = std::async(std::launch::async, [&] {
    seated.get_future().wait();
    return own_cpus();
  });
  EXPECT_EQ(gpuseat::seat_process(1, 2), "");
  seated.set_value();
  EXPECT_EQ(earlier.get(), 1);
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES") + variable("GPUSEAT_SEAT_CPUS"), "11");
  expect_failure(gpuseat_seat_process(0, 2, nullptr), GPUSEAT_ERROR_TOO_LATE, "already");

  const gpuseat::Plan plan(1, "--cpus 1");
  plan.seat_thread(0);
  EXPECT_EQ(plan.get(0, "gpus"), "1");
  EXPECT_EQ(gpuseat::locate_thread().device, 0);
}

TEST(Library, ItsDaemonOutlivesTheCall) {
  gpuseat::seat_process(0, 4, "--share 50");
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_EQ(access((variable("CUDA_MPS_PIPE_DIRECTORY") + "/control").c_str(), F_OK), 0);
  EXPECT_EQ(variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"), "50");
}

TEST(Library, OnceCudaRunsItIsTooLateForTheProcess) {
  gpuseat::Plan(1).seat_thread(0);
  expect_failure(gpuseat_seat_process(0, 2, nullptr), GPUSEAT_ERROR_TOO_LATE, "CUDA has started");
}

TEST(Library, TheCheckFindsADeviceThatWasChosenInAnotherThread) {
  gpuseat_plan* plan = nullptr;
  ASSERT_EQ(gpuseat_plan_create(2, nullptr, &plan), GPUSEAT_OK);
  ASSERT_EQ(gpuseat_seat_thread(plan, 1), GPUSEAT_OK);
  std::thread([&] {
    expect_failure(gpuseat_check_thread(plan, 1), GPUSEAT_ERROR_MISPLACED, "would use the first");
    EXPECT_EQ(gpuseat_seat_thread(plan, 0), GPUSEAT_OK);
    expect_failure(gpuseat_check_thread(plan, 1), GPUSEAT_ERROR_MISPLACED, "uses the GPU at");
  }).join();
  EXPECT_STREQ(gpuseat_last_error(), "");
  EXPECT_EQ(gpuseat_check_thread(plan, 1), GPUSEAT_OK);
  cpu_set_t first{};
  CPU_SET(0, &first);
  sched_setaffinity(0, sizeof(first), &first);
  expect_failure(gpuseat_check_thread(plan, 1), GPUSEAT_ERROR_MISPLACED, "may run on CPUs 0");
  gpuseat_plan_destroy(plan);
}

TEST(Library, ManyThreadsPlanAndSitAtOnce) {
  const gpuseat::Plan shared(2);
  std::vector<std::future<bool>> threads;
  for (int thread = 0; thread < 16; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, seat = thread % 2] {
      const gpuseat::Plan own(2);
      shared.seat_thread(seat);
      own.check_thread(seat);
      const gpuseat_place place = gpuseat::locate_thread();
      return place.device == seat && place.cpu == seat && place.uuid == own.get(seat, "uuids") &&
             place.pci == own.get(seat, "pci") && gpuseat_seat_thread(nullptr, 0) == GPUSEAT_ERROR_ARGUMENT &&
             *gpuseat_process_warnings() == '\0';
    }));
  }
  for (auto& thread : threads) EXPECT_TRUE(thread.get());
}

TEST(Library, WithoutCudaAThreadIsTold) {
  unsetenv("FAKE_NVML");  // NOLINT(concurrency-mt-unsafe)
  try {
    gpuseat::Plan(1).seat_thread(0);
    FAIL();
  } catch (const gpuseat::Failure& failure) {
    EXPECT_EQ(failure.code(), GPUSEAT_ERROR_CUDA);
    EXPECT_THAT(failure.what(), HasSubstr("cuInit fails"));
  }
  gpuseat::Plan(2, "--gpus-per-rank 0").seat_thread(1);
  EXPECT_EQ(own_cpus(), 1);
}

}  // namespace
