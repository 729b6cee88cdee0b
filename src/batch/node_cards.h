#pragma once

#include <set>

#include "batch/cards.h"
#include "batch/elastic.h"
#include "batch/memory_caps.h"
#include "engine/card_watch.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// This node's cards. Each takes as many tasks as were asked for or as the autopilot finds best, within the
/// limits of MPS and its memory.
class NodeCards : public Cards {
 public:
  /// `program` is what the first task is known to need.
  NodeCards(engine::SeatPool& pool, Options seating, const BatchOptions& options, Reserved reserved,
            const Workload& workload, const programs::Requirements& program, launch::Say say);

  [[nodiscard]] bool has_gpus() const override { return pool_.has_gpus(); }
  [[nodiscard]] std::string labels_of(const Ints& cards) const override { return pool_.labels_of(cards); }
  const admit::Capacity& capacity(const Progress& progress) override;
  exec::Program occupy(TaskSeat& task, const Strings& command, const EnvironmentChanges& variables,
                       const Progress& progress) override;
  void vacate(const TaskSeat& seat, Outcome outcome, const Progress& progress) override;
  bool make_room(const TaskSeat& seat, Shortage shortage, int beside) override;
  [[nodiscard]] bool lost_a_kernel(const TaskSeat& seat) const override {
    return meters_.lost_a_kernel(seat.task);
  }
  double steer(engine::Engine& engine, const Progress& progress) override;
  [[nodiscard]] std::vector<SharingFound> findings() const override {
    return steering_ ? steering_->findings() : std::vector<SharingFound>();
  }
  std::map<pid_t, int> review(const Workload& workload, bool none_waits,
                              const std::vector<pid_t>& firsts) override;

  [[nodiscard]] std::string daemon_of(int card) const override { return pool_.daemon_of(card); }
  [[nodiscard]] bool shares_daemon(int card) const override { return pool_.has_mps_neighbours(card); }
  [[nodiscard]] bool is_there(const std::string& daemon) const override {
    return faults_.is_there(daemons_.at(daemon));
  }
  engine::DaemonHealth examine(const std::string& daemon) override {
    return faults_.look(daemons_.at(daemon));
  }
  bool renew(const std::string& daemon) override {
    return daemons_.contains(daemon) && faults_.renew(daemons_.at(daemon));
  }
  bool drop_if_lost(const Ints& cards) override;

 private:
  void leave_out_unusable_cards();
  void begin_steering(const programs::Requirements& program);
  void begin_pacing(const programs::Requirements& program);
  [[nodiscard]] bool searches() const { return steering_ && !per_card_; }
  /// Tasks beyond a given number, which start up while those work.
  [[nodiscard]] int spare_on(int card, const Progress& progress) const;
  /// Of the tasks that state no size, on one card.
  [[nodiscard]] int usual_on(int card, const Progress& progress) const;
  void arrange(const Progress& progress);
  void warn_of_capped_slots();
  void line_up(int card, const search::TaskReadings& readings);
  void relieve(int card, search::TaskReadings readings, engine::Engine& engine, double seconds);
  void note_once(const std::string& text);
  void warn_once(const Warning& warning);
  [[nodiscard]] std::string label_of(int card) const { return pool_.plan().node.gpu_labels({card}); }
  [[nodiscard]] std::optional<std::int64_t> memory_of(int card) const;
  /// The most tasks that this card's memory allows, as far as is known.
  [[nodiscard]] int most_on(int card, std::int64_t measured_mib = 0) const;
  [[nodiscard]] int most_by_measure(int card) const;
  bool make_room_in_memory(int card, int task, int beside);
  bool make_room_in_mps(const TaskSeat& seat, int beside);
  [[nodiscard]] EnvironmentChanges sharing_for(const TaskSeat& task, const Seat& seat,
                                               const Progress& progress) const;

  engine::SeatPool& pool_;
  Options seating_;
  const BatchOptions& options_;
  Reserved reserved_;
  Elastic elastic_{pool_, reserved_};
  launch::Say say_;
  Workload workload_;
  std::optional<int> per_card_;  ///< as asked, or by the profile
  int most_tasks_ = kMostRanks;
  admit::Capacity capacity_;
  bool must_arrange_ = true;
  std::optional<Steering> steering_;
  engine::TaskMeters meters_;
  double last_step_ = 0;
  std::map<int, double> last_ends_;  ///< of a task, by card
  std::set<int> lacking_;            ///< cards on which a call waits for room
  MemoryCaps caps_;
  std::int64_t largest_task_mib_ = kSmallestTaskMib;
  std::optional<engine::CardWatch> watch_;
  std::set<int> turned_away_;  ///< tasks, by MPS
  Ints lost_;
  std::map<std::string, Daemon> daemons_;  ///< every one that a task has had
  engine::FaultWatch faults_{pool_.launch()};
  Strings said_;
};

}  // namespace gpuseat::batch
