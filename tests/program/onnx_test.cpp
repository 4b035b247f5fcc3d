// What the files compute is checked in ONNX Runtime, by scripts/check-onnx.

#include "stretto/program/onnx.h"

#include "core/files.h"
#include "testing/classifiers.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

struct Mystery {
  static constexpr const char* name = "test.mystery";
  static std::vector<TensorSpec> infer(const Tensors& x) { return {spec_of(x[0])}; }
  static Tensors forward(const Tensors& x, const ForwardContext& /*context*/) { return x; }
};

bool holds_values(const std::string& file, const Tensor& x) {
  const Tensor dense = contiguous(x);
  return file.find(std::string_view(static_cast<const char*>(dense.raw_data()),
                                    dense.numel() * sizeof(float))) != std::string::npos;
}

}  // namespace

TEST_CASE("export_onnx names what it cannot export, and writes nothing") {
  const TempDir folder;
  const auto exported = [&](const std::function<Tensor(const Tensor&)>& function,
                            const OnnxOptions& options = {}) {
    export_onnx(function, zeros({4, 3, 2, 2}), folder / "model.onnx", options);
  };
  CHECK_REFUSED(exported([](const Tensor& x) { return apply(Mystery(), {x})[0]; }), "test.mystery",
                "no ONNX form");
  CHECK_REFUSED(exported([](const Tensor& x) { return x.size(0) > 100 ? x.sin() : x.cos(); }),
                "batch = 4", "batch = 127");
  CHECK_REFUSED(exported([](const Tensor& x) { return x / std::sqrt(x.size(0)); }), "divide",
                "dynamic size");
  CHECK_REFUSED(exported([](const Tensor& x) { return x + zeros({4, 1, 1, 1}); }),
                "'batch' cannot be dynamic");
  CHECK_REFUSED(exported([norm = nn::batch_norm({3})](const Tensor& x) { return (*norm)(x); }),
                "batch_norm", "eval()");
  CHECK_FAILS(exported([](const Tensor& x) { return x * x.sum().item(); }), "reads the values");
  CHECK_REFUSED(exported(std::identity(), {.input_names = {"a"}, .output_names = {"a"}}), "'a'",
                "taken");
  CHECK(fs::is_empty(folder.path()));

  CHECK_REFUSED(export_onnx([](const Tensor& x) { return x; }, zeros({1}),
                            folder.write("weights.safetensors", "mine")),
                "exists");
  CHECK(folder.read("weights.safetensors") == "mine");
}

TEST_CASE(
    "stretto export writes a run's classes and preprocessing, or its tokenizer, into the file") {
  const PhotoShell shell;
  result_of(shell.train_on_photos("run"));
  REQUIRE(shell.run({"export", "-m", "run", "--format", "onnx", "-o", "images.onnx"}).status == 0);
  CHECK_MENTIONS(shell.directory.read("images.onnx"), R"(["dark","grey","light"])",
                 R"("mean":[0.485,0.456,0.406])", "height", "classification");

  save_classifier("bert", {"bad", "good"});
  REQUIRE(shell.run({"export", "-m", "bert", "--format", "onnx", "-o", "texts.onnx"}).status == 0);
  CHECK_MENTIONS(shell.directory.read("texts.onnx"), R"(["bad","good"])", "max_length", "[MASK]",
                 "input_ids", "length");
}

TEST_CASE("export_for_inference writes the weights that a fit leaves, and changes none") {
  const TempDir folder;
  TrainerOptions options = tiny_run("4ep");
  options.run_directory = folder.path();
  options.algorithms = {algorithms::ema({.half_life = "2ba"})};
  options.callbacks = {callbacks::export_for_inference()};
  Trainer trainer(options);
  trainer.fit();
  CHECK(holds_values(folder.read("model.onnx"), trainer.weights().at("2.weight")));
  CHECK(!holds_values(folder.read("model.onnx"), options.model->state_dict().at("2.weight")));
  CHECK(options.model->is_training());
  CHECK_REFUSED(callbacks::export_for_inference({.save_format = "torchscript"}), "onnx");
}

}  // namespace stretto::testing
