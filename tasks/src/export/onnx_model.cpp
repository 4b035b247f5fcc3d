#include "export/onnx_model.h"

#include "core/files.h"
#include "core/token_batch.h"
#include "nn/config_file.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/bert.h"
#include "stretto/nn/decoders.h"
#include "stretto/program/program.h"
#include "tasks/input_settings.h"
#include "tasks/models.h"
#include "tasks/options.h"

namespace stretto::tasks {
namespace {

constexpr int64_t example_length = 8;
constexpr int64_t example_side = 64;  // If images keep their own size.

std::string json_text(const nn::Config& value) {
  return value.dump(-1, ' ', false, nn::Config::error_handler_t::replace);
}

bool takes_token_types(const nn::Module& network) {
  const auto* bert = dynamic_cast<const nn::Bert*>(&network);
  return bert != nullptr && bert->options().model_type == nn::BertFamily::bert;
}

bool is_text_model(const nn::Module& network) {
  return dynamic_cast<const nn::Bert*>(&network) != nullptr ||
         dynamic_cast<const nn::Decoder*>(&network) != nullptr;
}

Batch example_texts(const nn::Module& network) {
  const Tensor ids = ones({2, example_length}, {DType::int64});
  Batch batch{.inputs = ids, .extras = {{attention_mask_key, ids}}};
  if (takes_token_types(network)) batch.extras[token_type_ids_key] = ids;
  return batch;
}

/// The shape [C, H, W] of an image, in which -1 stands for any size.
std::optional<Shape> image_shape_of(const InputSettings& settings) {
  if (const auto* o = std::get_if<data::ImageFolderOptions>(&settings)) {
    const int64_t side = o->crop_size > 0                  ? o->crop_size
                         : o->squash && o->resize_size > 0 ? o->resize_size
                                                           : -1;
    return Shape{o->grayscale ? 1 : 3, side, side};
  }
  const auto* masks = std::get_if<data::ImageMaskOptions>(&settings);
  if (masks == nullptr) return std::nullopt;
  const std::vector<int64_t>& size = masks->image_size;
  return size.empty() ? Shape{3, -1, -1} : Shape{3, size.front(), size.back()};
}

nn::Config preprocessing_as_json(InputSettings settings) {
  if (const auto* text = std::get_if<TextSettings>(&settings))
    return {{"max_length", text->max_tokens}};
  if (const auto* o = std::get_if<data::ImageMaskOptions>(&settings)) {
    return {{"image_size", o->image_size},
            {"interpolation", "bilinear"},
            {"rescale_factor", 1.0 / 255},
            {"mean", o->mean},
            {"std", o->std}};
  }
  auto& o = std::get<data::ImageFolderOptions>(settings);
  return {{"resize_size", o.resize_size},
          {"squash", o.squash},
          {"interpolation", values_of(o.describe()).at("interpolation").at(0)},
          {"crop_size", o.crop_size},
          {"grayscale", o.grayscale},
          {"rescale_factor", 1.0 / 255},
          {"mean", o.mean},
          {"std", o.std}};
}

/// What the caller has given stays.
void add_metadata(const OnnxSource& source, const std::optional<InputSettings>& settings,
                  std::map<std::string, std::string>& metadata) {
  if (const std::vector<std::string>& names = source.predictor.class_names(); !names.empty())
    metadata.emplace("class_names", json_text(names));
  if (const std::string task = source.model.task(); !task.empty()) metadata.emplace("task", task);
  if (settings) metadata.emplace("preprocessing", json_text(preprocessing_as_json(*settings)));
  if (!source.folder || !source.folder->tokenizer()) return;
  const std::filesystem::path directory = source.folder->tokenizer_directory();
  for (const std::string& name : tokenizer_file_names(source.registry)) {
    const bool is_in_whole = nn::is_file(directory / "tokenizer.json") &&
                             !name.starts_with("tokenizer") && !name.ends_with(".jinja");
    if (nn::is_file(directory / name) && !is_in_whole)
      metadata.emplace(name, read_file(directory / name, int64_t{1} << 28));
  }
}

std::vector<std::map<int, std::string>> usual_axes(const Tensors& inputs,
                                                   const std::map<int, std::string>& first) {
  std::vector<std::map<int, std::string>> axes;
  for (const Tensor& input : inputs) {
    std::map<int, std::string>& own = axes.emplace_back();
    for (const auto& [dim, name] : first) {
      if (dim == 0 ? input.dim() > 0 : input.shape() == inputs[0].shape()) own[dim] = name;
    }
  }
  return axes;
}

}  // namespace

void write_onnx(const OnnxSource& source, Batch example, const std::filesystem::path& path,
                OnnxOptions options) {
  const nn::Module& network = network_of(source.model);
  const bool has_description = source.folder && !source.folder->directory().empty();
  const std::optional<InputSettings> settings =
      has_description ? input_settings_of(*source.folder, source.registry) : std::nullopt;
  const std::optional<Shape> image = settings ? image_shape_of(*settings) : std::nullopt;
  std::map<int, std::string> dynamic{{0, "batch"}};
  if (is_text_model(network) || (!example.inputs.defined() && settings && !image)) {
    example = example_texts(network);
  } else if (!example.inputs.defined()) {
    if (!image)
      fail<UsageError>(
          "export_onnx: nothing says what the model's inputs are like; give an example batch");
    const auto side = [&](int dim) { return (*image)[dim] > 0 ? (*image)[dim] : example_side; };
    example.inputs = zeros({2, (*image)[0], side(1), side(2)});
    if ((*image)[1] < 0) dynamic.insert({{2, "height"}, {3, "width"}});
  }
  require<UsageError>(
      !example.custom.has_value(),
      "export_onnx: a batch of a custom type has no ONNX form; export a function of tensors");
  const bool has_tokens = has_token_inputs(example);
  if (has_tokens) dynamic[1] = "length";

  Tensors inputs{example.inputs};
  std::vector<std::string> extras;
  for (const auto& [name, extra] : example.extras) {
    if (!extra.defined()) continue;
    inputs.push_back(extra);
    extras.push_back(name);
  }
  const auto run = [&](const Tensors& given) {
    Batch batch{.inputs = given[0]};
    for (size_t i = 0; i < extras.size(); ++i) batch.extras[extras[i]] = given[i + 1];
    return source.predictor.named_outputs(batch);
  };
  std::vector<std::string> output_names;
  const auto function = [&](const Tensors& given) {
    const nn::Outputs outputs = run(given);
    Tensors all;
    output_names.clear();
    const auto add = [&](const std::string& name, const Tensor& output) {
      if (!output.defined()) return;
      all.push_back(output);
      output_names.push_back(name);
    };
    add("output", outputs.main);
    for (const auto& [name, output] : outputs.named) add(name, output);
    return all;
  };
  trace(function, inputs);  // For the names of the outputs.

  if (options.output_names.empty()) options.output_names = output_names;
  if (options.input_names.empty()) {
    options.input_names = {has_tokens ? "input_ids" : "input"};
    options.input_names.insert(options.input_names.end(), extras.begin(), extras.end());
  }
  if (options.weights.empty()) options.weights = source.model.state_dict();
  add_metadata(source, settings, options.metadata);
  const bool is_guess = !options.dynamic_axes && dynamic.size() > 1 && !is_text_model(network);
  if (!options.dynamic_axes) options.dynamic_axes = usual_axes(inputs, dynamic);
  try {
    export_onnx(function, inputs, path, options);
  } catch (const UsageError& error) {
    // Rows of integers may be features, and not sequences.
    if (!is_guess || !has_tokens) throw;
    options.dynamic_axes = usual_axes(inputs, {{0, "batch"}});
    export_onnx(function, inputs, path, options);
    inform("only the batch size is dynamic: {}", error.what());
  }
}

}  // namespace stretto::tasks
