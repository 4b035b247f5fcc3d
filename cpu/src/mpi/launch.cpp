#include "core/text.h"
#include "stretto/cpu/ranks.h"

namespace stretto::cpu {

Launch launch_of_process() {
  const auto first_of = [](std::initializer_list<const char*> variables, int otherwise) {
    for (const char* variable : variables) {
      const double number = parse_number(environment(variable)).value_or(-1);
      if (number >= 0 && number < 1e9) return static_cast<int>(number);
    }
    return otherwise;
  };
  // mpirun's come first, as it may itself run under Slurm. A batch script has no step's count.
  const int size = first_of({"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"}, 1);
  if (size <= 1 || first_of({"STRETTO_ALONE"}, 0) != 0) return {};
  return {size, first_of({"OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}, 0)};
}

}  // namespace stretto::cpu
