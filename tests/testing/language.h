#pragma once

#include "stretto/nn/bert.h"
#include "testing/golden.h"

// tests/oracles/make_bert.py has the same patterns.
namespace stretto::testing {

/// `fill_with_patterns` in the order of the names, and leaving what is frozen.
void fill_by_name(const nn::Module& module);

/// Rows of 16 places, with from 6 tokens to all of them. Without `classes`, some tokens are scored.
Batch token_batch(int64_t rows, int64_t classes = 0);

/// The rows of a batch, with their extras.
data::DatasetPtr dataset_of_rows(const Batch& batch);

/// For those tokens, with a little of each kind of dropout.
nn::BertOptions small_bert();

/// Masked language modelling in three batches an epoch, with an evaluation.
TrainerOptions small_bert_run(const Time& max_duration, Device device = {});

/// The same in float64 and without dropout, so that how a batch is divided should not matter.
TrainerOptions exact_bert_run(const Time& max_duration);

/// For each language method, options with which it acts in that run.
const json& language_options();

/// Repeats one run of bert_runs.json, and compares its losses, batches, logits and metrics.
void check_bert_run(const json& expected, Device device, DType dtype);

/// Lines of a few words, in which each word always has the same successor.
std::string predictable_text(int64_t lines);

/// A CSV file in which one word of each text gives its label away.
std::string labelled_reviews(int64_t rows);

}  // namespace stretto::testing
