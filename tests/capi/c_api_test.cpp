#include "stretto/c_api.h"

#include <cmath>
#include <thread>

#include "core/files.h"
#include "testing/classifiers.h"
#include "testing/tiny_decoder.h"

#define CHECK_STATUS(call, status, ...) \
  CHECK((call) == (status));            \
  CHECK_MENTIONS(stretto_last_error(), __VA_ARGS__)

namespace stretto::testing {
namespace {

using CModel = std::unique_ptr<stretto_model, decltype(&stretto_model_free)>;
using CTrainer = std::unique_ptr<stretto_trainer, decltype(&stretto_trainer_free)>;

CModel c_model(const std::string& name) {
  stretto_model* model = nullptr;
  REQUIRE_MESSAGE(stretto_model_load(name.c_str(), "cpu", &model) == STRETTO_OK,
                  std::string(stretto_last_error()));
  return {model, stretto_model_free};
}

std::string c_prediction(const CModel& model, const char* input) {
  std::array<char, 1024> text{};
  REQUIRE(stretto_model_predict(model.get(), input, text.data(), text.size(), nullptr) ==
          STRETTO_OK);
  return text.data();
}

stretto_array c_array(const char* name, const Tensor& x) {
  stretto_array array{name,
                      x.mutable_raw_data(),
                      static_cast<size_t>(x.numel() * size_of(x.dtype())),
                      is_floating(x.dtype()) ? STRETTO_FLOAT32 : STRETTO_INT64,
                      x.dim(),
                      {}};
  std::ranges::copy(x.shape(), array.shape);
  return array;
}

stretto_array c_array(const char* name, std::vector<const char*>& texts) {
  return {name,
          static_cast<void*>(texts.data()),
          texts.size() * sizeof(const char*),
          STRETTO_TEXT,
          1,
          {std::ssize(texts)}};
}

double c_value(const CTrainer& trainer, const char* key) {
  double value = 0;
  REQUIRE(stretto_trainer_value(trainer.get(), key, &value) == STRETTO_OK);
  return value;
}

void c_finish(const CTrainer& trainer) {
  for (int32_t is_finished = 0; is_finished == 0;)
    REQUIRE_MESSAGE(stretto_trainer_run(trainer.get(), 1, &is_finished) == STRETTO_OK,
                    std::string(stretto_last_error()));
}

CTrainer c_trainer(decltype(&stretto_trainer_from_model) make, const std::string& source,
                   const stretto_training& training) {
  stretto_trainer* trainer = nullptr;
  REQUIRE_MESSAGE(make(source.c_str(), &training, &trainer) == STRETTO_OK,
                  std::string(stretto_last_error()));
  return {trainer, stretto_trainer_free};
}

}  // namespace

TEST_CASE("the C interface's structs and constants stay as they were released") {
  CHECK(sizeof(stretto_array) == 96);
  CHECK(offsetof(stretto_array, shape) == 32);
  CHECK(sizeof(stretto_file) == 24);
  CHECK(sizeof(stretto_training) == 48);
  CHECK(offsetof(stretto_training, memory_bytes) == 32);
  CHECK(Integers{STRETTO_BUFFER_TOO_SMALL, STRETTO_FAILED, STRETTO_INT64, STRETTO_TEXT} ==
        Integers{2, 6, 4, 7});
}

TEST_CASE("from C, a model gives a Predictor's answers, from a folder and from memory") {
  const TempDir folder;
  save_classifier(folder / "bert", {"bad", "good"});
  const Predictor predictor({.load_path = folder / "bert", .device = Device::cpu()});
  const CModel model = c_model(folder / "bert");
  CHECK(c_prediction(model, "so fine") == predictor.predict("so fine").to_json());

  std::map<std::string, std::string> contents;
  for (const auto& entry : fs::directory_iterator(folder / "bert"))
    contents[entry.path().filename()] = read_file(entry.path(), 1 << 20);
  std::vector<stretto_file> files;
  files.reserve(contents.size());
  for (const auto& [name, bytes] : contents)
    files.push_back({name.c_str(), bytes.data(), bytes.size()});
  stretto_model* loaded = nullptr;
  REQUIRE(stretto_model_load_memory(files.data(), files.size(), "cpu", &loaded) == STRETTO_OK);
  CHECK(c_prediction({loaded, stretto_model_free}, "so fine") == c_prediction(model, "so fine"));
  files[0].name = "../outside";
  CHECK_STATUS(stretto_model_load_memory(files.data(), files.size(), "cpu", &loaded),
               STRETTO_INVALID_ARGUMENT, "outside the folder");
  CHECK(loaded == nullptr);

  const Tensor ids = tensor({{2, 5, 3}, {2, 6, 3}}).to(DType::int64);
  const Tensor logits = zeros({2, 2});
  std::vector texts{"fine", "poor"};
  for (const stretto_array& input : {c_array("input", ids), c_array("input", texts)}) {
    stretto_array output = c_array(nullptr, logits);
    REQUIRE_MESSAGE(stretto_model_run(model.get(), &input, 1, &output) == STRETTO_OK,
                    std::string(stretto_last_error()));
    CHECK(max(abs(logits - predictor(ids))).item() < 1e-6);
  }
}

TEST_CASE(
    "from C, a null handle, a wrong shape and a short buffer each give a status and a message") {
  const TempDir folder;
  save_classifier(folder / "bert", {"bad", "good"});
  const CModel model = c_model(folder / "bert");
  std::array<char, 8> text{};
  size_t length = 0;
  CHECK_STATUS(stretto_model_predict(nullptr, "a", text.data(), 8, &length),
               STRETTO_INVALID_ARGUMENT, "stretto_model_predict", "model is null");
  CHECK_STATUS(stretto_trainer_run(nullptr, 1, nullptr), STRETTO_INVALID_ARGUMENT,
               "trainer is null");
  CHECK_STATUS(stretto_trainer_from_model("a", nullptr, nullptr), STRETTO_INVALID_ARGUMENT, "null");
  CHECK_STATUS(stretto_model_predict(model.get(), "so", text.data(), 8, &length),
               STRETTO_BUFFER_TOO_SMALL, "8 bytes");
  CHECK(length == c_prediction(model, "so").size());
  CHECK_STATUS(stretto_model_generate(model.get(), "so", nullptr, nullptr, nullptr),
               STRETTO_INVALID_ARGUMENT, "no language model");

  const Tensor ids = ones({2, 3}, {DType::int64});
  stretto_array input = c_array("input", ids);
  stretto_array output{};
  CHECK_STATUS(stretto_model_run(model.get(), &input, 1, &output), STRETTO_BUFFER_TOO_SMALL,
               "[2, 2]", "16");
  CHECK(Integers{output.rank, output.shape[0], output.shape[1]} == Integers{2, 2, 2});
  input.shape[1] = 4;
  CHECK_STATUS(stretto_model_run(model.get(), &input, 1, &output), STRETTO_BUFFER_TOO_SMALL,
               "'input'", "64");
  input.shape[1] = INT64_MAX;
  CHECK_STATUS(stretto_model_run(model.get(), &input, 1, &output), STRETTO_INVALID_ARGUMENT,
               "cannot have the shape");
  input.rank = 1;
  CHECK_STATUS(stretto_model_run(model.get(), &input, 1, &output), STRETTO_INVALID_ARGUMENT,
               "shape [2]", "[B, T]");
  stretto_model* none = nullptr;
  CHECK_STATUS(stretto_model_load((folder / "nowhere").c_str(), nullptr, &none),
               STRETTO_INVALID_ARGUMENT, "nowhere");
}

TEST_CASE(
    "from C, a recipe trains on arrays a step at a time, and is cancelled, saved and resumed") {
  const TempDir folder;
  const Tensor images = float_pattern({16, 1, 8, 8}, 1);
  const Tensor labels = arange(16) % 2;
  const std::array arrays{c_array("input", images), c_array("target", labels)};
  const std::string recipe =
      "model: {mnist_classifier: {num_classes: 2}}\nmax_duration: 3ep\ntrain_batch_size: 4\nseed: "
      "1\n";
  const auto open = [&](const std::string& run) {
    return c_trainer(stretto_trainer_from_recipe, recipe,
                     {(folder / run).c_str(), nullptr, arrays.data(), 2, 0, 0});
  };
  c_finish(open("unbroken"));
  {
    const CTrainer trainer = open("broken");
    CHECK(std::isnan(c_value(trainer, "loss")));
    for (int i = 0; i < 3; ++i) REQUIRE(stretto_trainer_step(trainer.get(), nullptr) == STRETTO_OK);
    CHECK(c_value(trainer, "progress") == 0.25);
    CHECK(c_value(trainer, "loss") > 0);
    std::jthread([&] { stretto_trainer_cancel(trainer.get()); }).join();
    CHECK_STATUS(stretto_trainer_run(trainer.get(), 60, nullptr), STRETTO_CANCELLED, "cancelled");
    REQUIRE(stretto_trainer_save(trainer.get()) == STRETTO_OK);
    CHECK(fs::exists(folder / "broken/checkpoints/ep0-ba3-rank0.safetensors"));
    for (int i = 0; i < 2; ++i) REQUIRE(stretto_trainer_step(trainer.get(), nullptr) == STRETTO_OK);
  }
  const CTrainer resumed = open("broken");
  CHECK(c_value(resumed, "batch") == 5);
  c_finish(resumed);
  const StateDict expected = load_safetensors(folder / "unbroken/weights.safetensors").tensors;
  for (const auto& [name, value] : load_safetensors(folder / "broken/weights.safetensors").tensors)
    CHECK(value.to_vector<double>() == expected.at(name).to_vector<double>());
}

TEST_CASE("from C, a model is fine-tuned on texts with names of classes, or with numbers") {
  const TempDir folder;
  save_classifier(folder / "bert", {"a", "b", "c"});
  std::vector texts{"fine", "poor", "so fine", "so poor"};
  std::vector names{"good", "bad", "good", "bad"};
  const Tensor scores = tensor({90.0F, 10.0F, 90.0F, 10.0F});
  const std::array<const char*, 3> overrides{"epochs=150", "lr=0.01", nullptr};
  for (const stretto_array& targets : {c_array("target", names), c_array("target", scores)}) {
    const std::array arrays{c_array("input", texts), targets};
    const std::string run = folder / fmt::format("run{}", targets.type);
    stretto_training training{run.c_str(), overrides.data(), arrays.data(), 2, 1 << 20, 1};
    stretto_trainer* none = nullptr;
    CHECK_STATUS(stretto_trainer_from_model((folder / "bert").c_str(), &training, &none),
                 STRETTO_OUT_OF_MEMORY, "1 MiB", "it would take");
    training.memory_bytes = 0;
    c_finish(c_trainer(stretto_trainer_from_model, folder / "bert", training));
    const json answer = json::parse(c_prediction(c_model(run), "so poor"));
    INFO(answer.dump());
    CHECK((targets.type == STRETTO_TEXT ? answer["class"] == "bad" : answer["score"] < 50));
  }
}

TEST_CASE(
    "from C, a language model answers as a TextGenerator does, and learns from pairs of texts") {
  const TempDir folder;
  const TempDir base;
  write_tiny_chat_model(base);
  const std::string name = base.path();
  const auto answer_of = [](const CModel& model) {
    std::string text;
    const std::array<const char*, 2> options{"max_tokens=6", nullptr};
    const auto append = [](const char* piece, size_t length, void* all) -> int32_t {
      static_cast<std::string*>(all)->append(piece, length);
      return 1;
    };
    REQUIRE(stretto_model_generate(model.get(), "hello", options.data(), append, &text) ==
            STRETTO_OK);
    return text;
  };
  CHECK(answer_of(c_model(name)) == TextGenerator({.load_path = name, .device = Device::cpu()})
                                        .chat({{"user", "hello"}}, {.max_tokens = 6})
                                        .text);

  std::vector prompts{"hello"};
  std::vector answers{"a"};
  const std::array arrays{c_array("input", prompts), c_array("target", answers)};
  const std::array<const char*, 3> overrides{"epochs=40", "lr=0.01", nullptr};
  const CTrainer trainer =
      c_trainer(stretto_trainer_from_model, name,
                {(folder / "run").c_str(), overrides.data(), arrays.data(), 2, 200 << 20, 1});
  REQUIRE(stretto_trainer_step(trainer.get(), nullptr) == STRETTO_OK);
  const double first = c_value(trainer, "loss");
  c_finish(trainer);
  CHECK(c_value(trainer, "loss") < first - 0.1);
  CHECK(answer_of(c_model(folder / "run")) != answer_of(c_model(name)));
}

TEST_CASE("a C host sets the threads, and gets the version and the messages") {
  CHECK(stretto_version() == version());
  const int threads = num_threads();
  REQUIRE(stretto_set_threads(3) == STRETTO_OK);
  CHECK(num_threads() == 3);
  CHECK_STATUS(stretto_set_threads(0), STRETTO_INVALID_ARGUMENT, "stretto_set_threads");
  set_num_threads(threads);

  std::string heard;
  const MessageHandler before = set_message_handler({});
  const auto hear = [](int32_t is_warning, const char* text, void* user) {
    static_cast<std::string*>(user)->append(is_warning != 0 ? "! " : "").append(text);
  };
  REQUIRE(stretto_set_message_handler(hear, &heard) == STRETTO_OK);
  send_message(Severity::info, "a");
  send_message(Severity::warning, "b");
  REQUIRE(stretto_set_message_handler(nullptr, nullptr) == STRETTO_OK);
  send_message(Severity::info, "c");
  CHECK(heard == "a! b");
  set_message_handler(before);
}

}  // namespace stretto::testing
