#include <array>
#include <cmath>
#include <cstdlib>

#include "gpu/gpu.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "stretto/nn/layers.h"
#include "stretto/optim/optimizer.h"
#include "testing/checks.h"
#include "testing/on_any_device.h"

// What the op cases do not reach: every type, special values, state, and very large tensors.
namespace stretto::testing {
namespace {

constexpr std::array all_types{DType::boolean, DType::uint8,    DType::int32,   DType::int64,
                               DType::float16, DType::bfloat16, DType::float32, DType::float64};

using Function = Tensor (*)(const Tensor&);

/// NaN equals NaN here.
void check_same(const Tensor& actual, const Tensor& expected) {
  REQUIRE(actual.dtype() == expected.dtype());
  const auto as_text = [](const Tensor& x) {
    Strings texts;
    for (const double value : x.to_vector<double>())
      texts.push_back(std::isnan(value) ? "NaN" : std::to_string(value + 0.0));
    return texts;
  };
  CHECK(as_text(actual) == as_text(expected));
}

void check_on_both(const Tensor& x, const std::vector<Function>& functions) {
  for (size_t i = 0; i < functions.size(); ++i) {
    INFO("function ", i, " of ", to_string(x));
    check_same(functions[i](to(x, gpu)), functions[i](x));
  }
}

}  // namespace

TEST_CASE("every type converts to every other as on the CPU") {
  const Tensor values = tensor<double>(
      {0, 1, -1, 2.5, -3.75, 255, 256, 257.5, 65519, 65520, 1e-7, 3e9, -3e9, 1e30, INFINITY, NAN});
  for (const DType from : all_types) {
    for (const DType into : all_types) {
      INFO(to_string(from), " to ", to_string(into));
      check_same(to(to(to(values, from), gpu), into), to(to(values, from), into));
    }
    check_same(full({9}, -2.5, {from, gpu}), full({9}, -2.5, {from}));
  }
}

TEST_CASE("every type has its arithmetic and its order") {
  const Tensor values = tensor<double>({3, 0, -7, 1, 200, 3, -2, 0, 100, 64, -128, 5, 1, 1, 0, 9});
  using X = const Tensor&;
  for (const DType dtype : all_types) {
    check_on_both(
        to(values, dtype),
        {[](X a) { return a + flip(a, 0); }, [](X a) { return a * a; },
         [](X a) { return maximum(a, flip(a, 0)); }, [](X a) { return minimum(a, flip(a, 0)); },
         [](X a) { return abs(a); }, [](X a) { return sign(a); }, [](X a) { return relu(a); },
         [](X a) { return round(a); }, [](X a) { return a <= flip(a, 0); },
         [](X a) { return sum(a); }, [](X a) { return max(a); }, [](X a) { return argmin(a, 0); },
         [](X a) { return argsort(a); }, [](X a) { return argsort(reshape(a, {2, 8}), 1, true); },
         [](X a) { return cumsum(a, 0); },
         [](X a) { return scatter_add(a, 0, to(a > 2, DType::int64), a); }});
  }
}

TEST_CASE("NaN and infinity spread as on the CPU") {
  using X = const Tensor&;
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor values =
        to(tensor<float>({1, NAN, -INFINITY, -0.0F, 0, INFINITY, NAN, -2}), dtype);
    check_on_both(
        values, {[](X a) { return relu(a); }, [](X a) { return maximum(a, flip(a, 0)); },
                 [](X a) { return min(a); }, [](X a) { return argmax(a, 0); },
                 [](X a) { return argsort(a); }, [](X a) { return argsort(a, 0, true); },
                 [](X a) { return isfinite(a); },
                 [](X a) { return max_pool2d(reshape(a, {1, 1, 2, 4}), {.kernel_size = {1, 2}}); },
                 [](X a) { return softmax(reshape(slice(a, 0, 0, 4), {2, 2}), 1); },
                 [](X a) {
                   return cross_entropy(reshape(slice(a, 0, 2, 4), {1, 2}),
                                        ones({1}, {DType::int64, a.device()}));
                 }});
  }
}

TEST_CASE("empty tensors pass through") {
  using X = const Tensor&;
  check_on_both(zeros({0, 3}),
                {[](X a) { return exp(a) + 1; }, [](X a) { return sum(a, 0); },
                 [](X a) { return mean(a, 0); }, [](X a) { return argmax(a, 1); },
                 [](X a) { return softmax(a, 1); }, [](X a) { return sort(a).values; },
                 [](X a) { return matmul(transpose(a), a); },
                 [](X a) { return cross_entropy(a, a, {.reduction = Reduction::sum}); },
                 [](X a) { return flip(a, 0); }});
}

TEST_CASE("sums of 16-bit numbers are kept in float32") {
  const Tensor many = ones({5000}, {DType::bfloat16, gpu});
  CHECK(sum(many).item() == 4992);  // The nearest bfloat16. A bfloat16 total would stop at 256.
  CHECK(scatter_add(zeros({1}, options_of(many)), 0, zeros({5000}, {DType::int64, gpu}), many)
            .item() == 4992);
  CHECK((full({8}, 0.25, {DType::float16, gpu}) * 131072.0).to_vector() == Floats(8, 32768));
}

TEST_CASE("random numbers are the CPU's") {
  const auto draw = [](Device device) {
    seed_all(7);
    return std::vector{rand({1001}, {.device = device}),
                       bernoulli({3, 5}, 0.3, 2, {DType::float16, device}),
                       randperm(777, device),
                       randint(10, {9}, {DType::int32, device}),
                       dropout(ones({2, 3, 4, 5}, {.device = device}), 0.5, true),
                       randn({1003}, {DType::float64, device})};
  };
  const std::vector<Tensor> expected = draw(Device::cpu());
  const std::vector<Tensor> found = draw(gpu);
  for (size_t i = 0; i < found.size(); ++i)
    CHECK(relative_error(found[i], expected[i]) <= (i + 1 < found.size() ? 0 : 1e-14));
}

TEST_CASE("batch norm keeps running statistics and survives a large mean") {
  for (const DType dtype : {DType::float32, DType::float16}) {
    const auto statistics = [dtype](Device device) {
      const auto norm = nn::batch_norm({.num_features = 8});
      norm->to(dtype);
      norm->to(device);
      for (const int64_t seed : {0, 1})
        norm->forward(to(to(pattern({9, 8, 21, 19}, seed, 999, 1001), dtype), device));
      return norm->state_dict();
    };
    const StateDict expected = statistics(Device::cpu());
    for (const auto& [name, value] : statistics(gpu))
      CHECK(relative_error(value, expected.at(name)) < (dtype == DType::float32 ? 1e-5 : 0x1p-10));
  }
}

TEST_CASE("each update rule moves the weights as on the CPU") {
  const auto train = [](Device device, DType dtype) {
    std::vector<Tensor> weights;
    std::vector<optim::ParameterGroup> groups;
    for (const optim::UpdateRule& rule : std::vector<optim::UpdateRule>{
             optim::SgdOptions{.lr = 0.1, .weight_decay = 0.1},
             optim::SgdOptions{.momentum = 0.9, .nesterov = true},
             optim::DecoupledSgdwOptions{.momentum = 0.5, .dampening = 0.2, .weight_decay = 0.01},
             optim::AdamOptions{.lr = 0.1, .weight_decay = 0.1, .amsgrad = true},
             optim::DecoupledAdamwOptions{.lr = 0.1}, optim::AdamwOptions{.lr = 0.1},
             optim::RadamOptions{.lr = 0.1, .weight_decay = 0.1}, optim::RmspropOptions{},
             optim::RmspropOptions{.alpha = 0.8, .momentum = 0.5, .centered = true}}) {
      groups.push_back({.rule = rule});
      for (const int64_t size : {1, 67, 5003}) {
        groups.back().parameters.push_back(
            weights.emplace_back(to(to(pattern({size}, size), dtype), device).set_requires_grad()));
      }
    }
    optim::Optimizer optimizer(groups);
    for (int64_t step = 0; step < 9; ++step) {
      optimizer.zero_grad();
      for (size_t i = 0; i < weights.size(); ++i) {
        if ((i + step) % 5 != 0)
          set_grad(weights[i], to(pattern(weights[i].shape(), step) / (1 + step), dtype));
      }
      optimizer.step();
    }
    return concatenate(weights);
  };
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::float64, 1e-12), {DType::float32, 1e-6}, {DType::bfloat16, 0x1p-8}}) {
    CHECK(relative_error(train(gpu, dtype), train(Device::cpu(), dtype)) < tolerance);
  }
}

TEST_CASE("the loss scaler follows PyTorch's") { check_loss_scaler(gpu); }

TEST_CASE("kernels reach elements more than 2^32 apart") {
  constexpr int64_t far = (int64_t{1} << 32) + 64;
  {
    const Tensor whole = empty({far + 16}, {DType::float16, gpu});
    const Tensor rows(whole.storage(), DType::float16, {2, 16}, {far, 1});
    const Tensor values = to(pattern({2, 16}, 0), DType::float16);
    copy_(rows, values);
    rows *= 2;
    using X = const Tensor&;
    for (const Function function : std::vector<Function>{
             [](X a) { return clone(a); }, [](X a) { return sum(a, 0); },
             [](X a) { return argmax(a, 1); }, [](X a) { return log_softmax(a, 0); },
             [](X a) { return flip(a, 0); }}) {
      CHECK(relative_error(function(rows), function(values * 2)) <= 0x1p-10);
    }
  }
  empty_cache(gpu);
}

TEST_CASE("kernels count past 2^31 elements" * doctest::test_suite("huge")) {
  if (is_emulated() && std::getenv("STRETTO_SLOW_TESTS") == nullptr)
    return skip("this takes minutes and 13 GB in the emulator; set STRETTO_SLOW_TESTS to run it");
  constexpr int64_t rows = (int64_t{1} << 28) + 3;
  {
    const Tensor bytes = ones({rows, 8}, {DType::uint8, gpu});
    bytes *= arange(8, options_of(bytes));
    fill_(select(select(bytes, 0, -1), 0, 2), 9);
    CHECK(sum(bytes).item<int64_t>() == rows * 28 + 7);
    CHECK(argmax(flatten(bytes), 0).item<int64_t>() == rows * 8 - 6);
  }
  empty_cache(gpu);
  {
    const Tensor images = ones({rows, 8, 1, 1}, {DType::bfloat16, gpu, Layout::channels_last});
    fill_(select(images, 0, -1), 16385);
    const Tensor mean = zeros({8}, {.device = gpu});
    const Tensor normalized =
        batch_norm(images, {.running_mean = mean, .running_var = ones_like(mean), .momentum = 1});
    CHECK(relative_error(mean, full({8}, 1 + 0x1p-14)) < 1e-5);
    CHECK(relative_error(flatten(select(normalized, 0, -1)), full({8}, 16384)) < 0x1p-7);
  }
  empty_cache(gpu);
}

}  // namespace stretto::testing
