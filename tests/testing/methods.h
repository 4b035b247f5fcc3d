#pragma once

#include "testing/golden.h"

namespace stretto::testing {

/// Has a layer for every kind of surgery. tests/oracles/make_methods.py has the same.
nn::ModelPtr network_for_methods(bool with_stem = false);

/// For each built-in method, options with which it acts in a few steps on that network.
const json& active_options();
AlgorithmPtr make_method(const std::string& name, const json& options);
/// With Composer's defaults, where ours differ.
AlgorithmPtr composers_method(const std::string& name, const json& options);
AlgorithmPtr active_method(const std::string& name);

/// Three batches of 8-bit images in each epoch, and two to evaluate.
TrainerOptions run_with_methods(const std::vector<AlgorithmPtr>& methods, const Time& max_duration,
                                Device device = {});

/// Repeats one run of method_runs.json in float64, and compares its losses and evaluations.
void check_method_run(const json& expected, Device device);
void check_muon(Device device);

}  // namespace stretto::testing
