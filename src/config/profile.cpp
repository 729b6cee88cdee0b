#include "config/profile.h"

#include <cstdio>

#include "base/lists.h"
#include "config/sources.h"
#include "os/files.h"

namespace gpuseat::config {

std::string user_directory(const Environment& env) {
  return (env.get("XDG_CONFIG_HOME").empty() ? env.get("HOME") + "/.config" : env.get("XDG_CONFIG_HOME")) +
         "/gpuseat";
}

std::string profile_path(const Setting& name, const Environment& env) {
  std::string text = name.text();
  if (text.empty() || text.size() > 200 || text.ends_with('/'))
    throw name.refuse("is not a name", "give a short word, or a file's path");
  return contains(text, "/") || text.ends_with(".toml")
             ? text
             : sformat("{}/profiles/{}.toml", user_directory(env), text);
}

void add_profile(Settings& settings, const Setting& name, const Environment& env) {
  const std::string path = profile_path(name, env);
  if (!os::exists(path))
    throw name.refuse(sformat("is not a profile: there is no {}", path),
                      "make it with `gpuseat tune --save NAME`");
  for (const TomlEntry& entry : read_toml_file(path)) {
    const std::string key = normal_key(join(entry.key, "."));
    const bool is_option = holds<std::string>({"mps", "share", "connections", "sync"}, key);
    if (!is_option && !holds<std::string>({"per-gpu", "gpu-model", "gain", "command"}, key)) {
      throw Error(sformat("{}: {} is not a key of a profile", entry.origin, quoted(key)),
                  "take it out, or run `gpuseat tune` again");
    }
    settings.offer(is_option ? key : "profile-" + key,
                   {entry.values, sformat("{}: {}", entry.origin, key), Level::kProfile});
  }
}

void save_profile(const std::string& path, const Profile& profile, const SharingOptions& options,
                  std::optional<double> gain, const Strings& command) {
  // Profiles are passed around, and arguments may be secrets, so only the program is named.
  std::string text = sformat(
      "# Written by gpuseat.\nversion = {}\ncommand = {}\ngpu-model = {}\n{}per-gpu = "
      "{}\nmps = \"{}\"\n",
      kSettingsVersion, toml_text(command.empty() ? "" : command.front().substr(0, 200)),
      toml_text(profile.gpu_model), gain ? sformat("gain = {:.2f}\n", *gain) : "", profile.per_gpu,
      options.mps == MpsMode::kOff ? "off" : "auto");
  if (options.share) text += sformat("share = {}\n", *options.share);
  if (options.connections) text += sformat("connections = {}\n", *options.connections);
  if (options.sync != SyncMode::kAuto) text += sformat("sync = \"{}\"\n", sync_name(options.sync));
  if (contains(path, "/")) os::make_directories(path.substr(0, path.rfind('/')));
  static_cast<void>(std::rename(path.c_str(), (path + ".old").c_str()));
  os::write_user_file(path, text);
}

}  // namespace gpuseat::config
