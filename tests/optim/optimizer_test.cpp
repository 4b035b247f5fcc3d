#include "stretto/optim/optimizer.h"

#include <cmath>

#include "stretto/autograd/ops.h"
#include "testing/checks.h"
#include "testing/golden.h"

namespace stretto::testing {
namespace {

Tensor parameter(float value) { return tensor({value}).set_requires_grad(); }

void step_with_unit_gradients(optim::Optimizer& optimizer) {
  optimizer.zero_grad();
  for (const optim::ParameterGroup& group : optimizer.groups()) {
    for (const Tensor& x : group.parameters) sum(x).backward();
  }
  optimizer.step();
}

}  // namespace

TEST_CASE("each optimizer follows PyTorch's or Composer's, step by step") {
  const recipes::Registry registry = recipes::builtin_registry();
  for (const json& expected : read_golden("optimizers")) {
    for (const auto& [dtype, tolerance] :
         {std::pair(DType::float64, 1e-10), {DType::float32, 1e-6}}) {
      INFO(expected["name"].dump(), expected["options"].dump());
      const optim::UpdateRule rule = make_component(registry.optimizers, expected);
      const Tensor matrix = to(pattern({3, 5}, 0), dtype).set_requires_grad();
      const Tensor vector = to(pattern({7}, 1), dtype).set_requires_grad();
      optim::Optimizer optimizer({{{matrix, vector}, rule}});
      for (int step = 0; step < std::ssize(expected["factors"]); ++step) {
        optimizer.zero_grad();
        optimizer.set_lr(rule.initial_lr() * expected["factors"][step].get<double>());
        set_grad(matrix, to(pattern({3, 5}, 10 + step), dtype));
        if (step % 3 != 0) set_grad(vector, to(pattern({7}, 20 + step), dtype));
        optimizer.step();
        CHECK(fingerprint_error(concatenate({flatten(matrix), vector}), expected["weights"][step]) <
              tolerance);
      }
    }
  }
}

TEST_CASE("groups have their own rules and schedules") {
  const Tensor a = parameter(1);
  const Tensor b = parameter(1);
  optim::Optimizer optimizer({{{a}, optim::SgdOptions{.lr = 1}},
                              {{b},
                               optim::AdamOptions{.lr = 1, .eps = 0},
                               [](const optim::ScheduleClock&) { return 0.25; }}});
  optimizer.schedule([](const optim::ScheduleClock&) { return 0.5; }, {});
  step_with_unit_gradients(optimizer);
  CHECK(a.item() == 0.5);
  CHECK(b.item() == doctest::Approx(0.75));
}

TEST_CASE("packing keeps handles, layouts and gradients, and threads share the update") {
  const ThreadCount threads(3);
  const Tensor filters =
      contiguous(float_pattern({40, 30, 3, 3}, 0), Layout::channels_last).set_requires_grad();
  const Tensor bias = float_pattern({9001}, 1).set_requires_grad();
  const Tensor expected = concatenate({flatten(filters.detach()), bias.detach()}) * 0.5;
  (sum(square(filters)) + sum(square(bias))).backward();
  optim::sgd({filters, bias}, {.lr = 0.25})->step();
  CHECK(bias.data<float>() - filters.data<float>() ==
        bias.grad().data<float>() - filters.grad().data<float>());
  CHECK(filters.is_contiguous(Layout::channels_last));
  CHECK(relative_error(concatenate({flatten(filters), bias}), expected) == 0);
}

TEST_CASE("state survives surgery and a change of type, and new parameters start without any") {
  const Tensor kept = parameter(0);
  const Tensor removed = parameter(0);
  const Tensor added = parameter(0);
  const auto optimizer = optim::sgd({removed, kept}, {.lr = 1, .momentum = 0.5});
  step_with_unit_gradients(*optimizer);
  optimizer->follow_surgery({{"a", removed}, {"b", kept}}, {{"a", added}, {"b", kept}});
  for (const Tensor& x : {kept, added}) x.set_data(to(x.detach(), DType::float64));
  step_with_unit_gradients(*optimizer);
  CHECK((kept.item() == -2.5 && added.item() == -1 && removed.item() == -1));
}

TEST_CASE("views follow a packed parameter, and a change to one parameter spoils no other") {
  const Tensor a = ones({1, 2}).set_requires_grad();
  const Tensor b = select(ones({2, 3}), 0, 1).set_requires_grad();
  const Tensor tied = transpose(a);
  const auto optimizer = optim::sgd({a, b}, {.lr = 0.25});
  for (int step = 0; step < 2; ++step) {
    optimizer->zero_grad();
    const Tensor loss = sum(square(tied)) + sum(b);
    b.detach() *= 2;
    loss.backward();
    optimizer->step();
  }
  CHECK(tied.to_vector() == Floats{0.25, 0.25});
  CHECK(b.to_vector() == Floats(3, 3.25));
}

TEST_CASE("a step between forward and backward is noticed") {
  const Tensor x = parameter(1);
  const auto optimizer = optim::sgd({x});
  SUBCASE("the first") { sum(x).backward(); }
  SUBCASE("a later one") { step_with_unit_gradients(*optimizer); }
  const Tensor loss = square(x);
  optimizer->step();
  CHECK_FAILS(loss.backward(), "changed in place");
}

TEST_CASE("a guarded step changes nothing from the first loss or gradient that is not finite") {
  for (const auto cause : {kernels::halted_by_loss, kernels::halted_by_gradient}) {
    const Tensor x = parameter(0);
    const auto optimizer = optim::sgd({x}, {.lr = 1});
    const auto step = [&](float loss, float gradient) {
      set_grad(x, tensor({gradient}));
      optimizer->guard_step(tensor({loss}));
      optimizer->step();
    };
    step(1, 1);
    cause == kernels::halted_by_loss ? step(INFINITY, 1) : step(1, NAN);
    step(1, 1);
    CHECK((x.item() == -1 && optimizer->halt().item<int64_t>() == cause));
    fill_(optimizer->halt(), 0);
    step(1, 1);
    CHECK(x.item() == -2);
  }
}

TEST_CASE("wrong optimizers are refused") {
  const Tensor x = parameter(1);
  CHECK_REFUSED(optim::sgd({}), "no parameters");
  CHECK_REFUSED(optim::sgd({x, x}), "twice");
  CHECK_REFUSED(optim::sgd({x}, {.lr = -1}), "lr", "at least 0", "-1");
  CHECK_REFUSED(optim::sgd({x}, {.nesterov = true}), "nesterov");
  CHECK_REFUSED(optim::adam({x}, {.betas = {0.9, 1}}), "betas", "[0, 1)");
  CHECK_REFUSED(optim::muon({x}), "no matrix");
}

}  // namespace stretto::testing
