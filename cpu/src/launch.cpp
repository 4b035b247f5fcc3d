#include "core/text.h"
#include "cpu/ranks.h"

namespace stretto::cpu {
namespace {

int first_number(std::initializer_list<const char*> variables, int otherwise) {
  for (const char* variable : variables) {
    const double number = parse_number(environment(variable)).value_or(-1);
    if (number >= 0 && number < 1e9) return static_cast<int>(number);
  }
  return otherwise;
}

/// Of a list such as "gpu[03-05,9],login".
std::string first_slurm_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() != '[') {
      host += list.front();
      list.remove_prefix(1);
      continue;
    }
    host += list.substr(1, list.find_first_of(",-]") - 1);
    list.remove_prefix(std::min(list.find(']'), list.size() - 1) + 1);
  }
  return host;
}

Launch torch_launch() {
  return {.world_size = first_number({"WORLD_SIZE"}, 1),
          .local_rank = first_number({"LOCAL_RANK"}, 0),
          .transport = Launch::Transport::gloo,
          .rank = first_number({"RANK"}, -1),
          .store_host = environment("MASTER_ADDR"),
          .store_port = environment("MASTER_PORT", "29500"),
          .launcher_has_store = environment("TORCHELASTIC_USE_AGENT_STORE") == "True",
          .node = environment("GROUP_RANK", environment("NODE_RANK"))};
}

Launch srun_launch() {
  // Steps that share a host get different ports, below those that the system hands out.
  const int64_t step =
      int64_t{first_number({"SLURM_JOB_ID"}, 0)} * 97 + first_number({"SLURM_STEP_ID"}, 0);
  return {.world_size = first_number({"SLURM_STEP_NUM_TASKS"}, 1),
          .local_rank = first_number({"SLURM_LOCALID"}, 0),
          .transport =
              environment("PMIX_RANK").empty() ? Launch::Transport::gloo : Launch::Transport::mpi,
          .rank = first_number({"SLURM_PROCID"}, -1),
          .store_host =
              environment("MASTER_ADDR", first_slurm_host(environment("SLURM_STEP_NODELIST"))),
          .store_port = environment("MASTER_PORT", std::to_string(20000 + step % 9000)),
          .node = environment("SLURM_NODEID")};
}

/// One launcher may run under another, and the innermost counts. A batch script has no step.
Launch innermost_launch() {
  const bool is_like_torchrun = !environment("RANK").empty() || !environment("LOCAL_RANK").empty();
  const int of_mpirun = first_number({"OMPI_COMM_WORLD_SIZE"}, 0);
  if (is_like_torchrun && first_number({"WORLD_SIZE"}, 1) > std::max(of_mpirun, 1))
    return torch_launch();
  if (of_mpirun > 0) return {of_mpirun, first_number({"OMPI_COMM_WORLD_LOCAL_RANK"}, 0)};
  return srun_launch();
}

}  // namespace

Launch launch_of_process() {
  Launch launch = innermost_launch();
  if (launch.world_size <= 1 || first_number({"STRETTO_ALONE"}, 0) != 0) return {};
  return launch;
}

}  // namespace stretto::cpu
