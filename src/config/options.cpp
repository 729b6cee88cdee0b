#include "config/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>

#include "base/lists.h"
#include "config/variables.h"
#include "os/files.h"

namespace gpuseat::config {
namespace {

using enum OptionSpec::Reach;

constexpr auto kSeatOptions = std::to_array<OptionSpec>({
    {"ranks", "N", "ranks on this node", kNotInFiles, 'n'},
    {"gpus", "LIST", "which GPUs to use, not how many: 2 is card 2. Takes indices or UUIDs"},
    {"exclude-gpus", "LIST", "leave these GPUs alone"},
    {"vendor", "auto|nvidia|amd|intel", "whose GPUs, on a mixed node"},
    {"gpus-per-rank", "K", "exactly K GPUs each; 0 binds cores only"},
    {"map-gpu", "LIST", "local rank i gets the i-th entry, repeating: a GPU, auto or none; auto*4 is four"},
    {"cpus", "auto|keep|LIST", "the CPUs that the ranks divide; keep leaves the affinity alone"},
    {"exclude-cpus", "LIST", "give these CPUs to no rank"},
    {"cores-per-rank", "C", "C whole cores each, in place of an equal part"},
    {"cores", "all|near", "near leaves far cores unused"},
    {"mem", "local|bind|none", "prefer the seat's NUMA nodes, allow only them, or set no policy"},
    {"nic", "auto|none", "auto keeps UCX to the nearest network card; none names no card"},
    {"visible", "own|all|keep", "the mask: own GPUs; all of the job's, own first; untouched"},
    {"gpu-ids", "auto|index|uuid", "how the mask is spelled"},
    {"env", "NAME=VALUE", "set a variable; {gpu}, {cores}, {nic} and more are the seat's; may be repeated",
     kRepeatedEverywhere},
    {"keep-env", "NAME", "leave this variable as it is; may be repeated", kRepeatedEverywhere},
    {"program", "NAME", "what the program is, such as lightning, where the command does not show it",
     kNotInFiles},
    {"mps", "auto|on|off", "use NVIDIA MPS where ranks share a GPU, always, or never"},
    {"share", "PCT|auto", "cap each MPS client at this percentage of the SMs"},
    {"share-unchecked", "", "accept a share that is not known to give right results"},
    {"mem-limit", "SIZE", "cap the GPU memory of each process under MPS, such as 4G; it reserves nothing"},
    {"connections", "N", "work queues for each process (CUDA_DEVICE_MAX_CONNECTIONS)"},
    {"sync", kSyncModes,
     "how a process waits for its GPU; auto yields the core where clients outnumber cores"},
    {"interpose", "on|off", "off keeps gpuseat's library from between the program and NVIDIA's driver"},
    {"profile", "NAME", "the way to share that `gpuseat tune --save NAME` found", kNotInFiles},
    {"mps-log-dir", "DIR", "keep MPS's logs here"},
    {"mps-timeout", "TIME", "how long MPS may take to start (default 20s)"},
    {"topology", "FILE", "hwloc XML to use in place of discovery"},
    {"local-rank", "I", "this rank's number on the node, if the launcher gives none", kNotInFiles},
    {"local-size", "N", "the ranks on the node, if the launcher does not say", kNotInFiles},
    {"runtime-dir", "DIR", "a node-local place for the private directory (default /tmp)"},
    {"config", "FILE", "your settings (default ~/.config/gpuseat/config.toml)", kNotInFiles},
    {"site", "FILE", "the site's settings (default /etc/gpuseat/site.toml)", kNotInFiles},
});

constexpr auto kReserveOptions = std::to_array<OptionSpec>({
    {"reserve", "K|1/N|none",
     "wait for K free GPUs, for a part of one such as 1/4, or for what is free of 1-4 or any"},
    {"gpu-mem", "SIZE", "wait for the part of a GPU that has this much memory, such as 10G"},
    {"wait", "TIME", "give up waiting after this long"},
    {"no-wait", "", "give up at once if the GPUs are not free"},
    {"priority", "N", "higher goes first (default 0, or what the site gives you)"},
    {"background", "", "use only GPUs that nobody else wants, and give way at once", kNotInFiles},
    {"lend-after", "TIME|never",
     "lend the GPU to background work once the program has not used it for so long"},
    {"warn-signal", "NAME", "warn the program with this signal, such as USR1, before it is stopped"},
    kLedgerOption,
    kHistoryOption,
});

/// The chosen word's position among the option's choices; the first is the default.
int chosen(const Settings& settings, std::string_view name) {
  const Setting* setting = settings.find(name);
  const auto named = [&](const OptionSpec& option) { return option.name == name; };
  return setting == nullptr
             ? 0
             : setting->as_choice(std::find_if(kSeatOptions.begin(), kSeatOptions.end(), named)->value);
}

/// None if the text names no GPU.
Strings gpus_in(const std::string& text, bool is_map) {
  if (upper(text).starts_with("GPU-") || upper(text).starts_with("MIG-")) return {text};
  const Strings levels = split(text, '.');
  const bool is_tile = levels.size() == 2 && to_int(levels[0]) >= 0 && to_int(levels[1]) >= 0;
  if (is_map && (is_tile || lower(text) == kNoGpu || lower(text) == kAnyGpu)) return {lower(text)};
  Strings indices;
  for (const int index : IdSet::from_list(text).value_or(IdSet()).ids())
    indices.push_back(std::to_string(index));
  return indices;
}

Strings gpu_list(const Settings& settings, std::string_view name) {
  const bool is_map = name == "map-gpu";
  const Setting* setting = settings.find(name);
  if (setting == nullptr) return {};
  const auto refuse = [&] {
    return setting->refuse("is not a list of GPUs",
                           is_map ? "give indices, UUIDs, auto or none, such as 0-3,none*12"
                                  : "give indices or UUIDs, such as 0,2-3 or GPU-4568d7d2");
  };
  Strings entries;
  for (const std::string& piece : split(setting->text(), ',')) {
    const std::size_t star = is_map ? piece.find('*') : std::string::npos;
    const int times = star == std::string::npos ? 1 : to_int(trim(piece.substr(star + 1))).value_or(0);
    const Strings named = gpus_in(std::string(trim(piece.substr(0, star))), is_map);
    if (named.empty() || times < 1 || times > (kMostRanks - length(entries)) / length(named)) throw refuse();
    for (const std::string& entry : named) entries.insert(entries.end(), times, entry);
  }
  if (entries.empty()) throw refuse();
  return entries;
}

void read_cpus(const Settings& settings, Options& options) {
  const Setting* setting = settings.find("cpus");
  const std::string word = setting == nullptr ? "auto" : lower(trim(setting->text()));
  options.keep_cpus = word == "keep";
  if (word == "auto" || word == "keep") return;
  options.cpus = IdSet::from_list(word);
  if (!options.cpus || options.cpus->empty()) {
    throw setting->refuse("is not a list of CPUs",
                          "give auto, keep, or the kernel's numbers, such as 0-7,16");
  }
}

void read_excluded_cpus(const Settings& settings, Options& options) {
  const Setting* setting = settings.find("exclude-cpus");
  if (setting == nullptr || lower(trim(setting->text())) == "none") return;
  const auto cpus = IdSet::from_list(setting->text());
  if (!cpus)
    throw setting->refuse("is not a list of CPUs", "give none, or the kernel's numbers, such as 0,52");
  if (!options.cpus || settings.find("cpus")->level >= setting->level) options.exclude_cpus = *cpus;
}

void read_share(const Settings& settings, Options& options) {
  const Setting* setting = settings.find("share");
  if (setting == nullptr) return;
  std::string word = lower(trim(setting->text()));
  options.auto_share = word == "auto";
  if (options.auto_share) return;
  if (word.ends_with('%')) word.pop_back();
  options.share = to_int(word);
  if (options.share < 1 || options.share > 100) {
    throw setting->refuse("is out of range", "give auto, or a whole percentage from 1 to 100");
  }
}

/// Of two settings that exclude each other, the stronger stands. True if `name` must give way to `rival`.
bool gives_way(const Settings& settings, std::string_view name, std::string_view rival) {
  const Setting* setting = settings.find(name);
  const Setting* other = settings.find(rival);
  if (setting == nullptr) return false;
  if (other->level < setting->level) return true;
  throw setting->refuse(sformat("cannot go with {} {}", other->origin, quoted(other->text())),
                        "leave one of them out");
}

void settle_conflicts(const Settings& settings, Options& options) {
  if (options.mps == MpsMode::kOff) {
    if (gives_way(settings, "share", "mps")) {
      options.share.reset();
      options.auto_share = false;
    }
    if (gives_way(settings, "mem-limit", "mps")) options.memory_limit_mib.reset();
  }
  if (options.keep_cpus && gives_way(settings, "cores-per-rank", "cpus")) options.cores_per_rank.reset();
  if (options.gpus_per_rank.value_or(1) != 1 && gives_way(settings, "map-gpu", "gpus-per-rank"))
    options.map_gpu.clear();
  if (options.gpus_per_rank == 0 && options.mps == MpsMode::kOn &&
      gives_way(settings, "mps", "gpus-per-rank")) {
    options.mps = MpsMode::kAuto;
  }
}

std::string what_asks_for_gpus(const Settings& settings, const Options& options) {
  const std::initializer_list<std::pair<std::string_view, bool>> demands = {
      {"gpus", true},
      {"map-gpu", std::ranges::count(options.map_gpu, kNoGpu) < length(options.map_gpu)},
      {"gpus-per-rank", true},
      {"vendor", options.vendor != VendorChoice::kAuto},
      {"mps", options.mps == MpsMode::kOn},
      {"share", options.share.has_value()},
      {"mem-limit", options.memory_limit_mib.has_value()}};
  for (const auto& [name, demands_gpu] : demands) {
    if (demands_gpu && settings.asked(name) && options.gpus_per_rank != 0) return settings.find(name)->origin;
  }
  return "";
}

}  // namespace

OptionSpecs seat_options() { return kSeatOptions; }

OptionSpecs reserve_options() { return kReserveOptions; }

Strings seat_flags(const Settings& settings, const Strings& except) {
  Strings flags;
  for (const OptionSpec& option : kSeatOptions) {
    if (!settings.asked(option.name) || holds(except, std::string(option.name))) continue;
    if (option.repeats()) {
      std::vector<Setting> given = settings.every(option.name);
      std::ranges::reverse(given);
      for (const Setting& setting : given) {
        for (const std::string& value : setting.level <= Level::kVariable ? setting.values : Strings())
          append(flags, {sformat("--{}", option.name), value});
      }
      continue;
    }
    const std::string text = settings.text(option.name);
    if (option.value.empty() && !settings.is_on(option.name)) continue;
    flags.push_back(sformat("--{}", option.name));
    if (!option.value.empty())
      flags.push_back(option.value == "FILE" || option.value == "DIR" ||
                              (option.name == "profile" && contains(text, "/"))
                          ? os::absolute_path(text)
                          : text);
  }
  return flags;
}

int warn_signal(const Settings& settings) {
  const Setting* given = settings.find("warn-signal");
  if (given == nullptr) return 0;
  // A reaper must be able to tell each of these from the signals that mean nothing, such as SIGURG.
  constexpr std::array kNumbers{0, SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGALRM, SIGXCPU};
  const std::string name = upper(trim(given->text()));
  const Setting bare{{name.starts_with("SIG") ? name.substr(3) : name}, given->origin};
  return kNumbers.at(bare.as_choice("none|usr1|usr2|term|int|hup|quit|alrm|xcpu"));
}

Options read_options(const Settings& settings) {
  Options options;
  options.ranks = settings.integer("ranks", 1, kMostRanks);
  options.local_rank = settings.integer("local-rank", 0, kMostRanks - 1);
  options.local_size = settings.integer("local-size", 1, kMostRanks);
  options.gpus = gpu_list(settings, "gpus");
  options.exclude_gpus = gpu_list(settings, "exclude-gpus");
  options.map_gpu = gpu_list(settings, "map-gpu");
  options.vendor = static_cast<VendorChoice>(chosen(settings, "vendor"));
  options.gpus_per_rank = settings.integer("gpus-per-rank", 0, kMostGpus);
  read_cpus(settings, options);
  read_excluded_cpus(settings, options);
  read_program_options(settings, options);
  options.warn_signal = warn_signal(settings);
  options.cores_per_rank = settings.integer("cores-per-rank", 1, IdSet::kLimit);
  options.near_cores_only = chosen(settings, "cores") == 1;
  options.memory = static_cast<MemoryPolicy>(chosen(settings, "mem"));
  options.choose_nic = chosen(settings, "nic") == 0;
  options.point_ucx = options.choose_nic && settings.find("nic") != nullptr;
  if (settings.find("visible") != nullptr)
    options.visible = static_cast<Visibility>(chosen(settings, "visible"));
  options.gpu_ids = static_cast<GpuIds>(chosen(settings, "gpu-ids"));
  options.mps = static_cast<MpsMode>(chosen(settings, "mps"));
  read_share(settings, options);
  if (options.share) options.share_origin = settings.find("share")->origin;
  options.share_unchecked = settings.is_on("share-unchecked");
  if (const Setting* limit = settings.find("mem-limit")) options.memory_limit_mib = limit->as_mebibytes();
  options.connections = settings.integer("connections", 1, 32);
  options.sync = static_cast<SyncMode>(chosen(settings, "sync"));
  options.interpose = chosen(settings, "interpose") == 0;
  options.mps_log_directory = settings.text("mps-log-dir");
  if (const Setting* timeout = settings.find("mps-timeout"))
    options.mps_timeout_seconds = timeout->as_seconds();
  if (const auto per_gpu = settings.integer("profile-per-gpu", 1, kMostRanks)) {
    options.profile = {settings.text("profile"), settings.text("profile-gpu-model"), *per_gpu};
  }
  options.topology = settings.text("topology");
  options.runtime_parent = settings.text("runtime-dir", kDefaultRuntimeParent);
  options.ledger_directory = settings.text("reserve-dir");
  for (const char* name : {"topology", "runtime-dir", "mps-log-dir"}) {
    const Setting* path = settings.find(name);
    if (path != nullptr && path->text().empty())
      throw path->refuse("is empty", "give a path, or leave it out");
  }
  settle_conflicts(settings, options);
  options.gpus_asked_by = what_asks_for_gpus(settings, options);
  return options;
}

}  // namespace gpuseat::config
