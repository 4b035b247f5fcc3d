#include "stretto/autograd/ops.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/residual.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

/// Makes layers, either as they are or each hidden in a module that nothing fuses.
struct LayerMaker {
  bool hides;

  class Hidden : public nn::Module {
   public:
    explicit Hidden(const nn::ModulePtr& layer) : layer_(add_module("", layer)) {}
    Tensor forward(const Tensor& x) override { return layer_(x); }

   private:
    nn::Child layer_;
  };

  nn::ModulePtr made(const nn::ModulePtr& layer) const {
    return hides ? std::make_shared<Hidden>(layer) : layer;
  }
  nn::ModulePtr conv() const {
    return made(nn::conv2d({.in_channels = 5, .out_channels = 5, .kernel_size = 3, .padding = 1}));
  }
  nn::ModulePtr norm() const { return made(nn::batch_norm({.num_features = 5})); }
  nn::ModulePtr relu() const { return made(nn::relu()); }
};

class OwnBlock : public nn::ResidualBlock {
 public:
  explicit OwnBlock(const std::vector<nn::ModulePtr>& layers) {
    std::vector<nn::Child> children;
    children.reserve(layers.size());
    for (const nn::ModulePtr& layer : layers)
      children.push_back(add_module(std::to_string(children.size()), layer));
    connect(children);
  }
};

/// A training pass's output, that in evaluation after it, and its gradients.
std::vector<Tensor> results_of(const LayerMaker& make, DType dtype) {
  const auto block = [](const std::vector<nn::ModulePtr>& layers) {
    return std::make_shared<OwnBlock>(layers);
  };
  const auto unit = [&] { return nn::sequential({make.conv(), make.norm(), make.relu()}); };
  const auto model =
      nn::sequential({block({LayerMaker{true}.conv(), make.norm(), make.relu()}), unit(), unit(),
                      block({make.conv(), make.norm(), make.relu()}),
                      block({nn::sequential({unit(), make.conv(), make.norm()}), make.relu()}),
                      block({make.conv(), make.norm(), nn::gelu()})});
  fill_with_patterns(*model);
  model->to(dtype);
  const Tensor images = to(pattern({3, 5, 6, 7}, 0), dtype).set_requires_grad();
  const Tensor output = (*model)(images);
  output.backward({.gradient = to(pattern(output.shape(), 1), output.dtype())});
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : model->parameters())
    gradients.push_back(flatten(parameter.grad()));
  model->eval();
  return {output, (*model)(images), images.grad(), concatenate(gradients)};
}

}  // namespace

TEST_CASE("a user's own blocks and nested sequences give what their separate layers give") {
  const std::vector<Tensor> expected = results_of({true}, DType::float64);
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::float64, 1e-12), {DType::float32, 1e-5}}) {
    const std::vector<Tensor> fused = results_of({false}, dtype);
    for (size_t i = 0; i < fused.size(); ++i)
      CHECK(relative_error(fused[i], expected[i]) < tolerance);
  }

  const Autocast autocast(DType::bfloat16);
  const std::vector<Tensor> narrow = results_of({false}, DType::float32);
  CHECK(narrow[0].dtype() == results_of({true}, DType::float32)[0].dtype());
  CHECK(relative_error(narrow[0], expected[0]) < 0x1p-5);
}

}  // namespace stretto::testing
