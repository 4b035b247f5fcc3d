#include "core/kernels/packed.h"

#include "core/check.h"
#include "core/profiling.h"
#include "cpu/backend.h"
#include "stretto/stretto.h"
#include "testing/checks.h"
#include "testing/language.h"

namespace stretto::testing {
namespace {

class LaunchCounts : public RangeListener {
 public:
  LaunchCounts() { range_listener = this; }
  LaunchCounts(const LaunchCounts&) = delete;
  LaunchCounts& operator=(const LaunchCounts&) = delete;
  ~LaunchCounts() override { range_listener = nullptr; }

  void begin(const char* name, const void* /*kernel*/) override { ++of[name]; }
  void end() override {}

  std::map<std::string, int> of;
};

/// A Predictor's results against the float64 reference, on each instruction set.
void check_packed(const nn::ModulePtr& module, const Tensor& x, const char* kernel) {
  const NoGrad no_grad;
  module->eval();
  for (const auto& [name, value] : module->state_dict()) {
    if (value.dim() == 1) value += 0.5 * rand(value.shape());
  }
  module->to(DType::float64);
  const Tensor expected = (*module)(x.to(DType::float64));
  module->to(DType::float32);
  const Predictor predictor({.model = module, .device = Device::cpu()});
  const std::string usual = cpu::instruction_set();
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    INFO(instruction_set);
    cpu::use_instruction_set(instruction_set);
    LaunchCounts counts;
    const Tensor first = predictor(x);
    CHECK(counts.of[kernel] > 0);
    CHECK(relative_error(first, expected) < 2e-5);
    CHECK(predictor(x).to_vector() == first.to_vector());  // From planned memory.
  }
  cpu::use_instruction_set(usual);
}

int64_t any_of(const Integers& choices) {
  return choices[default_generator().below(std::ssize(choices))];
}

}  // namespace

TEST_CASE("convolutions on packed weights match the reference, at any size") {
  seed_all(7);
  for (int round = 0; round < 40; ++round) {
    const ThreadCount threads(1 + round % 3);
    const bool suits_winograd = round % 2 == 0;
    const int64_t inputs = suits_winograd ? any_of({16, 48}) : any_of({1, 3, 17, 32});
    const int64_t outputs = suits_winograd ? any_of({32, 80}) : any_of({24, 33, 70});
    const Size2d size = suits_winograd ? 3 : Size2d(any_of({1, 3, 7}), any_of({1, 2, 5}));
    const nn::Conv2dOptions conv{
        .in_channels = inputs,
        .out_channels = outputs,
        .kernel_size = size,
        .stride = suits_winograd ? 1 : Size2d(any_of({1, 2}), any_of({1, 3})),
        .padding = Size2d(any_of({0, 1, 2}), any_of({0, 1})),
        .dilation = suits_winograd ? 1 : any_of({1, 1, 2}),
        .bias = round % 3 == 0};
    const Tensor x = suits_winograd
                         ? randn({any_of({1, 3}), inputs, any_of({3, 7, 14}), any_of({4, 9, 21})})
                         : randn({any_of({1, 2}), inputs, any_of({13, 20}), any_of({9, 16})});
    INFO(fmt::format("{} to {} channels by {}, on {}", inputs, outputs, size, x.shape()));
    const nn::ModulePtr activation = round % 5 == 0 ? nn::gelu() : nn::relu();
    check_packed(round % 7 == 0
                     ? nn::ModulePtr(nn::conv2d(conv))
                     : nn::sequential({nn::conv2d(conv), nn::batch_norm({outputs}), activation}),
                 x, PackedConv2d::name);
  }
}

TEST_CASE("residual blocks, and deep or tall products, match the reference on packed weights") {
  seed_all(8);
  check_packed(
      nn::sequential(
          {std::make_shared<nn::BasicBlock>(nn::BasicBlockOptions{16, 32, 2, "downsample"}),
           std::make_shared<nn::BasicBlock>(nn::BasicBlockOptions{32, 32, 1, "downsample"}),
           std::make_shared<nn::Bottleneck>(nn::BottleneckOptions{32, 32, 64, 1, 1})}),
      randn({2, 16, 46, 45}), PackedConv2d::name);
  check_packed(nn::conv2d({.in_channels = 100, .out_channels = 64, .kernel_size = 3, .padding = 1}),
               randn({1, 100, 4, 4}), PackedConv2d::name);
  for (const auto& [rows, depth, outputs] :
       {std::array<int64_t, 3>{1, 1700, 130}, {13, 769, 64}, {2100, 5, 24}})
    check_packed(nn::linear({depth, outputs}), randn({rows, depth}), PackedLinear::name);
}

TEST_CASE("a NaN passes through a ReLU on packed weights") {
  const Predictor predictor(
      {.model = nn::sequential({nn::conv2d({16, 64, 1}), nn::batch_norm({64}), nn::relu()}),
       .device = Device::cpu()});
  CHECK(isnan(predictor(full({1, 16, 3, 3}, NAN))).all().item<bool>());
}

TEST_CASE("a Predictor's plans give a BERT's eager results, and follow new weights") {
  nn::BertOptions options = small_bert();
  options.intermediate_size = 40;
  const auto eager = nn::bert_classification(options);
  Predictor predictor({.model = nn::bert_classification(options), .device = Device::cpu()});
  eager->eval();
  const NoGrad no_grad;
  for (int round = 0; round < 2; ++round) {
    for (const Tensor& parameter : eager->parameters())
      copy_(parameter, 0.5 * randn(parameter.shape()));
    predictor.set_weights(eager->state_dict());
    for (const Batch& batch :
         {Batch{randint(20, {1, 7})}, Batch{randint(20, {2, 5})}, token_batch(3, 2)})
      CHECK(relative_error(predictor(Batch{batch.inputs, {}, batch.extras}), (*eager)(batch).main) <
            1e-5);
  }
  CHECK_FAILS(predictor(tensor({{1, 100'000}})), "token id 100000");
}

TEST_CASE("a module that makes no promise, or has a hook, is called each time") {
  class Counting : public nn::Module {
   public:
    Tensor forward(const Tensor& x) override { return x + ++calls_; }

   private:
    int calls_ = 0;
  };
  const Predictor counting({.model = std::make_shared<Counting>(), .device = Device::cpu()});
  CHECK(Doubles{counting(zeros({1})).item(), counting(zeros({1})).item()} == Doubles{1, 2});

  int calls = 0;
  const nn::ModulePtr layer = nn::linear({2, 2});
  layer->register_forward_hook([&](auto&&...) { ++calls; });
  const Predictor hooked({.model = nn::sequential({layer}), .device = Device::cpu()});
  for (int i = 0; i < 3; ++i) hooked(zeros({1, 2}));
  CHECK(calls == 3);
}

}  // namespace stretto::testing
