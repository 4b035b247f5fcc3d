#include "fuzz/targets.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "core/files.h"
#include "core/text.h"
#include "data/mds/column.h"
#include "data/mds/shard.h"
#include "jinja/render.h"
#include "mds/codecs.h"
#include "mds/field.h"
#include "stretto/data/image_folder.h"
#include "stretto/stretto.h"
#include "testing/files.h"
#include "trainer/checkpoint/file.h"

namespace stretto::testing {
namespace {

const TempDir& scratch() {
  static const TempDir directory;
  return directory;
}

void expect(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

template <class Action>
bool is_accepted(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool fuzz_time(const std::string& input) {
  Time time;
  if (!is_accepted([&] { time = Time(input); })) return false;
  expect(Time(to_string(time)) == time, "a time reads back as itself");
  return true;
}

bool fuzz_recipe(const std::string& input) {
  // What follows the last line with only "--" is overrides.
  const size_t end = input.rfind("\n--\n");
  static recipes::RecipeOptions options;
  options.overrides =
      end == std::string::npos ? std::vector<std::string>() : split(input.substr(end + 4), '\n');
  return is_accepted(
      [&] { recipes::Recipe::parse(input.substr(0, end), "recipe", options).to_yaml(); });
}

std::vector<std::string> recipe_seeds() {
  std::vector<std::string> seeds{
      "model: &m {resnet9_cifar10: {}}\noptimizer: {sgd: {<<: {lr: 1}}}\nschedulers: [{warmup: "
      "{warmup_iters: 3, interval: step}}, "
      "{cosine_decay: {T_max: 7ep, eta_min: 0.5}}]\ncheckpoint_interval_unit: it\nlog_to_console: "
      "true\nprof_schedule: {cyclic: {wait: 1}}\n"
      "torch_prof_use_gzip: true\nloggers: {wandb: {tags: 'a,b'}, file: {}}\ncallbacks: "
      "[{checkpoint_saver: {folder: c}}]\n"
      "evaluators: {label: a, eval_dataset: {cifar10: {use_synthetic: true}}, metric_names: "
      "[Accuracy]}\n"
      "parameter_groups: [{match: "
      "['*.bias']}]\n--\ngrad_accum=auto\nalgorithms.blurpool={}\nschedulers.0=null"};
  for (const std::string& name : recipes::bundled_recipes())
    seeds.push_back(read_file(STRETTO_SOURCE_DIR "/recipes/bundled/" + name + ".yaml", 1 << 20));
  seeds.push_back(recipes::Recipe::load("tutorial_sped_up").to_yaml());
  return seeds;
}

bool fuzz_safetensors(const std::string& input) {
  Safetensors content;
  if (!is_accepted([&] { content = load_safetensors(scratch().write("input", input)); }))
    return false;
  size_t bytes = 0;
  for (const auto& [name, tensor] : content.tensors) bytes += bytes_of(tensor).size();
  expect(bytes < input.size(), "a file's tensors are no larger than it");
  return true;
}

TrainerOptions run_to_load_into() {
  const nn::ModelPtr model =
      nn::classifier(nn::sequential({nn::max_pool2d({.kernel_size = 2}), nn::flatten(),
                                     nn::batch_norm({.num_features = 1}), nn::linear({1, 2})}));
  const auto loader = data::loader(
      data::synthetic({.total_dataset_size = 4, .data_shape = {1, 2, 2}, .num_classes = 2}),
      {.batch_size = 2, .num_workers = 0});
  return {.model = model,
          .train_dataloader = loader,
          .eval_dataloader = loader,
          .max_duration = "3ba",
          .optimizer = optim::adam(model->parameters()),
          .callbacks = {callbacks::speed_monitor({.window_size = 1}),
                        callbacks::early_stopper({.monitor = "Accuracy"})},
          .loggers = {jsonl_logger("log")},
          .metrics = {metrics::accuracy(), metrics::confusion_matrix()},
          .device = Device::cpu(),
          .run_directory = scratch() / "run",
          .grad_accum = "auto"};
}

/// Checksums stop nearly every change, so the input is also loaded with new ones.
bool fuzz_checkpoint(const std::string& input) {
  const std::string path = scratch().write("input", input);
  const auto resume = [&] {
    fs::remove(scratch() / "run/log");
    TrainerOptions options = run_to_load_into();
    options.load_path = path;
    Trainer(options).fit({.duration = "1ba"});
  };
  if (is_accepted(resume)) return true;
  is_accepted([&] {
    const Safetensors file = load_safetensors(path);
    Checkpoint checkpoint;
    for (const auto& [key, tensor] : file.tensors)
      checkpoint.tensors[key.starts_with("state/") ? key.substr(6) : "model/" + key] = tensor;
    for (const auto& [key, text] : file.metadata) {
      if (key.starts_with("state/")) checkpoint.metadata[key.substr(6)] = percent_decoded(text);
    }
    write_checkpoint(path, checkpoint);
    resume();
  });
  return false;
}

std::vector<std::string> checkpoint_seeds() {
  TrainerOptions options = run_to_load_into();
  options.algorithms = {algorithms::blurpool()};
  Trainer trainer(options);
  trainer.fit();
  std::vector<std::string> seeds;
  for (const std::string name : {"seed", "seed.gz", "seed.zst"}) {
    trainer.save_checkpoint(name);
    seeds.push_back(scratch().read("run/" + name));
  }
  return seeds;
}

bool fuzz_image(const std::string& input) {
  const std::string path = scratch().write("input", input);
  data::SampleRandom random(input.size());
  return is_accepted([&] {
    data::image_files({path}, {.augment = true, .crop_size = 3, .max_pixels = 100'000})
        ->get(0, random);
    expect(data::read_image(path, 100'000).size(0) == 3, "an image has three channels");
  });
}

std::vector<std::string> image_seeds() {
  std::vector<std::string> seeds;
  for (const char* name :
       {"turned6.jpg", "progressive.jpg", "cmyk.jpg", "turned.png", "palette_alpha.png",
        "interlaced16.png", "turned_text.png", "turned_xmp.png", "turned.webp", "moving.webp",
        "palette.bmp", "padded.bmp", "lzw.tiff", "turned.tiff", "interlaced.gif"})
    seeds.push_back(
        read_file(std::string(STRETTO_SOURCE_DIR "/tests/golden/images/") + name, 1 << 20));
  return seeds;
}

/// The first byte says where the labels end and the images start.
bool fuzz_idx(const std::string& input) {
  const size_t end =
      input.empty() ? 0 : std::min<size_t>(1 + static_cast<unsigned char>(input[0]), input.size());
  scratch().write("t10k-labels-idx1-ubyte", input.substr(0, end).erase(0, 1));
  scratch().write("t10k-images-idx3-ubyte", input.substr(end));
  return is_accepted([] {
    const data::DatasetPtr dataset = data::mnist(scratch().path(), Split::test, {.augment = true});
    data::SampleRandom random(0);
    dataset->get(dataset->size() - 1, random);
  });
}

std::string golden_shards(const std::string& name) {
  return read_file(STRETTO_SOURCE_DIR "/tests/golden/mds/" + name, 1 << 20);
}

bool fuzz_mds_index(const std::string& input) {
  return is_accepted([&] {
    for (const data::ShardInfo& shard : data::parse_index(input, "index").shards) {
      for (const std::string& name : {shard.raw.name, shard.stored().name})
        expect(("/cache" / fs::path(name)).lexically_normal().string().starts_with("/cache/"),
               "a shard lies within its cache");
    }
  });
}

const std::array<std::string, 8> shard_kinds{"plain", "images", "modes",  "br",
                                             "bz2",   "gz",     "snappy", "zstd"};

const data::ShardInfo& first_shard_of(const std::string& kind) {
  static std::map<std::string, data::ShardInfo> known;
  if (!known.contains(kind))
    known[kind] = data::parse_index(golden_shards(kind + "/index.json"), kind).shards.at(0);
  return known[kind];
}

/// The first byte chooses the columns. For the last five the rest is compressed.
bool fuzz_mds_shard(const std::string& input) {
  if (input.empty()) return false;
  const size_t kind = static_cast<unsigned char>(input[0]) % shard_kinds.size();
  const data::ShardInfo& info = first_shard_of(shard_kinds.at(kind));
  std::string unpacked = kind < 3 ? input.substr(1) : "";
  const auto unpack = [&] {
    data::ShardCodec(info.compression)
        .decompress(input.substr(1), info.raw.bytes,
                    [&](std::string_view piece) { unpacked += piece; });
  };
  if (kind >= 3 && !is_accepted(unpack)) return false;
  const std::vector<char> exact(unpacked.begin(),
                                unpacked.end());  // With nothing readable after it.
  const auto shard =
      std::make_shared<const data::Shard>(data::SharedBytes{{exact.data(), exact.size()}}, info);
  const auto decode = [](const data::MDSField& field) {
    is_accepted([&] { data::check_form(field); });
    is_accepted([&] { field.integer(); });
    is_accepted([&] { field.number(); });
    if (field.encoding() != "jpeg" && field.encoding() != "png")
      is_accepted([&] { field.tensor(); });
    is_accepted([&] {
      data::decode_view(field, {.max_pixels = 100'000},
                        [](Size2d size) { return data::crop_then_resize({.size = size}, 2); });
    });
  };
  for (int64_t index = 0; index < info.samples; ++index) {
    is_accepted([&] {
      for (const data::MDSField& field : shard->sample(index).fields) {
        decode(field);
        if (data::MDSColumn::of(field).item != nullptr)
          is_accepted([&] { std::ranges::for_each(field.items(), decode); });
      }
    });
  }
  return is_accepted([&] { shard->check_layout(); });
}

std::vector<std::string> shard_seeds() {
  std::vector<std::string> seeds;
  for (const std::string& kind : shard_kinds) {
    const data::ShardInfo& info = first_shard_of(kind);
    std::string& seed = seeds.emplace_back(1, static_cast<char>(seeds.size()));
    const std::string stored = golden_shards(fmt::format("{}/{}", kind, info.stored().name));
    if (kind != "images") seed += stored;
    if (kind == "images")
      data::ShardCodec(info.compression)
          .decompress(stored, info.raw.bytes, [&](std::string_view piece) { seed += piece; });
  }
  return seeds;
}

/// As each format, of which one may accept it.
bool fuzz_labelled_text(const std::string& input) {
  static const auto tokenizer =
      data::WordPiece::load(STRETTO_SOURCE_DIR "/tests/golden/bert/vocabulary.txt");
  return std::ranges::count_if(
             std::array{"input.csv", "input.tsv", "input.jsonl"}, [&](const char* name) {
               return is_accepted([&] {
                 const auto texts =
                     data::text_files(scratch().write(name, input), Split::train,
                                      {.columns = {.has_labels = true}, .val_fraction = 0});
                 expect(data::labelled_text(texts, tokenizer)->size() == texts->size(),
                        "each text has a row");
               });
             }) > 0;
}

bool fuzz_chat_template(const std::string& input) {
  static const data::jinja::Items messages(
      2, data::jinja::Entries{{"role", "user"}, {"content", "é b"}});
  return is_accepted(
      [&] { data::jinja::render(data::jinja::parse(input), {{"messages", messages}}); });
}

std::vector<std::string> chat_template_seeds() {
  const auto golden = nlohmann::json::parse(
      read_file(STRETTO_SOURCE_DIR "/tests/golden/chat_templates.json", 1 << 20))["data"];
  std::vector<std::string> seeds;
  for (size_t i = 1; i < golden.size(); ++i) {
    if (fuzz_chat_template(golden[i][0])) seeds.push_back(golden[i][0]);
  }
  return seeds;
}

bool fuzz_bpe_tokenizer(const std::string& input) {
  return is_accepted([&] {
    const data::TokenizerPtr tokenizer =
        data::load_bpe_tokenizer(scratch().write("bpe/tokenizer.json", input));
    tokenizer->decode(tokenizer->encode("a b<s>ab  12 é猫"));
  });
}

std::vector<std::string> bpe_tokenizer_seeds() {
  const std::string model =
      R"("added_tokens": [{"id": 4, "content": "<s>", "lstrip": true}], "model": {
      "vocab": {"a": 0, "b": 1, "ab": 2, "<0x20>": 3}, "merges": ["a b"], "byte_fallback": true, "unk_token": "a"}})";
  return {
      R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"},
      {"type": "Split", "pattern": {"Regex": "\\p{L}+|\\s*"}, "behavior": "Contiguous"}]}, "decoder": {"type": "ByteLevel"},)" +
          model,
      R"({"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "_"}, "pre_tokenizer": {"type":
      "Metaspace", "replacement": "_"}, "decoder": {"type": "Metaspace", "replacement": "_"},)" +
          model};
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  using Seeds = std::vector<std::string>;
  static const std::map<std::string, FuzzTarget> targets{
      {"time",
       {fuzz_time,
        [] {
          return Seeds{"3ep", "1e4BA", "0.25dur", "1h20m30s", " 50_000sp", "7", "2iter", "9tok"};
        }}},
      {"recipe", {fuzz_recipe, recipe_seeds}},
      {"image", {fuzz_image, image_seeds}},
      {"safetensors",
       {fuzz_safetensors,
        [] {
          return Seeds{
              read_file(STRETTO_SOURCE_DIR "/tests/golden/every_type.safetensors", 1 << 20)};
        }}},
      {"checkpoint", {fuzz_checkpoint, checkpoint_seeds}},
      {"mds_index",
       {fuzz_mds_index,
        [] {
          return Seeds{golden_shards("merged/index.json"), golden_shards("zstd/index.json"),
                       golden_shards("plain/index.json")};
        }}},
      {"mds_shard", {fuzz_mds_shard, shard_seeds}},
      {"labelled_text",
       {fuzz_labelled_text,
        [] {
          return Seeds{"Title\r\ntext;label\r\n\"a \"\"é\"\"\nb\";1\r\n",
                       "label\tsentence1\tsentence2\n0\t\"a\t你好\n",
                       R"([{"text": "a", "label": "b|c"}, {"text": "d", "label": null}])",
                       R"({"text": "[MASK] \u00c5", "label": 1.0})"};
        }}},
      {"chat_template", {fuzz_chat_template, chat_template_seeds}},
      {"bpe_tokenizer", {fuzz_bpe_tokenizer, bpe_tokenizer_seeds}},
      {"idx",
       {fuzz_idx,
        [] {
          return Seeds{static_cast<char>(idx_labels(3).size()) + idx_labels(3) + idx_images(3, 4)};
        }}},
  };
  return targets;
}

}  // namespace stretto::testing
