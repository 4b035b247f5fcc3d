

#include <cstring>
#include <list>
#include <random>
#include <span>

#include "arrays.h"
#include "core/files.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "io/scratch_file.h"
#include "io/uri.h"
#include "status.h"
#include "stretto/algorithms/surgeries.h"
#include "stretto/autograd/conversion.h"
#include "stretto/recipes/recipe.h"
#include "stretto/tasks/generation.h"
#include "tasks/models.h"

// NOLINTNEXTLINE(readability-identifier-naming): C names it.
struct stretto_model {
  const stretto::Predictor& predictor() const {
    return generator ? generator->predictor() : *plain;
  }

  std::optional<stretto::ScratchDirectory> folder;  // Of one from memory, without its weights.
  std::unique_ptr<stretto::Predictor> plain;
  std::unique_ptr<stretto::TextGenerator> generator;
};

namespace stretto::capi {
namespace {

void load_model(stretto_model& model, const std::string& name, const char* device) {
  const std::string choice = device != nullptr ? device : "auto";
  require<UsageError>(choice == "auto" || choice == "cpu" || choice == "gpu" || choice == "cuda",
                      "the device must be cpu or gpu, not {}", in_quotes(choice));
  PredictorOptions options{.load_path = name};
  if (choice != "auto") options.device = choice == "cpu" ? Device::cpu() : Device::gpu();
  const tasks::ModelFolder folder(name);
  if (folder.directory().empty()) folder.metadata();  // It says best what is wrong with a path.
  if (tasks::architecture_with_values(folder, options.registry).info.is_language_model) {
    model.generator = std::make_unique<TextGenerator>(options);
  } else if (std::filesystem::exists(folder.directory() / "config.yaml")) {
    // Only a run's recipe knows its data spec and its test-time augmentation.
    model.plain =
        std::make_unique<Predictor>(recipes::Recipe::of_model(name, {.communicator = single_rank()})
                                        .set("device", choice)
                                        .predictor());
  } else {
    model.plain = std::make_unique<Predictor>(options);
  }
}

/// The weights have no name on any disk, so that a kill leaves little behind.
void load_files(stretto_model& model, std::span<const stretto_file> files, const char* device) {
  const std::filesystem::path folder = model.folder.emplace().path();
  std::list<ScratchFile> weights;
  for (const stretto_file& file : files) {
    const std::string name = not_null(file.name, "name of a file");
    require<UsageError>(data::is_safe_name(name) && !std::filesystem::exists(folder / name),
                        "the name {} is taken, or leads outside the folder", in_quotes(name));
    const std::string_view bytes(static_cast<const char*>(not_null(file.data, "data of a file")),
                                 file.bytes);
    if (!name.ends_with(".safetensors")) {
      write_file(folder / name, bytes);
      continue;
    }
    const std::filesystem::path place = weights.emplace_back().path();
    File copy(place, "wb");
    copy.write(bytes);
    copy.flush();
    make_directories((folder / name).parent_path());
    std::filesystem::create_symlink(place, folder / name);
  }
  load_model(model, folder, device);
  for (const stretto_file& file : files) {
    if (std::filesystem::is_symlink(folder / file.name))
      std::filesystem::remove(folder / file.name);
  }
}

template <class Load>
stretto_status new_model(const char* function, stretto_model** result, const Load& load) {
  return guarded(function, [&] {
    *not_null(result, "place for the model") = nullptr;
    auto model = std::make_unique<stretto_model>();
    load(*model);
    *result = model.release();
  });
}

Tensor run_model(const Predictor& predictor, const Arrays& arrays) {
  const auto texts = arrays.texts.find("input");
  require<UsageError>(arrays.texts.size() == (texts != arrays.texts.end() ? 1 : 0),
                      "only the input may be of texts");
  if (texts != arrays.texts.end())
    return predictor(cut_to_longest(predictor.folder().prepare(texts->second)));
  try {
    return predictor(arrays.numbers);
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    fail<UsageError>("the model cannot take {} inputs of shape {}: {}",
                     arrays.numbers.inputs.dtype(), arrays.numbers.inputs.shape(), error.what());
  }
}

struct Question {
  explicit Question(const std::vector<std::string>& assignments) {
    std::vector<Option> known = options.sampling.describe();
    known.insert(known.end(), {{"max_tokens", options.max_tokens, "", {Range::at_least(1)}},
                               {"seed", seed, ""},
                               {"system", system, ""},
                               {"raw", is_raw, ""}});
    for (const std::string& assignment : assignments) {
      const size_t sign = assignment.find('=');
      const auto option = std::ranges::find(known, assignment.substr(0, sign), &Option::name);
      require<UsageError>(sign != std::string::npos && option != known.end(),
                          "{} sets no known option", in_quotes(assignment));
      option->set({assignment.substr(sign + 1)});
    }
    options.seed = seed ? static_cast<uint64_t>(*seed) : std::random_device()();
  }

  void ask(const TextGenerator& model, const std::string& prompt) const {
    if (is_raw || !model.tokenizer()->has_chat_template()) {
      require<UsageError>(!system, "system needs a model with a chat template, and no raw");
      model.complete(prompt, options);
      return;
    }
    std::vector<data::ChatMessage> messages{{"user", prompt}};
    if (system) messages.insert(messages.begin(), {"system", *system});
    model.chat(messages, options);
  }

  GenerateOptions options;
  std::optional<int64_t> seed;
  std::optional<std::string> system;
  bool is_raw = false;
};

}  // namespace
}  // namespace stretto::capi

using namespace stretto;
using namespace stretto::capi;

stretto_status stretto_model_load(const char* name, const char* device, stretto_model** model) {
  return new_model(__func__, model, [&](stretto_model& fresh) {
    load_model(fresh, not_null(name, "name"), device);
  });
}

stretto_status stretto_model_load_memory(const stretto_file* files, size_t count,
                                         const char* device, stretto_model** model) {
  return new_model(__func__, model, [&](stretto_model& fresh) {
    load_files(fresh, {not_null(files, "list of files"), count}, device);
  });
}

void stretto_model_free(stretto_model* model) { delete model; }

stretto_status stretto_model_predict(const stretto_model* model, const char* input, char* json,
                                     size_t capacity, size_t* length) {
  return guarded(__func__, [&] {
    require<UsageError>(!not_null(model, "model")->generator,
                        "a language model answers through stretto_model_generate");
    const std::string answer = model->predictor().predict(not_null(input, "input")).to_json();
    if (length != nullptr) *length = answer.size();
    if (answer.size() >= capacity)
      throw StatusError(STRETTO_BUFFER_TOO_SMALL,
                        fmt::format("the buffer has {} bytes, and the answer needs {}", capacity,
                                    answer.size() + 1));
    std::memcpy(not_null(json, "buffer"), answer.c_str(), answer.size() + 1);
  });
}

stretto_status stretto_model_run(const stretto_model* model, const stretto_array* inputs,
                                 size_t count, stretto_array* output) {
  return guarded(__func__, [&] {
    const Predictor& predictor = not_null(model, "model")->predictor();
    stretto_array& place = *not_null(output, "output");
    copy_out(run_model(predictor, Arrays(inputs, count)), place);
  });
}

stretto_status stretto_model_generate(const stretto_model* model, const char* prompt,
                                      const char* const* options, stretto_text_handler handler,
                                      void* user) {
  return guarded(__func__, [&] {
    require<UsageError>(not_null(model, "model")->generator != nullptr,
                        "the model is no language model");
    Question question(strings_of(options));
    question.options.on_text = [handler = not_null(handler, "handler"), user](
                                   int64_t, std::string_view text) {
      return handler(std::string(text).c_str(), text.size(), user) != 0;
    };
    question.ask(*model->generator, not_null(prompt, "prompt"));
  });
}
