#include "sources/added_task.h"

#include "base/lists.h"
#include "programs/escapes.h"
#include "rank/identity.h"

namespace gpuseat::sources {
namespace {

bool starts_with_any(std::string_view name, std::string_view prefixes) {
  return std::ranges::any_of(words(prefixes),
                             [&](const std::string& prefix) { return name.starts_with(prefix); });
}

bool is_the_shells(const std::string& entry) {
  return starts_with_any(entry, "_= PWD= OLDPWD= SHLVL= GPUSEAT_");
}

/// They say where a process runs, which for a task is where its batch does.
bool is_about_place(const std::string& entry) {
  return starts_with_any(entry,
                         "SLURM_ PBS_ LSB_ LSF_ FLUX_ CUDA_MPS_ CUDA_DEVICE_ORDER= ZE_AFFINITY_MASK= TMPDIR= "
                         "HOSTNAME= SGE_ JOB_ID= NSLOTS= PE_HOSTFILE= _CONDOR_") ||
         entry.substr(0, entry.find('=')).ends_with("_VISIBLE_DEVICES");
}

}  // namespace

EnvironmentChanges AddedTask::changes() const {
  EnvironmentChanges changes{{"PWD", directory}};
  for (const std::string& entry : variables) {
    const std::size_t equals = entry.find('=');
    changes[entry.substr(0, equals)] =
        equals == std::string::npos ? std::nullopt : std::optional(entry.substr(equals + 1));
  }
  return changes;
}

Strings variables_to_hand_over(const Environment& env, const std::optional<Environment>& script) {
  Environment own = env;
  if (!script) rank::leave_launch(own);
  Strings entries;
  for (const std::string& entry : own.entries()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (is_the_shells(entry) || (script ? script->find(name) == own.find(name) : is_about_place(entry)))
      continue;
    if (programs::mask_escape(name, own.get(name))) {
      throw Error(sformat("the script sets {}, so the task would leave the GPU that it is given", name),
                  "take that out, since gpuseat gives each task a GPU; --gpus says which it may use");
    }
    entries.push_back(entry);
  }
  for (const std::string& entry : script ? script->entries() : Strings()) {
    // A shell such as dash drops the names that it cannot use.
    const std::string name = entry.substr(0, entry.find('='));
    if (!own.has(name) && !is_the_shells(entry) && !contains(name, "%")) entries.push_back(name);
  }
  return entries;
}

Strings interpreter_of(std::string_view text) {
  const std::string_view line = text.starts_with("#!") ? trim(text.substr(2, text.find('\n') - 2)) : "";
  if (line.empty()) return {"bash"};
  // As the kernel reads it: all after the program is one argument.
  const std::size_t gap = line.find_first_of(" \t");
  return gap == std::string_view::npos
             ? Strings{std::string(line)}
             : Strings{std::string(line.substr(0, gap)), std::string(trim(line.substr(gap)))};
}

bool calls_add(std::string_view text) {
  for (std::size_t at = 0; (at = text.find("add", at + 1)) != std::string_view::npos;) {
    const std::size_t start = text.rfind('\n', at) + 1;
    const std::string before = lower(text.substr(start, at - start));
    // Quotes and commas are for scripts such as Python's.
    const std::size_t end = before.find_last_not_of(" \t\"',}") + 1;
    const std::string_view after = text.substr(at + 3, text.find('\n', at) - at - 3);
    if (end == before.size() || trim(before).starts_with('#') || contains(before, " # ") ||
        after.find_first_of(" \t\"'") != 0)
      continue;
    const std::string program = before.substr(0, end).substr(before.find_last_of(" \t", end - 1) + 1);
    if (program.ends_with("gpuseat") ||
        (contains(program, "$") && (contains(after, " -- ") || contains(after, " --wait"))))
      return true;
  }
  return false;
}

}  // namespace gpuseat::sources
