#include "generation/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nn/config_file.h"
#include "tasks/models.h"

namespace stretto {

std::vector<Option> SamplingOptions::describe() {
  return {{"repetition_penalty",
           repetition_penalty,
           "Lowers the logits of the tokens so far",
           {Range::above(0)}},
          {"temperature",
           temperature,
           "Divides the logits; 0 takes the likeliest token",
           {Range::at_least(0)}},
          {"top_k", top_k, "Draws from so many tokens; 0 for all", {Range::at_least(0)}},
          {"top_p",
           top_p,
           "Draws from the fewest tokens that have this probability",
           {Range::between(0, 1)}},
          {"min_p",
           min_p,
           "Draws from the tokens with this share of the highest probability",
           {Range::between(0, 1)}}};
}

}  // namespace stretto

namespace stretto::tasks {

GenerationConfig::GenerationConfig(const std::filesystem::path& folder) {
  const std::filesystem::path file =
      folder /
      (nn::is_file(folder / generation_config_name) ? generation_config_name : nn::config_name);
  if (!nn::is_file(file)) return;
  nn::read_config(file, [&](const nn::Config& config) {
    nn::require_values(config, {{"num_beams", 1},
                                {"no_repeat_ngram_size", 0},
                                {"typical_p", 1},
                                {"min_length", 0},
                                {"min_new_tokens", 0},
                                {"epsilon_cutoff", 0},
                                {"eta_cutoff", 0},
                                {"penalty_alpha", 0},
                                {"guidance_scale", 1},
                                {"bad_words_ids", nullptr},
                                {"suppress_tokens", nullptr},
                                {"begin_suppress_tokens", nullptr},
                                {"sequence_bias", nullptr},
                                {"forced_bos_token_id", nullptr},
                                {"forced_eos_token_id", nullptr},
                                {"stop_strings", nullptr}});
    nn::set_from(config, sampling.describe());
    samples = config.value("do_sample", nn::Config()) == true;
    for (const nn::Config& id : config.value("eos_token_id", nn::Config()))
      ends.insert(id.get<int64_t>());
  });
}

void write_generation_config(const std::filesystem::path& folder,
                             const std::filesystem::path& source,
                             const data::Tokenizer& tokenizer) {
  const bool has_one = !source.empty() && nn::is_file(source / generation_config_name);
  nn::Config config = has_one ? nn::read_config(source / generation_config_name, std::identity())
                              : nn::Config::object();
  std::set<int64_t> ends;
  for (const nn::Config& id : config.value("eos_token_id", nn::Config()))
    ends.insert(id.get<int64_t>());
  if (const std::optional<int64_t> end = tokenizer.end_of_text(); end && ends.insert(*end).second)
    config["eos_token_id"] = ends;
  write_file(folder / generation_config_name, config.dump(2) + "\n");
}

Sampler::Sampler(const SamplingOptions& given, const GenerationConfig& usual)
    : repetition_penalty_(
          given.repetition_penalty.value_or(usual.sampling.repetition_penalty.value_or(1))),
      temperature_(
          given.temperature.value_or(usual.samples || given.top_k || given.top_p || given.min_p
                                         ? usual.sampling.temperature.value_or(1)
                                         : 0)),
      top_k_(given.top_k.value_or(usual.sampling.top_k.value_or(50))),
      top_p_(given.top_p.value_or(usual.sampling.top_p.value_or(1))),
      min_p_(given.min_p.value_or(usual.sampling.min_p.value_or(0))) {
  checked("generate", given);
}

void Sampler::penalize(std::vector<float>& logits, const std::vector<int64_t>& seen) const {
  require(std::ranges::all_of(logits, [](float logit) { return logit < INFINITY; }) &&
              std::ranges::max(logits) > -INFINITY,
          "generate: the model's logits are not finite");
  if (repetition_penalty_ == 1) return;
  const auto penalty = static_cast<float>(repetition_penalty_);
  for (const int64_t id : std::set(seen.begin(), seen.end())) {
    if (id < std::ssize(logits))
      logits[id] = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
  }
}

std::vector<double> Sampler::weights(std::vector<float> logits,
                                     const std::vector<int64_t>& seen) const {
  penalize(logits, seen);
  std::vector<double> weights(logits.size());
  const auto best = std::ranges::max_element(logits);
  weights[best - logits.begin()] = 1;
  if (temperature_ == 0) return weights;

  float least = -INFINITY;
  if (top_k_ > 0 && top_k_ < std::ssize(logits)) {
    std::vector<float> ranked = logits;
    std::ranges::nth_element(ranked, ranked.begin() + top_k_ - 1, std::greater());
    least = ranked[top_k_ - 1];
  }
  std::vector<int64_t> kept;
  for (int64_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] < least) continue;
    weights[id] = std::exp((static_cast<double>(logits[id]) - *best) / temperature_);
    kept.push_back(id);
  }
  if (top_p_ < 1) {
    std::ranges::stable_sort(kept, std::greater(), [&](int64_t id) { return weights[id]; });
    const double enough = top_p_ * std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double sum = 0; const int64_t id : kept) {
      if (sum > 0 && sum >= enough) weights[id] = 0;
      sum += weights[id];
    }
  }
  std::ranges::replace_if(weights, [&](double weight) { return weight < min_p_; }, 0.0);
  return weights;
}

int64_t Sampler::choose(std::vector<float> logits, const std::vector<int64_t>& seen,
                        Generator& random) const {
  if (temperature_ == 0) {
    penalize(logits, seen);
    return std::ranges::max_element(logits) - logits.begin();
  }
  std::vector<double> sums = weights(std::move(logits), seen);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  return std::ranges::lower_bound(sums, (1 - random.uniform()) * sums.back()) - sums.begin();
}

}  // namespace stretto::tasks
