#include "programs/one_process.h"

#include "base/word_list.h"
#include "os/files.h"
#include "programs/programs.h"

namespace gpuseat::programs {

bool drives_all_its_gpus(const Strings& command, const Strings& named, std::string_view search_path) {
  const Requirements program = recognise(command, named, search_path);
  if (program.has(kThreadRanks | kStartsWorkers)) return true;
  // A script's --devices may well count its ranks.
  if (without_directory(command.front()).starts_with("python") || program.has(kPicksByRank)) return false;
  const Strings flags = words(replaced(join(command, " "), "=", " "));
  return std::ranges::adjacent_find(flags, [](const std::string& flag, const std::string& value) {
           return is_listed("-numdevices --numdevices --num-devices --devices", flag) && to_int(value) > 1;
         }) != flags.end();
}

bool seems_to_lack_mpi(const Strings& command, std::string_view search_path) {
  const std::string& name = command.front();
  const std::string path = contains(name, "/") ? name : os::find_program(name, search_path).value_or("");
  const auto status = os::file_status(path);
  if (!status || !S_ISREG(status->st_mode)) return false;
  const std::string content = os::read_file(path, 512 * os::kMebibyte).value_or("");
  const auto has_any = [&](std::string_view signs) {
    return any_entry(signs, [&](std::string_view sign) { return contains(content, sign); });
  };
  return content.starts_with("\177ELF") && has_any("cudaSetDevice hipSetDevice") &&
         !has_any("libmpi MPI_ mpi_init PMI_ SLURM_ _RANK libpetsc");
}

}  // namespace gpuseat::programs
