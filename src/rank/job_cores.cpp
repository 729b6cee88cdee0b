#include "rank/job_cores.h"

#include "base/error.h"
#include "scheduler/backend.h"

namespace gpuseat::rank {
namespace {

class CoreFinder {
 public:
  CoreFinder(const Node& node, const Caller& caller, Remarks& remarks)
      : node_(node),
        caller_(caller),
        env_(caller.around.env),
        who_(caller.who),
        remarks_(remarks),
        backend_(scheduler::backend(caller.job.scheduler)),
        all_(node.cpus()),
        allowed_(all_ & caller.around.cpuset.value_or(all_)) {
    if (const auto bound = who_.inside_seat ? std::nullopt : backend_.bindings(env_)) {
      for (const IdSet& binding : *bound) bindings_.push_back(binding & allowed_);
      if (holds(bindings_, IdSet())) bindings_.clear();
      bound_unlisted_ = bindings_.empty();
    }
    own_ = allowed_ & caller.around.affinity.value_or(
                          who_.has(Launcher::kSchedulerTasks) ? binding_of(own_rank()) : all_);
    job_ = known_to_be_the_jobs();
  }

  CoreAllocation find() {
    if (own_.empty()) {
      throw Error(sformat("this process runs on CPUs {}, and the topology has only {}",
                          caller_.around.affinity.value_or(IdSet()).list(), all_.list()),
                  "use a topology file from this kind of node");
    }
    if (who_.launcher != nullptr) result_.unbind_flag = who_.launcher->unbind_flag;
    if (who_.has(Launcher::kSchedulerTasks)) {
      as_schedulers_task();
    } else if (who_.launcher != nullptr) {
      under_other_launcher();
    } else {
      divide(inside_job(own_), "this process's affinity");
    }
    if (caller_.options.keep_cpus) keep_as_asked();
    if (caller_.options.cpus) use_list(*caller_.options.cpus);
    if (!job_ && !result_.keep && !caller_.options.cpus && result_.pool == allowed_ && !who_.inside_seat &&
        backend_.counts_all_cpus()) {
      result_.granted_count = granted_count();
    }
    remarks_.reasons.push_back(reason_);
    leave_out(caller_.options.exclude_cpus);
    return result_;
  }

 private:
  [[nodiscard]] int own_rank() const { return who_.rank.value_or(0); }
  [[nodiscard]] std::string_view title() const { return backend_.advice().title; }
  [[nodiscard]] IdSet binding_of(int task) const {
    return bindings_.empty() ? all_ : bindings_[task % length(bindings_)];
  }

  [[nodiscard]] std::optional<int> granted_count() const {
    if (caller_.job.scheduler == Scheduler::kNone) return pods_cpu_limit();
    return backend_.cpu_count(caller_.around, who_.has(Launcher::kCopiesEnvironment));
  }

  /// A Kubernetes pod sees all of the node's CPUs, and is held up once it has used its quota of their time.
  [[nodiscard]] std::optional<int> pods_cpu_limit() const {
    if (!env_.has("KUBERNETES_SERVICE_HOST")) return std::nullopt;
    const auto read = [&](const char* name) {
      return caller_.around.read_file(sformat("/sys/fs/cgroup/{}", name)).value_or("") + " ";
    };
    const Strings quota =
        words(read("cpu.max") + read("cpu/cpu.cfs_quota_us") + read("cpu/cpu.cfs_period_us"));
    if (quota.size() < 2 || !(to_int(quota[0]) > 0) || !(to_int(quota[1]) > 0)) return std::nullopt;
    return std::max(*to_int(quota[0]) / *to_int(quota[1]), 1);
  }

  /// The job's CPUs on this node: its list, a whole node, or its cpuset.
  [[nodiscard]] std::optional<IdSet> known_to_be_the_jobs() const {
    if (caller_.job.scheduler == Scheduler::kNone || who_.inside_seat) return std::nullopt;
    const IdSet listed = backend_.listed_cpus(caller_.around) & allowed_;
    if (!listed.empty()) return listed;
    if (granted_count() >= allowed_.count()) return allowed_;
    if (allowed_ == all_) return std::nullopt;
    // A cpuset with more cores than were granted is the system's, not the job's.
    const auto most = backend_.most_cpus(env_);
    const bool too_wide = most && node_.cores_touching(allowed_) > *most;
    return too_wide ? std::nullopt : std::optional(allowed_);
  }

  [[nodiscard]] IdSet inside_job(const IdSet& cpus) const {
    if (!job_) return cpus;
    return job_->intersects(cpus) ? *job_ & cpus : *job_;
  }

  void divide(const IdSet& pool, std::string_view source) {
    result_.pool = result_.common = result_.widest = pool;
    reason_ = sformat("the ranks divide CPUs {}: {}", pool.list(), source);
  }

  void widen_binding(const IdSet& jobs) {
    divide(jobs, sformat("they are the job's, so {}'s binding is widened to them", title()));
  }

  /// A mask that was set between the launcher and here. The other ranks may have been given other ones.
  void obey_inner_mask(const IdSet& common) {
    divide(inside_job(own_), "a mask that was set inside the launcher is a limit");
    result_.common = common;
  }

  void keep(const IdSet& widest, std::string_view why) {
    result_.keep = true;
    result_.pool = own_;
    result_.common = all_;
    result_.widest = widest;
    reason_ = sformat("each rank keeps its cores: {}", why);
  }

  void list_bindings() {
    result_.kept.clear();
    for (int task = 0; task < who_.size; ++task) result_.kept.push_back(binding_of(task));
  }

  void as_schedulers_task() {
    IdSet together;
    for (int task = 0; task < who_.size; ++task) together |= binding_of(task);
    const IdSet binding = binding_of(own_rank()) & allowed_;
    if (own_ != binding && !bound_unlisted_) return obey_inner_mask(job_.value_or(together & allowed_));
    if (job_) return widen_binding(*job_);
    if (own_ == (together & allowed_))
      return divide(own_, sformat("{} gave all tasks the same ones", title()));
    keep(together & allowed_,
         sformat("{} bound the tasks, and does not say which other cores are the job's", title()));
    if (!bound_unlisted_) list_bindings();
  }

  [[nodiscard]] bool launcher_binds() const {
    const Strings signs = words(who_.launcher->bound_signs);
    return who_.has(Launcher::kMayBindUnseen) ||
           std::any_of(signs.begin(), signs.end(), [&](const std::string& sign) { return env_.has(sign); });
  }

  void under_other_launcher() {
    if (who_.has(Launcher::kResourceSets) && who_.size > 1 && allowed_.count() * 2 <= all_.count()) {
      return keep(allowed_, "its resource set has cores of its own");
    }
    if (own_ == allowed_) return divide(inside_job(own_), "the launcher left this process unbound");
    const Ancestor* parent = launcher_process(caller_.around, *who_.launcher);
    IdSet outer = parent == nullptr ? allowed_ : parent->affinity.value_or(allowed_) & allowed_;
    if (outer.empty()) outer = allowed_;
    // A scheduler binds a launcher's daemon as it binds any task. With several tasks, the rest is for the
    // others.
    const bool daemon_bound = bindings_.size() == 1 && bindings_.front() == outer;
    if (own_ == outer && daemon_bound && job_) return widen_binding(*job_);
    if (own_ == outer) return divide(inside_job(own_), "the launcher's own affinity");
    if (!launcher_binds()) return obey_inner_mask(outer);
    if (job_)
      return divide(daemon_bound ? *job_ : inside_job(outer),
                    "they are the job's, so the launcher's binding is widened to them");
    if (caller_.job.scheduler == Scheduler::kNone || backend_.confines_launcher() || outer != allowed_) {
      return divide(outer, "the launcher's binding is widened to the launcher's own affinity");
    }
    keep(allowed_, "the launcher bound the ranks, and the scheduler does not say which cores are the job's");
  }

  void keep_as_asked() {
    keep(result_.widest, "--cpus keep");
    if (who_.size == 1) result_.common = own_;
    if (who_.has(Launcher::kSchedulerTasks) && !bindings_.empty() && own_ == binding_of(own_rank()))
      list_bindings();
  }

  void use_list(const IdSet& cpus) {
    if (!all_.includes(cpus)) {
      throw Error(sformat("--cpus names CPUs that do not exist: {}", (cpus - all_).list()),
                  "choose from " + all_.list());
    }
    if (!result_.widest.includes(cpus)) {
      throw Error(sformat("--cpus names CPUs that this job may not use: {}", (cpus - result_.widest).list()),
                  "choose from " + result_.widest.list());
    }
    divide(cpus, "--cpus");
    result_.keep = false;
    result_.kept.clear();
  }

  void leave_out(const IdSet& cpus) {
    if (result_.keep || !result_.pool.intersects(cpus)) return;
    if (cpus.includes(result_.pool)) {
      remarks_.warnings.push_back(
          {"all-cpus-excluded",
           sformat("exclude-cpus names every CPU that this launch has ({}), so they are used",
                   result_.pool.list()),
           "ask for other cores, or exclude fewer"});
      return;
    }
    remarks_.reasons.push_back("exclude-cpus leaves out CPUs " + (result_.pool & cpus).list());
    result_.pool = result_.pool - cpus;
    result_.common = result_.common - cpus;
    result_.widest = result_.widest - cpus;
  }

  const Node& node_;
  const Caller& caller_;
  const Environment& env_;
  const Identity& who_;
  Remarks& remarks_;
  const scheduler::Backend& backend_;
  IdSet all_;
  IdSet allowed_;  ///< the cpuset
  IdSet own_;      ///< the affinity
  std::vector<IdSet> bindings_;
  bool bound_unlisted_ = false;
  std::optional<IdSet> job_;
  CoreAllocation result_;
  std::string reason_;
};

}  // namespace

CoreAllocation find_job_cores(const Node& node, const Caller& caller, Remarks& remarks) {
  if (!node.cores.empty()) return CoreFinder(node, caller, remarks).find();
  if (caller.options.cpus || caller.options.cores_per_rank) {
    throw Error("the topology lists no cores to choose from",
                "leave out --cpus and --cores-per-rank, or use a whole file");
  }
  return {};
}

}  // namespace gpuseat::rank
