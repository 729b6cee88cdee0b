#include "report/mps_views.h"

#include "base/lists.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

std::string percent(std::optional<double> share) { return share ? sformat("{:g}%", *share) : "?"; }

std::string owner(const mps::DaemonState& daemon) {
  if (!daemon.ours) return "other";
  return daemon.keeper.held ? "mps start" : "run";
}

Json server_json(const mps::ServerState& server) {
  Json clients = Json::array();
  for (const mps::ClientState& client : server.clients) {
    clients.push_back(
        {{"pid", client.pid}, {"name", text_or_null(client.name)}, {"share", or_null(client.share)}});
  }
  return {{"pid", server.pid},
          {"state", text_or_null(server.state)},
          {"fault", server.state == "FAULT"},
          {"share", or_null(server.share)},
          {"clients", clients}};
}

}  // namespace

std::string mps_table(const std::vector<mps::DaemonState>& daemons, const std::string& host) {
  if (daemons.empty()) return sformat("{}: no MPS daemon is running\n", host);
  std::vector<Strings> rows{{"HOST", "GPU", "STARTED BY", "JOB", "SERVER", "STATE", "SHARE", "CLIENTS"}};
  std::string details;
  for (const mps::DaemonState& daemon : daemons) {
    const mps::DaemonSpec& spec = daemon.keeper.daemon;
    const std::string gpu = spec.label.empty() ? spec.mask : spec.label;
    const Strings start{host, gpu.empty() ? "all" : gpu, owner(daemon), spec.scope.job};
    if (daemon.servers.empty())
      append(rows.emplace_back(start), {"", daemon.answers ? "no server" : "NO ANSWER", "", ""});
    for (const mps::ServerState& server : daemon.servers) {
      append(rows.emplace_back(start), {std::to_string(server.pid), server.state, percent(server.share),
                                        std::to_string(server.clients.size())});
      for (const mps::ClientState& client : server.clients) {
        details += sformat("  client {} of server {}: {}, share {}\n", client.pid, server.pid,
                           printable(client.name), percent(client.share));
      }
      if (server.state == "FAULT")
        details += sformat("  server {} takes no new client until its present ones have ended\n", server.pid);
    }
  }
  return aligned(rows) + details;
}

std::string mps_json(const std::vector<mps::DaemonState>& daemons, const std::string& host) {
  Json list = Json::array();
  for (const mps::DaemonState& daemon : daemons) {
    const mps::DaemonSpec& spec = daemon.keeper.daemon;
    Json servers = Json::array();
    for (const mps::ServerState& server : daemon.servers) servers.push_back(server_json(server));
    list.push_back({{"gpus", text_or_null(spec.label)},
                    {"mask", text_or_null(spec.mask)},
                    {"directory", spec.directory},
                    {"started_by", owner(daemon)},
                    {"job", text_or_null(spec.scope.job)},
                    {"step", text_or_null(spec.scope.step)},
                    {"pid", or_null(daemon.pid)},
                    {"answers", daemon.answers},
                    {"servers", servers}});
  }
  return dump({{"schema", 1}, {"host", host}, {"daemons", list}}, -1);
}

}  // namespace gpuseat::report
