#include <map>
#include <set>

#include "autograd/evaluation.h"
#include "core/check.h"
#include "cublas/product.h"
#include "cudnn/cards.h"
#include "cudnn/convolution_graph.h"
#include "platform.h"
#include "stretto/algorithms/blurpool.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/models.h"
#include "stretto/recipes/registry.h"
#include "stretto/runtime/launch.h"
#include "testing/checks.h"

// A real card may offer other engines than a described one.
namespace stretto::testing {
namespace {

using namespace cuda::cudnn;

std::vector<Plan> make_plans(const Problem& problem, const Target& target,
                             const KernelPolicy& policy, size_t most) {
  return make_plans(describe_operation(problem), problem.arithmetic(), target, policy, most);
}

using Convolutions = std::map<std::string, kernels::Conv2d>;

/// Notes the distinct convolutions that are launched while it lives, and computes none of them.
class Listener {
 public:
  explicit Listener(Convolutions& found) {
    const auto note = [&found](const auto& k, Stream) {
      const kernels::Conv2d shapes{k.geometry, k.input, k.weight, {}, k.output};
      found.emplace(
          fmt::format("{} * {} / {}", k.input.shape(), k.weight.shape(), k.geometry.stride),
          shapes);
    };
    table().add<kernels::Conv2d>({.name = "note", .run = note});
    table().add<kernels::FusedConv2d>({.name = "note", .run = note});
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { table().remove("note"); }

 private:
  static kernels::Table& table() { return backend_for(Device::cpu()).kernels(); }
};

bool is_for_photos(const std::string& model) {
  return model == "resnet" || model == "unet" || model == "vit" || model == "efficientnet";
}

/// Each model that a recipe can name, for colour and for grey images.
std::vector<std::pair<nn::ModelPtr, int64_t>> bundled_models() {
  std::vector<std::pair<nn::ModelPtr, int64_t>> models;
  for (const recipes::Component& component : recipes::builtin_registry().models.components()) {
    if (is_for_photos(component.info.name)) continue;  // These have tests of their own.
    if (component.info.name.starts_with("bert") || component.info.is_language_model) continue;
    const auto named = std::ranges::find(component.options, "model_name", &Option::name);
    for (const std::string& variant :
         named != component.options.end() ? named->choices() : Strings{""}) {
      if (!variant.empty()) named->set({variant});
      for (const int64_t channels : {1, 3}) {
        std::ranges::find(component.options, "in_channels", &Option::name)
            ->set({std::to_string(channels)});
        models.emplace_back(std::any_cast<nn::ModelPtr>(component.make({})), channels);
      }
    }
  }
  return models;
}

Shape with_batch(Shape shape, int64_t size) {
  shape[0] = size;
  return shape;
}

/// All three passes, on each card.
void check_plans(const std::string& name, const kernels::Conv2d& k, int64_t batch, DType dtype,
                 const KernelPolicy& policy) {
  for (const Target& card : cards()) {
    for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_weights}) {
      INFO(name, " ", to_string(dtype), " pass ", static_cast<int>(pass), " batch ", batch, " sm_",
           card.compute_capability);
      const Problem problem(pass, dtype, k.geometry, with_batch(k.input.shape(), batch),
                            k.weight.shape(), with_batch(k.output.shape(), batch));
      const Plan plan = make_plans(problem, card, policy, 1).at(0);
      CHECK((plan.is_deterministic || !policy.deterministic));
      const bool is_depthwise = k.weight.size(1) == 1 && k.input.size(1) > 1;
      if (!policy.tf32 && !is_depthwise) CHECK(plan.uses_tensor_cores == (size_of(dtype) == 2));
    }
  }
}

}  // namespace

TEST_CASE("every convolution of every bundled model has a plan") {
  if (CUDNN_VERSION < 90800) return skip("this needs cuDNN 9.8");
  Convolutions convolutions;
  const Listener listener(convolutions);
  const NoGrad no_grad;
  const auto models = bundled_models();
  for (const auto& [model, channels] : models) {
    model->eval();
    for (const bool is_blurred : {false, true}) {
      if (is_blurred)
        algorithms::apply_blurpool(*model,
                                   {.blur_first = false});  // Blurring first changes no shape.
      for (const int64_t side : {16, 20, 24, 28, 32})
        model->forward(zeros({1, channels, side, side}));
    }
  }

  for (const auto& [name, k] : convolutions) {
    // The recipes' batches with a short last one, and the quickstart's with deterministic engines.
    for (const int64_t batch : {2000, 1024, 848, 128}) {
      const bool deterministic = batch == 128;
      check_plans(name, k, batch, DType::bfloat16, {.deterministic = deterministic});
      if (batch != 1024 && batch != 128) continue;
      check_plans(name, k, batch, DType::float16, {.deterministic = deterministic});
      check_plans(name, k, batch, DType::float32,
                  {.tf32 = !deterministic, .deterministic = deterministic});
    }
  }
  MESSAGE("cuDNN ", api().get_version(), ": ", convolutions.size(), " convolutions of ",
          models.size(), " models");
  CHECK(convolutions.size() > 100);
}

TEST_CASE("every convolution of the ResNet-50 recipes has a plan, at every size that they reach") {
  if (CUDNN_VERSION < 90800) return skip("this needs cuDNN 9.8");
  Convolutions convolutions;
  const Listener listener(convolutions);
  const NoGrad no_grad;
  // ResNet-34, 101 and 152 repeat the shapes of these two. Blurring first changes none.
  for (const int64_t depth : {18, 50}) {
    const nn::ModelPtr model = nn::resnet({.depth = depth});
    model->eval();
    std::vector<int64_t> sides{224, 167};  // The second is what ColOut leaves of 176.
    for (int64_t side = 88; depth == 50 && side <= 176; side += 4) sides.push_back(side);
    for (const int64_t side : sides) model->forward(zeros({1, 3, side, side}));
  }
  for (const auto& [name, k] : convolutions) check_plans(name, k, 256, DType::bfloat16, {});
  CHECK(convolutions.size() > 200);
}

TEST_CASE("the convolutions of a U-Net, a ViT and a MobileNet have plans") {
  if (CUDNN_VERSION < 90800) return skip("this needs cuDNN 9.8");
  Convolutions convolutions;
  const Listener listener(convolutions);
  const NoGrad no_grad;

  for (const nn::ModelPtr& model :
       {nn::unet(), nn::vit({.num_hidden_layers = 1}),
        nn::efficientnet({nn::EfficientNetName::mobilenetv3_small_100})}) {
    model->eval();
    model->forward(zeros({1, 3, 224, 224}));
  }
  // cuDNN compiles a kernel for each depthwise convolution, so one of each size must do.
  std::set<int64_t> depthwise_sizes;
  for (const auto& [name, k] : convolutions) {
    if (k.weight.size(1) > 1 || depthwise_sizes.insert(k.weight.size(2)).second)
      check_plans(name, k, 16, DType::bfloat16, {});
  }
  CHECK(convolutions.size() > 40);
}

TEST_CASE("groups, dilation, odd sizes and float64 have plans") {
  if (CUDNN_VERSION < 90800) return skip("this needs cuDNN 9.8");
  Convolutions convolutions;
  const Listener listener(convolutions);
  for (const OpCase& op : builtin_cases()) op.run(op.make_inputs());
  CHECK(convolutions.size() > 20);
  for (const auto& [name, k] : convolutions) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_weights}) {
        INFO(name, " ", to_string(dtype), " pass ", static_cast<int>(pass));
        const Problem problem(pass, dtype, k.geometry, k.input.shape(), k.weight.shape(),
                              k.output.shape());
        CHECK_NOTHROW(make_plans(problem, h100(), {.deterministic = true}, 1));
      }
    }
  }
}

TEST_CASE("there are several plans to time, and none is beyond the workspace limit") {
  if (CUDNN_VERSION < 90800) return skip("this needs cuDNN 9.8");
  const Problem problem(Pass::backward_weights, DType::bfloat16, {.padding = 1}, {1024, 16, 32, 32},
                        {16, 16, 3, 3}, {1024, 16, 32, 32});
  const auto largest_workspace = [&](int64_t limit) {
    const std::vector<Plan> plans = make_plans(problem, h100(), {.workspace_bytes = limit}, 12);
    CHECK(plans.size() > 1);
    return std::ranges::max(plans, {}, &Plan::workspace_bytes).workspace_bytes;
  };
  const int64_t unlimited = largest_workspace(INT64_MAX);
  CHECK(largest_workspace(unlimited - 1) < unlimited);
}

TEST_CASE("the real libraries accept the descriptors that need no card") {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const Tensor x = empty({2, 8, 8}, {dtype});
    CHECK_NOTHROW(describe_arguments({x.raw_data(), x.raw_data(), x.raw_data()}, x));
    const kernels::Matmul kernel{x, transpose(x), flatten(x), x};
    CHECK_NOTHROW(cuda::cublas::Product{kernel});
  }
}

TEST_CASE("a library that is missing says what to install") {
  CHECK_FAILS(cuda::platform::find_symbol("libmissing.so.9", "Missing 9", "f"),
              "cannot load libmissing.so.9", "install Missing 9", "LD_LIBRARY_PATH");
}

TEST_CASE("a refusal has cuDNN's own reason") {
  if (CUDNN_VERSION < 90800) return skip("this needs cuDNN 9.8");
  const Problem wrong_size(Pass::forward, DType::float16, {}, {2, 8, 9, 9}, {8, 8, 3, 3},
                           {2, 8, 9, 9});
  const std::string message = message_of<Refusal>([&] { make_plans(wrong_size, h100(), {}, 1); });
  MESSAGE(message);
  CHECK_MENTIONS(message, "CUDNN_STATUS_BAD_PARAM", "spatial_dim");
}

}  // namespace stretto::testing
