#include "topology/discovery.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

#include "base/error.h"
#include "os/files.h"
#include "os/spawn.h"
#include "topology/drivers.h"
#include "topology/hwloc_reader.h"
#include "topology/node_codec.h"

namespace gpuseat::topology {
namespace {

constexpr os::Milliseconds kDiscoveryPatience{
    120000};                               // a driver that is not kept loaded wakes each card in turn
constexpr std::time_t kCacheSeconds = 60;  // compute modes and links can change
constexpr int kRefused = 3;

Node read_node(const TopologySource& source) {
  const bool live = source.file.empty();
  Node node = live ? read_this_machine() : read_xml_file(source.file);
  complete_gpus(node, source.ask_drivers ? ask_drivers() : DriverReports(),
                live ? Origin::kThisMachine : Origin::kFile);
  return node;
}

std::string identity(const std::string& path) {
  const auto status = os::file_status(path);
  if (!status) return "";
  return sformat("{}:{}:{}:{}.{}", status->st_dev, status->st_ino, status->st_size, status->st_ctim.tv_sec,
                 status->st_ctim.tv_nsec);
}

/// The drivers show only what a device cgroup lets through, so ranks that are fenced apart cannot share a
/// cache.
std::string fenced_devices() {
  constexpr int kMostDevices = 64;
  std::string fenced;
  const auto probe = [&](const char* control, const char* prefix, int first) {
    if (!os::exists(control)) return;
    for (int number = first; number < first + kMostDevices; ++number) {
      fenced += os::device_refuses(prefix + std::to_string(number)) ? '-' : 'y';
    }
  };
  probe("/dev/nvidiactl", "/dev/nvidia", 0);
  probe("/dev/kfd", "/dev/dri/renderD", 128);
  return fenced;
}

std::string cache_name(const TopologySource& source, const Environment& env, const std::string& job) {
  Strings key{os::host_name(), job, identity("/proc/self/exe"), source.file, fenced_devices()};
  if (!source.file.empty()) key.push_back(identity(source.file));
  for (const char* name : {"LD_LIBRARY_PATH", "HWLOC_XMLFILE", "HWLOC_SYNTHETIC", "HWLOC_FSROOT"}) {
    key.push_back(env.get(name));
  }
  return "node-" + digest(join(key, "\n"));
}

bool is_fresh(const std::string& path) {
  const auto status = os::file_status(path);
  return status && std::abs(std::time(nullptr) - status->st_mtime) < kCacheSeconds;
}

std::optional<Node> read_cache(const std::string& path) {
  return is_fresh(path) ? decode(os::read_file(path).value_or("")) : std::nullopt;
}

void remove_old_caches(const os::RuntimeDirectory& runtime) {
  for (const std::string& name : os::list_directory(runtime.path())) {
    if (name.starts_with("node-") && !is_fresh(runtime.file(name))) ::unlink(runtime.file(name).c_str());
  }
}

/// What `read` gives in a child process.
std::string in_child(const TopologySource& source, const std::function<std::string()>& read) {
  const os::Finished child = os::run_forked(
      [&](const os::Descriptor& output) {
        const os::Descriptor quiet = os::Descriptor::open("/dev/null", O_WRONLY);
        if (output.get() != STDERR_FILENO) ::dup2(quiet.get(), STDERR_FILENO);
        // hwloc's plugins are slow to load, and those for CUDA and OpenCL would open the cards.
        ::setenv("HWLOC_PLUGINS_PATH", "", 1);  // NOLINT(concurrency-mt-unsafe): alone in a child
        ::setenv("HWLOC_HIDE_ERRORS", "2", 1);  // NOLINT(concurrency-mt-unsafe)
        try {
          return output.write_all(read()) ? 0 : 1;
        } catch (const Error& error) {
          return output.write_all(error.what()) ? kRefused : 1;
        }
      },
      os::Deadline(kDiscoveryPatience));
  if (child.status == kRefused) throw Error::relayed(child.output);
  if (child.status == 0) return child.output;
  if (!child.status)
    throw Error("the GPU driver or hwloc gave no answer in two minutes", "see whether `nvidia-smi` hangs");
  if (source.file.empty())
    throw Error("hwloc or the GPU driver crashed", "describe the node with --topology FILE");
  throw Error(sformat("the topology file {} is damaged: hwloc cannot load it", quoted(source.file)),
              kTopologyRemedy);
}

}  // namespace

Node discover(const TopologySource& source) {
  auto node = decode(in_child(source, [&] { return encode(read_node(source)); }));
  if (!node)
    throw Error("the node's description was lost on its way from a child process",
                "check that memory is free");
  return std::move(*node);
}

std::string describe_as_xml(const TopologySource& source, const Notes& notes) {
  return in_child(source, [&] { return export_xml(source.file, notes); });
}

Node discover_cached(const TopologySource& source, const os::RuntimeDirectory& runtime,
                     const Environment& env, const std::string& job) {
  const auto file = os::file_status(source.file);
  if (file && !S_ISREG(file->st_mode)) return discover(source);
  // Only slower; what needs the directory says why it cannot have it.
  if (!runtime.is_trusted()) return discover(source);
  const std::string path = runtime.file(cache_name(source, env, job));
  if (auto node = read_cache(path)) return std::move(*node);

  // The driver serves one process at a time, so ranks that start together do better to let one of them ask.
  const os::Descriptor turn =
      os::Descriptor::open(runtime.file("discovery.lock"), O_RDWR | O_CREAT | O_NOFOLLOW);
  if (turn && turn.lock(os::Deadline(os::Milliseconds(2000)))) {
    if (auto node = read_cache(path)) return std::move(*node);
  }
  Node node = discover(source);
  remove_old_caches(runtime);
  // Which MIG instances a rank sees depends on more devices than the name covers.
  if (std::none_of(node.gpus.begin(), node.gpus.end(), [](const Gpu& gpu) { return gpu.is_mig(); })) {
    os::replace_file(path, encode(node));
  }
  return node;
}

}  // namespace gpuseat::topology
