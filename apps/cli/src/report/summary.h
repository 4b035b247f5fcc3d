#pragma once

#include <string>
#include <vector>

#include "report/run_history.h"

// The top of a report, as HTML.
namespace stretto::recipes {

/// "metrics/eval/Accuracy" reads "Accuracy (eval)".
std::string title_of(const std::string& key);
/// Of the weights that the run ended with, which may be its best and not its last.
double final_value(const RunHistory& run, const std::string& key);

/// The model, the data, the main settings and the best score.
std::string run_card(const RunHistory& run, const std::string& marker);
/// Empty for one run.
std::string differing_settings(const std::vector<RunHistory>& runs);

}  // namespace stretto::recipes
