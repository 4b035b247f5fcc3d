#include "kinds/guesses.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "stretto/autograd/ops.h"

namespace stretto::tasks {

void require_finite(const Tensor& outputs, const PredictionContext& context) {
  require(all(is_finite(outputs)).item<bool>(), "the model's outputs for {} are not finite",
          on_one_line(context.input));
}

Prediction best_guesses(const Tensor& logits, const std::string& key,
                        const std::vector<std::string>& names, const PredictionContext& context) {
  require<UsageError>(context.top >= 1, "top must be at least 1, not {}", context.top);
  require_finite(logits, context);
  const Ordered best =
      topk(softmax(to(logits, DType::float64), 0), std::min(context.top, logits.numel()));
  const std::vector<int64_t> indices = best.indices.to_vector<int64_t>();
  const std::vector<double> probabilities = best.values.to_vector<double>();
  std::vector<Prediction> guesses(indices.size());
  for (size_t rank = 0; rank < guesses.size(); ++rank) {
    const double rounded = parse_number(fmt::format("{:.6g}", probabilities[rank])).value_or(0);
    guesses[rank].set(key, names.at(indices[rank])).set("index", indices[rank]);
    guesses[rank].set("probability", rounded);
  }
  return Prediction(guesses.at(0)).set("top", guesses);
}

}  // namespace stretto::tasks
