#pragma once

#include <optional>

namespace stretto::recipes {

/// If the arguments have `--ranks N`, runs this program N times without it, as the ranks of one
/// job, and returns the job's exit status. It passes signals on to them.
std::optional<int> run_local_ranks(int argc, const char* const* argv);

/// The `dist_timeout` among the arguments or in their recipe's file. The ranks join before anything
/// else is read.
double timeout_to_join(int argc, const char* const* argv);

inline constexpr int most_local_ranks = 256;

}  // namespace stretto::recipes
