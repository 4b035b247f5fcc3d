#include "architectures/sentence_files.h"

#include "nn/config_file.h"

namespace stretto::tasks {
namespace {

constexpr std::array pooling_keys{"pooling_mode_cls_token", "pooling_mode_mean_tokens",
                                  "pooling_mode_max_tokens"};

nn::Pooling pooling_in(const nn::Config& config) {
  const std::vector<std::string> names = enum_names(nn::Pooling());
  std::vector<std::string> modes;
  for (const auto& [key, value] : config.items()) {
    if (key == "pooling_mode")
      modes = value.is_array() ? value.get<std::vector<std::string>>()
                               : std::vector{value.get<std::string>()};
    if (!key.starts_with("pooling_mode_") || value != true) continue;
    const size_t place = std::ranges::find(pooling_keys, key) - pooling_keys.begin();
    modes.push_back(place < names.size() ? names[place] : key);
  }
  const auto found = std::ranges::find(names, join(modes));
  require<UsageError>(found != names.end(),
                      "the pooling {} is not supported; Stretto has one of {}",
                      in_quotes(join(modes)), join(names));
  return static_cast<nn::Pooling>(found - names.begin());
}

}  // namespace

SentenceConfig read_sentence_config(const std::filesystem::path& folder) {
  const std::filesystem::path list = folder / sentence_files[0];
  if (!nn::is_file(list)) return {};
  std::vector<std::string> stages;
  for (const nn::Config& module : nn::Config::parse(read_file(list, 1 << 20), nullptr, false)) {
    const std::string type = module.contains("type") && module["type"].is_string()
                                 ? module["type"].get<std::string>()
                                 : "";
    stages.push_back(type.substr(type.rfind('.') + 1));
  }
  SentenceConfig found{{.normalize = join(stages) == "Transformer, Pooling, Normalize"}};
  require<UsageError>(found.pooling.normalize || join(stages) == "Transformer, Pooling",
                      "{} lists {}; only Transformer, Pooling and then Normalize are supported",
                      list.string(), in_quotes(join(stages)));
  found.pooling.pooling = nn::read_config(folder / sentence_files[1], pooling_in);
  for (const char* name : {sentence_files[2], sentence_files[3]}) {
    if (!nn::is_file(folder / name)) continue;
    nn::read_config(folder / name, [&](const nn::Config& config) {
      nn::require_values(
          config,
          {{"do_lower_case", false}, {"default_prompt_name", nullptr}, {"truncate_dim", nullptr}});
      if (const nn::Config length = config.value("max_seq_length", nn::Config()); !length.is_null())
        found.max_tokens = length.get<int64_t>();
    });
  }
  return found;
}

void write_sentence_config(const std::filesystem::path& folder, const nn::PoolingOptions& pooling,
                           int64_t width) {
  nn::Config modules = nn::Config::array();
  for (const char* type : {"Transformer", "Pooling", "Normalize"}) {
    const size_t number = modules.size();
    if (number == 2 && !pooling.normalize) break;
    modules.push_back({{"idx", number},
                       {"name", std::to_string(number)},
                       {"path", number == 0 ? "" : fmt::format("{}_{}", number, type)},
                       {"type", fmt::format("sentence_transformers.models.{}", type)}});
  }
  nn::Config modes{{"word_embedding_dimension", width}};
  for (size_t i = 0; i < pooling_keys.size(); ++i)
    modes[pooling_keys.at(i)] = i == static_cast<size_t>(pooling.pooling);
  write_file(expand_home(folder) / sentence_files[1], modes.dump(2) + "\n");
  write_file(expand_home(folder) / sentence_files[0], modules.dump(2) + "\n");
}

}  // namespace stretto::tasks
