#include "builtin.h"
#include "core/check.h"
#include "core/text.h"
#include "kinds/guesses.h"
#include "metrics/parts.h"

namespace stretto::tasks {
namespace {

class ReciprocalRank : public Metric {
 public:
  std::string name() const override { return "MeanReciprocalRank"; }
  Comparison direction() const override { return Comparison::greater; }

  void reset() override {
    pairs_.clear();
    keys_.clear();
  }

  void update(const Tensor& outputs, const Batch& batch) override {
    require<UsageError>(
        outputs.dim() == 3 && outputs.size(1) == 2 && batch.targets.defined(),
        "MeanReciprocalRank needs embeddings of pairs, as the dataset text_pairs gives them");
    pairs_.push_back(normalize(outputs.to(DType::float32), 2, 2).to(Device::cpu()));
    keys_.push_back(batch.targets.to(Device::cpu()));
  }

  Tensor compute() const override {
    require(!pairs_.empty(), "MeanReciprocalRank has seen no batch");
    constexpr int64_t most_candidates = 4096;
    const Tensor pairs = concatenate(pairs_);
    const Tensor keys = concatenate(keys_);
    const int64_t block = ceil_div(keys.numel(), ceil_div(keys.numel(), most_candidates));
    Tensor total = zeros({}, {DType::float64});
    for (int64_t first = 0; first < keys.numel(); first += block) {
      const Tensors sides = pairs.slice(0, first, first + block).unbind(1);
      const Tensor own_keys = keys.slice(0, first, first + block);
      const Tensor scores = linear(sides[0], sides[1]);
      const Tensor own = scores.gather(1, arange(own_keys.numel()).unsqueeze(1));
      const Tensor ahead = ((scores >= own) & (own_keys.unsqueeze(1) != own_keys)).sum(1, true);
      total = total + (1 / (ahead + 1).to(DType::float64) + own * 0).sum();  // It keeps a NaN.
    }
    return total / keys.numel();
  }

 private:
  Tensors pairs_;
  Tensors keys_;
};

class Embedding : public Task {
 public:
  Tensor loss(const Tensor& outputs, const Batch& batch) const override {
    return nn::multiple_negatives_ranking_loss(outputs, batch.targets);
  }

  std::vector<MetricPtr> metrics() const override { return {metrics::mean_reciprocal_rank()}; }

  Prediction predict(const Tensor& outputs, const PredictionContext& context) const override {
    require_finite(outputs, context);
    std::vector<double> values;
    for (const float value : outputs.to_vector<float>())  // With no more digits than a float32 has.
      values.push_back(parse_number(fmt::to_string(value)).value_or(0));
    return Prediction().set("embedding", values);
  }

  bool can_judge() const override { return true; }
  std::optional<Outcome> judge(const Tensor& outputs, const Tensor& /*target*/) const override {
    if (outputs.dim() != 2) return std::nullopt;
    return Outcome{
        .kind = Outcome::Kind::pair,
        .severity = 1 - cosine_similarity(outputs.select(0, 0), outputs.select(0, 1), 0).item()};
  }
};

}  // namespace

TaskPtr embedding() { return std::make_shared<Embedding>(); }

void add_embedding(Registry& registry) {
  registry.tasks.add<Embedding>({"embedding",
                                 "A vector for each input, trained on pairs that belong together",
                                 {"embeddings"}});
}

}  // namespace stretto::tasks

stretto::MetricPtr stretto::metrics::mean_reciprocal_rank() {
  return std::make_shared<tasks::ReciprocalRank>();
}
