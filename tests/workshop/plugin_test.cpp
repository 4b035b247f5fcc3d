#include "core/files.h"
#include "stretto/nn/models.h"
#include "stretto/optim/optimizer.h"
#include "testing/golden.h"
#include "testing/shell.h"
#include "workshop/wrapped.h"

namespace stretto::testing {
namespace {

using kernels::Plugin;

fs::path sample_plugin() {
  return fs::read_symlink("/proc/self/exe").parent_path() / "stretto_test_plugin.so";
}

std::string replaced_everywhere(std::string text, const std::string& old, const std::string& by) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + 1))
    text.replace(at, by.size(), by);
  return text;
}

template <class Kernel>
void add_for_every_call(Plugin& plugin) {
  plugin.add<Kernel>(DeviceType::cpu, wrapped<Kernel>("everywhere", {}));
}

struct Namesake {
  static constexpr const char* name = "softmax";
};

std::vector<kernels::Usage> usage_now() { return kernel_table(DeviceType::cpu)->custom_usage(); }

}  // namespace

TEST_CASE("no fused kernel passes a custom one by, and the results stay the same") {
  const nn::ModelPtr model = nn::resnet_cifar({.depth = 14});
  fill_with_patterns(*model);
  const auto gradient = [&] {
    model->zero_grad();
    sum(square(model->forward(float_pattern({2, 3, 8, 8}, 0)))).backward();
    return clone(model->parameters().front().grad());
  };
  const Tensor fused = gradient();
  using namespace kernels;
  for (const auto define :
       {add_for_every_call<Conv2d>, add_for_every_call<Conv2dBackward>,
        add_for_every_call<ChannelMoments>, add_for_every_call<BatchNormReduce>,
        add_for_every_call<BatchNormBackward>, add_for_every_call<BatchNormApply>}) {
    const Plugin plugin(define);
    CHECK(relative_error(gradient(), fused) < 1e-4);
    INFO(usage_now().at(0).kernel);
    CHECK(usage_now().at(0).chosen == 15);  // Thirteen layers, and two projections.
  }
  CHECK(usage_now().empty());
}

TEST_CASE("a plug-in that cannot be whole adds nothing") {
  CHECK_REFUSED(Plugin([](Plugin& plugin) {
                  add_for_every_call<kernels::Fill>(plugin);
                  add_for_every_call<kernels::Fill>(plugin);
                }),
                "fill already has", "everywhere");
  CHECK_REFUSED(
      Plugin([](Plugin& plugin) { plugin.add<kernels::Fill>(DeviceType::cpu, {"idle"}); }), "idle",
      "no function");
  CHECK_REFUSED(Plugin([](Plugin& plugin) { plugin.add_case({}); }), "a case needs");
  CHECK_REFUSED(Plugin(add_for_every_call<Namesake>), "named softmax", "mine.softmax");
  CHECK(usage_now().empty());
}

TEST_CASE("train loads a plug-in, and reports how often its kernel was chosen") {
  const Shell shell;
  fs::copy(sample_plugin(), "my kernels.so");
  const Outcome outcome = shell.train({"--plugin", "my kernels.so", "seed=1", "--run-dir", "with"});
  REQUIRE(outcome.status == 0);
  const json result = json::parse(outcome.out);
  const int chosen = result["kernels/unary/plain_relu"];
  CHECK(chosen > 0);
  CHECK_MENTIONS(outcome.err, "plain_relu was chosen for " + std::to_string(chosen) + " of the");
  CHECK(usage_now().empty());

  const Outcome without = shell.train({"seed=1", "--run-dir", "without"});
  CHECK(json::parse(without.out)["metrics/eval/CrossEntropy"] ==
        result["metrics/eval/CrossEntropy"]);
  CHECK_MENTIONS(
      shell.train({"seed=1", "--run-dir", "with", "autoresume=true", "max_duration=2ep"}).err,
      "custom_kernels: plain_relu for unary -> none");
}

TEST_CASE("a missing or incompatible plug-in is refused, with both versions") {
  const Shell shell;
  const auto refusal = [&](const std::string& content) {
    const Outcome outcome = shell.train({"--plugin", shell.directory.write("bad.so", content)});
    CHECK(outcome.status == 2);
    CHECK(!fs::exists("runs"));
    return outcome.err;
  };
  const std::string good = read_file(sample_plugin(), 1 << 28);
  const std::string stamp = "plug-in " STRETTO_VERSION " ";
  const std::string own = "Stretto " STRETTO_VERSION " (kernel interface " STRETTO_KERNELS_VERSION;
  CHECK_MENTIONS(refusal(replaced_everywhere(good, stamp, "plug-in 9")), "built for Stretto 9",
                 "this is " + own);
  CHECK_MENTIONS(refusal(replaced_everywhere(good, stamp, stamp + "0")), "(kernel interface 0",
                 "this is " + own);
  CHECK_MENTIONS(refusal(replaced_everywhere(good, stamp, "X")), "no STRETTO_PLUGIN", own);
  CHECK_MENTIONS(refusal(good.substr(0, 5000)), "bad.so", "truncated");
  CHECK_MENTIONS(refusal("#include <stretto/kernels/plugin.h>"), "not a shared object", own);
  CHECK_MENTIONS(refusal(""), "not a shared object");
  CHECK_MENTIONS(refusal(replaced_everywhere(good, "_ZN7stretto7kernels6Plugin8add_case",
                                             "_ZN7stretto7kernelz")),
                 "undefined symbol");
  CHECK_MENTIONS(shell.run({"bench", "ops", "--plugin", "absent.so"}).err, "absent.so",
                 "no such file", own);
}

TEST_CASE("bench ops times a right kernel beside ours, and not a wrong one") {
  const Shell shell;
  const Plugin plugin([](Plugin& plugin) {
    using kernels::Softmax;
    const auto is_float = [](const Softmax& k) { return k.input.dtype() == DType::float32; };
    plugin.add<Softmax>(DeviceType::cpu, wrapped<Softmax>("sound", is_float));
    plugin.add<Softmax>(DeviceType::cpu, wrapped<Softmax>("careless", is_float,
                                                          [](const Softmax& k) { k.output *= 2; }));
    // No op case is large enough to show this.
    plugin.add<Softmax>(DeviceType::cpu,
                        wrapped<Softmax>("short_sighted", is_float, [](const Softmax& k) {
                          if (k.output.size(0) == 4096)
                            fill_(slice(select(k.output, 0, 4095), 0, 999, 1000), 1);
                        }));
  });
  const Outcome outcome = shell.run({"bench", "ops", "softmax", "--device", "cpu"});
  CHECK(outcome.status == 1);
  CHECK_MENTIONS(outcome.out, "careless for softmax: WRONG", "short_sighted for softmax: WRONG",
                 "has 1 at [4095, 999]", "sound for softmax: right", "ms for the kernel 'simd'");
  CHECK(outcome.out.find("times as fast") == outcome.out.rfind("times as fast"));
  CHECK(outcome.out.find("times as fast") > outcome.out.find("sound for"));
  CHECK_MENTIONS(outcome.err, "not timed", "careless", "short_sighted");
  CHECK_MENTIONS(shell.run({"bench", "ops", "nonsense"}).err, "sound for softmax", "gelu");
}

TEST_CASE("bench ops passes a right kernel that keeps state, such as an optimizer's") {
  const Shell shell;
  const Plugin plugin([](Plugin& plugin) {
    add_for_every_call<kernels::OptimizerStep>(plugin);
    plugin.add_case({"stepped(a)",
                     {{.shape = {50}, .role = kernels::OpCase::Role::constant}},
                     [](kernels::OpCase::Args x) {
                       const GradMode recording(true);
                       const Tensor weights = clone(x[0]).set_requires_grad();
                       sum(square(weights)).backward();
                       optim::adam({weights}, {.lr = 0.1})->step();
                       return weights.detach();
                     }});
  });
  const Outcome outcome = shell.run({"bench", "ops", "stepped", "--device", "cpu"});
  CHECK_MENTIONS(outcome.out, "everywhere for optimizer_step: right", "times as fast");
}

}  // namespace stretto::testing
