#include "script/directives.h"

namespace gpuseat::script {
namespace {

bool is_plain(std::string_view text) { return shell_word(text) == text; }

/// sbatch reads double quotes and backslashes as a shell does, and expands nothing.
std::string slurm_value(const std::string& text) {
  return is_plain(text) ? text : "\"" + replaced(replaced(text, "\\", "\\\\"), "\"", "\\\"") + "\"";
}

/// qsub and bsub know quotes but no escapes, and may hand a value on to a shell.
std::string plain_value(const std::string& text, std::string_view option,
                        std::string_view refused = "\"'\\$`") {
  if (const auto at = text.find_first_of(refused); at != std::string::npos) {
    throw Error(sformat("{} {}: this scheduler cannot take {} there", option, quoted(text),
                        quoted(text.substr(at, 1))),
                "take it out");
  }
  return is_plain(text) ? text : "\"" + text + "\"";
}

Strings slurm(const JobSpec& request) {
  Strings lines{"--job-name=" + slurm_value(request.name), sformat("--nodes={}", request.nodes),
                sformat("--ntasks-per-node={}", request.ranks_per_node),
                sformat("--cpus-per-task={}", request.cores_per_rank)};
  if (request.gpus_per_node > 0)
    lines.push_back(request.gpu_request.value_or(sformat("--gpus-per-node={}", request.gpus_per_node)));
  lines.push_back("--time=" + clock_time(request.seconds));
  if (!request.queue.empty()) lines.push_back("--partition=" + slurm_value(request.queue));
  if (!request.account.empty()) lines.push_back("--account=" + slurm_value(request.account));
  if (!request.output.empty()) lines.push_back("--output=" + slurm_value(request.output));
  return lines;
}

Strings pbs(const JobSpec& request) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("-_+.", std::string(1, static_cast<char>(letter)));
  };
  if (!std::all_of(request.name.begin(), request.name.end(), allowed)) {
    throw Error(sformat("--name {} is not a name that PBS takes", quoted(request.name)),
                "use letters, digits and -_+. only");
  }
  // A site's request is an option of its own if it looks like one, and a resource of each chunk otherwise.
  const std::string gpus = request.gpus_per_node == 0
                               ? ""
                               : request.gpu_request.value_or(sformat("ngpus={}", request.gpus_per_node));
  const bool in_chunk = !gpus.empty() && !gpus.starts_with('-');
  Strings lines{"-N " + request.name,
                sformat("-l select={}:ncpus={}:mpiprocs={}{}", request.nodes,
                        request.ranks_per_node * request.cores_per_rank, request.ranks_per_node,
                        in_chunk ? ":" + gpus : ""),
                in_chunk ? "" : gpus,
                "-l place=scatter",
                "-l walltime=" + clock_time(request.seconds),
                "-j oe"};
  if (!request.queue.empty()) lines.push_back("-q " + plain_value(request.queue, "--queue"));
  if (!request.account.empty()) lines.push_back("-A " + plain_value(request.account, "--account"));
  if (!request.output.empty()) lines.push_back("-o " + plain_value(request.output, "--output"));
  return lines;
}

Strings lsf(const JobSpec& request) {
  const int minutes = divide_up(request.seconds, 60);
  const std::string cores =
      request.cores_per_rank > 1 ? sformat(" affinity[core({})]", request.cores_per_rank) : "";
  // Brackets in a name would make a job array.
  Strings lines{"-J " + plain_value(request.name, "--name", "\"'\\$`[]"), sformat("-n {}", request.ranks()),
                sformat("-R \"span[ptile={}]{}\"", request.ranks_per_node, cores)};
  if (request.gpus_per_node > 0) {
    lines.push_back(request.gpu_request.value_or(
        sformat("-gpu \"num={}:mode=shared:mps=no:j_exclusive=yes\"", request.gpus_per_node)));
  }
  lines.push_back(sformat("-W {:02}:{:02}", minutes / 60, minutes % 60));
  if (!request.queue.empty()) lines.push_back("-q " + plain_value(request.queue, "--queue"));
  if (!request.account.empty()) lines.push_back("-P " + plain_value(request.account, "--account"));
  // Without a file, LSF sends the output by mail.
  lines.push_back("-o " + plain_value(request.output.empty() ? "lsf-%J.out" : request.output, "--output"));
  return lines;
}

}  // namespace

Strings directives(const JobSpec& request) {
  const auto [prefix, write] = request.scheduler == Scheduler::kSlurm ? std::pair("#SBATCH", &slurm)
                               : request.scheduler == Scheduler::kPbs ? std::pair("#PBS", &pbs)
                                                                      : std::pair("#BSUB", &lsf);
  Strings options = write(request);
  append(options, request.directives);
  Strings lines;
  for (const std::string& option : options) {
    if (trim(option).empty()) continue;
    for (const std::string& word : words(option)) {
      if (!holds(request.forbidden, word.substr(0, word.find('=')))) continue;
      throw Error(sformat("this site forbids the directive {}", quoted(option)), "leave it out");
    }
    lines.push_back(sformat("{} {}", prefix, option));
  }
  return lines;
}

}  // namespace gpuseat::script
