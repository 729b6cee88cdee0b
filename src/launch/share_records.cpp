#include "launch/share_records.h"

#include <cctype>
#include <map>

#include "config/profile.h"
#include "config/sources.h"
#include "os/files.h"

namespace gpuseat::launch {
namespace {

void apply_record(const std::string& path, Node& node) {
  std::map<std::string, std::string> record;
  for (const config::TomlEntry& entry : config::read_toml_file(path))
    record[config::normal_key(join(entry.key, "."))] = join(entry.values, ",");
  const auto verified = IdSet::from_list(record["verified"]);
  if (!verified || verified->empty() || !IdSet::range(1, 100).includes(*verified) ||
      record["gpu-model"].empty() || record["driver"].empty() || !to_int(record["multiprocessors"])) {
    throw Error(sformat("{} is not a whole record of shares", quoted(path)),
                "run `gpuseat bench shares` again");
  }
  for (Gpu& gpu : node.gpus) {
    if (record["gpu-model"] == gpu.model && to_int(record["multiprocessors"]) == gpu.multiprocessors &&
        record["driver"] == node.driver_version) {
      gpu.verified_shares = *verified & gpu.verified_shares.value_or(*verified);
    }
  }
}

}  // namespace

void apply_share_records(Node& node, const Environment& env) {
  if (node.driver_version.empty()) return;
  Strings places = config::site_directories();
  places.push_back(config::user_directory(env));
  for (const std::string& place : places) {
    for (const std::string& name : os::list_directory(place + "/shares")) {
      try {
        if (name.ends_with(".toml")) apply_record(sformat("{}/shares/{}", place, name), node);
      } catch (const Error& error) {
        node.warnings.push_back(
            {"share-record", "a record of shares is not used: " + error.cause(), error.remedy()});
      }
    }
  }
}

std::string save_share_record(const Gpu& gpu, const std::string& driver, const std::string& cublas,
                              const IdSet& verified, const Environment& env) {
  std::string name = sformat("{}-{}sm-{}-cublas{}", gpu.model, gpu.multiprocessors, driver, cublas);
  std::replace_if(
      name.begin(), name.end(),
      [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '-');
  const std::string directory = config::user_directory(env) + "/shares";
  std::string path = sformat("{}/{}.toml", directory, name);
  os::make_directories(directory);
  os::write_user_file(
      path,
      sformat("# Written by `gpuseat bench shares`.\nversion = {}\ngpu-model = {}\nmultiprocessors = {}\n"
              "driver = {}\ncublas = {}\nverified = \"{}\"\n",
              config::kSettingsVersion, config::toml_text(gpu.model), gpu.multiprocessors,
              config::toml_text(driver), config::toml_text(cublas), verified.list()));
  return path;
}

}  // namespace gpuseat::launch
