#include <fstream>
#include <nlohmann/json.hpp>

#include "core/memory/storage.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/random.h"
#include "stretto/nn/containers.h"
#include "stretto/nn/initializers.h"
#include "stretto/nn/layers.h"
#include "stretto/nn/weights.h"
#include "stretto/tasks/export.h"
#include "testing/checks.h"
#include "testing/finetuning.h"

namespace stretto::testing {
namespace {

constexpr int64_t wide = 1536;

/// 36 MB in float32.
nn::ModulePtr wide_network() {
  return nn::sequential({nn::embedding({wide, wide}), nn::linear({wide, wide}),
                         nn::layer_norm({wide}), nn::linear({wide, wide}),
                         nn::linear({wide, wide})});
}

int64_t bytes_of_weights(const nn::Module& module) {
  int64_t bytes = 0;
  for (const Tensor& x : module.parameters()) bytes += x.numel() * size_of(x.dtype());
  return bytes;
}

void save_in_shards(const nn::Module& module, const TempDir& folder) {
  std::map<std::string, StateDict> shards;
  nlohmann::json index;
  for (const auto& [name, value] : module.state_dict()) {
    const std::string shard = name < "3" ? "first.safetensors" : "second.safetensors";
    shards[shard][name] = value;
    index["weight_map"][name] = shard;
  }
  for (const auto& [shard, tensors] : shards) save_safetensors(folder / shard, tensors);
  folder.write("model.safetensors.index.json", index.dump());
}

/// The most bytes that tensors held during `work`, beyond those that they held before it.
int64_t peak_bytes_of(const std::function<void()>& work) {
  const auto stats = [] { return memory_stats(Device::cpu()); };
  // Untouched memory, which brings the count up to any earlier peak.
  const auto ballast = allocate_host(stats().peak_allocated_bytes - stats().allocated_bytes);
  const int64_t before = stats().allocated_bytes;
  work();
  return stats().peak_allocated_bytes - before;
}

/// Of the process's mappings of `file`.
int64_t resident_bytes(const std::string& file) {
  std::ifstream maps("/proc/self/smaps");
  int64_t bytes = 0;
  bool is_of_file = false;
  for (std::string line; std::getline(maps, line);) {
    is_of_file = is_of_file || line.ends_with(file);
    if (line.starts_with("Rss:") && std::exchange(is_of_file, false))
      bytes += std::stoll(line.substr(4)) * 1024;
  }
  return bytes;
}

}  // namespace

TEST_CASE("a model built without initialization loads from shards with no second copy") {
  const nn::ModulePtr original = wide_network();
  const TempDir folder;
  save_in_shards(*original, folder);

  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    nn::ModulePtr loaded;
    const uint64_t position = default_generator().position();
    const int64_t peak = peak_bytes_of([&] {
      const nn::SkipInit skip({.dtype = dtype});
      loaded = wide_network();
      nn::load_weights(*loaded, folder.path());
    });
    CHECK(default_generator().position() == position);
    CHECK(peak >= bytes_of_weights(*loaded));
    CHECK(peak <= bytes_of_weights(*loaded) * 5 / 4);
    const StateDict expected = original->state_dict();
    for (const auto& [name, value] : loaded->state_dict()) {
      CHECK(value.dtype() == dtype);
      CHECK(all(value == to(expected.at(name), dtype)).item<bool>());
    }
  }

  // Nor does the file stay in the process's memory, once it has been read.
  const std::string shard = fs::canonical(folder / "first.safetensors").string();
  const Safetensors mapped = map_safetensors(shard);
  CHECK(std::isfinite(sum(mapped.tensors.at("0.weight")).item()));
  CHECK(resident_bytes(shard) >= wide * wide * 4);
  nn::load_state_dict(*original, mapped.tensors, {.strict = false});
  CHECK(resident_bytes(shard) < wide * wide * 2);
}

TEST_CASE("an export merges adapters into 16-bit weights, a few tensors at a time") {
  const TempDir folder;
  write_tiny_chat_model(folder);
  json config = json::parse(folder.read("config.json"));
  config.update({{"num_hidden_layers", 40}, {"intermediate_size", 1024}});
  folder.write("config.json", config.dump());
  json definition = json::parse(folder.read("tokenizer.json"));
  definition["pre_tokenizer"] = {{"type", "ByteLevel"}, {"add_prefix_space", false}};
  folder.write("tokenizer.json", definition.dump());
  const nn::ModelPtr model = tiny_decoder(config);
  const int64_t bytes = bytes_of_weights(*model);
  const Trainer trainer(
      {.model = model, .algorithms = {algorithms::lora({{.r = 2}})}, .device = Device::cpu()});
  for (const auto& [name, x] : nn::lora_parameters(*model)) nn::normal_(x, 0, 0.1);
  model->to(DType::bfloat16);
  nn::save_weights(*model, folder / "model.safetensors");

  for (const auto format : {tasks::ExportFormat::huggingface, tasks::ExportFormat::gguf}) {
    const auto output = folder / enum_names(format).at(static_cast<size_t>(format));
    CHECK(peak_bytes_of([&] { tasks::export_model(folder.path(), output, {format}); }) < bytes / 2);
  }
  model->to(DType::float32);
  nn::merge_lora(*model);
  const StateDict exported = load_safetensors(folder / "huggingface/model.safetensors").tensors;
  CHECK(exported.size() == model->state_dict().size());
  for (const auto& [name, x] : model->state_dict()) {
    CHECK(exported.at(name).dtype() == DType::float32);
    CHECK(all(exported.at(name) == x).item<bool>());
  }
}

TEST_CASE("a weight that SkipInit left unset cannot be missing from a file") {
  const auto make = [] { return nn::sequential({nn::linear({2, 2}), nn::batch_norm({2})}); };
  StateDict weights = make()->state_dict();
  nn::ModulePtr unset;
  {
    const nn::SkipInit skip;
    unset = make();
  }
  CHECK(std::isnan(sum(unset->parameters()[0]).item()));
  CHECK(std::isfinite(sum(make()->parameters()[0]).item()));

  weights.erase("1.weight");  // It has its usual value, which is not random.
  const Tensor bias = weights.extract("0.bias").mapped();
  CHECK_REFUSED(nn::load_state_dict(*unset, weights, {.strict = false}), "'0.bias'", "SkipInit");
  weights["0.bias"] = bias;
  CHECK(nn::load_state_dict(*unset, weights, {.strict = false}).missing == Strings{"1.weight"});
  CHECK_REFUSED(nn::SkipInit({.dtype = DType::int64}), "int64");
}

TEST_CASE("a buffer that SkipInit left unset must be loaded too") {
  struct Projection : nn::Module {
    Projection() {
      nn::normal_(add_buffer("directions", empty({3})), 0, 1);
      add_parameter("scale", ones({3}));
    }
  };
  const nn::SkipInit skip;
  Projection unset;
  CHECK_REFUSED(nn::load_state_dict(unset, {{"scale", ones({3})}}, {.strict = false}),
                "'directions'", "SkipInit");
}

TEST_CASE("a mapped file gives what reading it gives, and refuses what that refuses") {
  const std::string golden = STRETTO_SOURCE_DIR "/tests/golden/every_type.safetensors";
  const Safetensors read = load_safetensors(golden);
  const Safetensors mapped = map_safetensors(golden);
  CHECK(mapped.metadata == read.metadata);
  REQUIRE(mapped.tensors.size() == read.tensors.size());
  for (const auto& [name, value] : read.tensors) {
    const Tensor& same = mapped.tensors.at(name);
    CHECK((same.dtype() == value.dtype() && same.shape() == value.shape()));
    CHECK(same.to_vector<double>() == value.to_vector<double>());
  }

  const TempDir folder;
  const std::string header = R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} )";
  const std::string unaligned = static_cast<char>(header.size()) + std::string(7, '\0') + header +
                                std::string("\0\0\x80\x3f", 4);
  CHECK(map_safetensors(folder.write("odd", unaligned)).tensors.at("x").item() == 1);
  CHECK_FAILS(map_safetensors(folder.write("cut", unaligned.substr(0, unaligned.size() - 1))),
              "cut", "truncated");
  CHECK_FAILS(map_safetensors(folder.write("empty", "")), "only 0 bytes");
  CHECK_REFUSED(map_safetensors(folder / "absent"), "absent");

  save_safetensors(folder / "ones", {{"x", ones({4})}});
  CHECK_FAILS(fill_(map_safetensors(folder / "ones").tensors.at("x"), 0), "read-only");
}

}  // namespace stretto::testing
