#include "stretto/tasks/export.h"

#include <algorithm>

#include "architectures/sentence_files.h"
#include "export/gguf.h"
#include "folder/peft.h"
#include "generation/sampling.h"
#include "io/uri.h"
#include "nn/config_file.h"
#include "nn/frozen_weights.h"
#include "nn/outline.h"
#include "stretto/nn/decoders.h"
#include "stretto/tasks/predictor.h"
#include "tasks/loading.h"
#include "tasks/models.h"
#include "tasks/surgery.h"

namespace stretto::tasks {
namespace {

namespace fs = std::filesystem;

void check_output_is_free(const fs::path& output, ExportFormat format) {
  std::error_code ignored;
  if (!fs::exists(output, ignored)) return;
  if (format == ExportFormat::gguf) {
    require<UsageError>(is_gguf_file(output), "{} exists and is no GGUF file; name a new file",
                        output.string());
  } else if (format != ExportFormat::onnx) {
    require<UsageError>(fs::is_directory(output, ignored) && fs::is_empty(output, ignored),
                        "{} exists and is not an empty folder; name a new one", output.string());
  }
}

/// Nothing if the weights have no adapters. No other program knows any other surgery.
std::optional<nn::LoraOptions> only_surgery_of(const ModelFolder& folder) {
  std::optional<nn::LoraOptions> lora;
  for (const SavedComponent& surgery : recorded_surgeries(folder.metadata())) {
    require<UsageError>(surgery.name == nn::lora_surgery_name,
                        "{} was trained with {}, which other programs do not have", folder.name(),
                        on_one_line(surgery.name));
    set_values(lora.emplace().describe(), surgery.options);
  }
  return lora;
}

/// Makes the parameters of an outline views of the folder's files, which need not fit in memory.
void map_weights(const ModelFolder& folder, const nn::Module& model) {
  const SavedFile file = read_weights(folder, model, {.maps_file = true});
  const StateDict given =
      checked_tensors(model, model_tensors(file.checkpoint), true, file.name, mismatch_advice);
  for (const auto& [name, x] : model.named_parameters()) {
    // `adapt_weights` may fill a gap with the model's own tensor.
    require<UsageError>(given.at(name).storage() != x.storage(), "{} lacks {}", file.name, name);
    x.set_data(given.at(name));
  }
  for (const auto& [name, x] : model.named_buffers()) {
    if (given.contains(name)) x.set_data(given.at(name));
  }
  for (const auto& [name, x] : nn::lora_parameters(model))
    x.set_data(x.detach().to(DType::float32));
}

void copy_description(const ModelFolder& folder, const Registry& registry, const fs::path& output) {
  const auto copy = [&](const fs::path& directory, const std::string& name) {
    if (nn::is_file(directory / name))
      write_file(output / name, read_file(directory / name, int64_t{1} << 30));
  };
  for (const std::string& name : tokenizer_file_names(registry))
    copy(folder.tokenizer_directory(), name);
  for (const char* name : {generation_config_name, "preprocessor_config.json"})
    copy(folder.directory(), name);
  for (const char* name : sentence_files) copy(folder.directory(), name);
}

void write_whole_folder(const ModelFolder& folder, const nn::Module& model,
                        const fs::path& output) {
  save_lazy_safetensors(output / nn::weights_file_names.front(), nn::merged_state(model),
                        {{"format", "pt"}});
  nn::Config config = nn::read_config(folder.directory() / nn::config_name, std::identity());
  for (const char* key : {"model_type", "architecture"}) {
    const std::string_view prefix = nn::changed_layers_prefix;
    if (const std::string name = config.value(key, ""); name.starts_with(prefix))
      config[key] = name.substr(prefix.size());
  }
  if (config.contains("model_type"))
    config.update({{"dtype", "float32"}, {"torch_dtype", "float32"}});
  nn::write_config(output, config);  // It comes last, since it makes the folder a model's.
}

}  // namespace

std::vector<std::string> enum_names(ExportFormat) {
  return {"huggingface", "peft", "gguf", "onnx"};
}
std::vector<std::string> enum_names(GgufType) { return {"f32", "f16", "bf16", "q8_0"}; }

void export_model(const std::string& load_path, const fs::path& output,
                  const ExportOptions& options) {
  data::require_path("export: the output", output.native());
  const fs::path target = expand_home(output);
  check_output_is_free(target, options.format);
  if (options.format == ExportFormat::onnx)
    return Predictor(
               {.load_path = load_path, .device = Device::cpu(), .registry = options.registry})
        .export_onnx(target);
  const nn::Outline outline;
  const ModelFolder folder(load_path, options.registry);
  const std::optional<nn::LoraOptions> lora = only_surgery_of(folder);
  require<UsageError>(nn::describes_model(folder.directory()),
                      "{} has no config.json, so no other program could build its model",
                      folder.name());
  require<UsageError>(task_name_of(folder, options.registry) != "segmentation",
                      "neither transformers nor timm has the network of {}; export it as onnx",
                      folder.name());
  const nn::ModelPtr model = folder.make_model();
  require<UsageError>(
      options.format == ExportFormat::huggingface || std::dynamic_pointer_cast<nn::Decoder>(model),
      "only a language model can be exported as {}",
      enum_names(options.format).at(static_cast<size_t>(options.format)));
  const std::optional<BaseWeights> base = BaseWeights::recorded_in(folder.metadata());
  require<UsageError>(options.format != ExportFormat::peft || (lora && base),
                      "{} was not trained with LoRA on a published model or an exported one; "
                      "export it as huggingface",
                      folder.name());
  if (lora) nn::apply_lora(*model, *lora);
  map_weights(folder, *model);

  make_directories(options.format == ExportFormat::gguf ? fs::absolute(target).parent_path()
                                                        : target);
  if (options.format == ExportFormat::gguf)
    return write_gguf(folder, nn::merged_state(*model), options.gguf_type, target);
  require<UsageError>(
      options.format != ExportFormat::peft ||
          model_tensors(read_own_weights(folder, *model, {.maps_file = true}).checkpoint).size() ==
              nn::lora_parameters(*model).size(),
      "{} differs from its base in more than its adapters; export it as huggingface",
      folder.name());
  copy_description(folder, options.registry, target);
  if (options.format == ExportFormat::huggingface)
    return write_whole_folder(folder, *model, target);
  write_peft_adapter(target, *model, lora.value_or(nn::LoraOptions()),
                     base.value_or(BaseWeights()));
}

}  // namespace stretto::tasks
