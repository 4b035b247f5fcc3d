#pragma once

#include <memory>

#include "core/files.h"
#include "io/spill_file.h"
#include "io/uri.h"
#include "stretto/trainer/trainer.h"

// At ZeRO's stage 3 no rank may hold a checkpoint in memory. It maps those that it reads, and keeps
// those that it puts together in a file.
namespace stretto {

inline SafetensorsPart how_to_read(const TrainerOptions& options) {
  return options.zero_stage == 3 ? SafetensorsPart::mapped : SafetensorsPart::all;
}

/// Null at the other stages. The file lies beside the run's own, where there is room for it.
inline std::unique_ptr<SpillFile> spill_file_for(const TrainerOptions& options,
                                                 const State& state) {
  if (options.zero_stage != 3) return nullptr;
  const bool saves_here = !options.save_folder.empty() && !data::is_uri(options.save_folder);
  const std::filesystem::path folder =
      saves_here ? state.output_path(options.save_folder) : expand_home(state.run_directory);
  std::error_code ignored;
  return std::make_unique<SpillFile>(std::filesystem::is_directory(folder, ignored) ? folder : "");
}

}  // namespace stretto
