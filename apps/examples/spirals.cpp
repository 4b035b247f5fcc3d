// A standalone training binary: the whole command line, with a model, a dataset and an algorithm of
// its own.
//
//   spirals train -f spirals.yaml --run-dir run model.mlp.width=128

#include <stretto/stretto.h>

#include <cmath>
#include <numbers>

using namespace stretto;

namespace {

struct MlpOptions {
  int64_t width = 64;

  std::vector<Option> describe() {
    return {{"width", width, "Of the hidden layers", {.range = Range::between(1, 4096)}}};
  }
};

nn::ModelPtr mlp(const MlpOptions& options) {
  const int64_t width = options.width;
  return nn::classifier(
      nn::sequential({nn::linear({2, width}), nn::relu(), nn::linear({width, width}), nn::relu(),
                      nn::linear({width, 2})}));
}

/// Points on two spirals that wind around each other.
class Spirals : public data::Dataset {
 public:
  explicit Spirals(Split split) : size_(split == Split::train ? 2000 : 499) {}

  int64_t size() const override { return size_; }
  std::optional<int64_t> num_classes() const override { return 2; }

  data::Sample get(int64_t index, data::SampleRandom& /*random*/) const override {
    const float radius = 3 * static_cast<float>(index) / static_cast<float>(size_);
    const float angle = (radius + static_cast<float>(index % 2)) * std::numbers::pi_v<float>;
    return {.input = tensor({radius * std::cos(angle), radius * std::sin(angle)}),
            .target = tensor({index % 2}, {})};
  }

 private:
  int64_t size_;
};

struct JitterOptions {
  double deviation = 0.05;

  std::vector<Option> describe() {
    return {{"deviation", deviation, "Of the noise", {.range = Range::at_least(0)}}};
  }
};

class Jitter : public Algorithm {
 public:
  explicit Jitter(const JitterOptions& options) : options_(options) {}

  std::vector<Option> describe() override { return options_.describe(); }
  bool uses(Event event) const override { return event == Event::after_dataloader; }

  void apply(Event /*event*/, State& state, Logger& /*logger*/) override {
    Tensor& points = state.batch.inputs;
    points = points + options_.deviation * randn(points.shape(), options_of(points));
  }

 private:
  JitterOptions options_;
};

}  // namespace

int main(int argc, char** argv) {
  recipes::Registry registry = recipes::builtin_registry();
  registry.models.add<MlpOptions>({"mlp", "Two hidden layers"}, mlp);
  registry.datasets.add({"spirals", "Two spirals"},
                        [](recipes::NoOptions, const recipes::Context& context) {
                          return std::make_shared<Spirals>(context.split);
                        });
  registry.algorithms.add<JitterOptions>(
      {"jitter", "Moves each point a little"},
      [](const JitterOptions& options) { return std::make_shared<Jitter>(options); });
  return recipes::run_command_line(argc, argv, registry);
}
