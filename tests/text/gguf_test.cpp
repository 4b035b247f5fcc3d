#include "core/safetensors_io.h"
#include "stretto/autograd/ops.h"
#include "stretto/tasks/export.h"
#include "testing/checks.h"
#include "testing/tiny_decoder.h"

// tests/oracles/check_language_models.py has llama.cpp run such files.
namespace stretto::testing {
namespace {

template <class... Numbers>
std::string little_endian(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

std::string gguf_text(const std::string& text) { return little_endian(text.size()).append(text); }

}  // namespace

TEST_CASE("a GGUF file has llama.cpp's keys, and its order of a Llama's rotated rows") {
  const TempDir folder;
  write_tiny_chat_model(folder);
  const auto exported = [&](tasks::GgufType type) {
    tasks::export_model(folder.path(), folder / "model.gguf", {tasks::ExportFormat::gguf, type});
    return folder.read("model.gguf");
  };
  CHECK_REFUSED(exported(tasks::GgufType::f32), "this pre-tokenizer");
  json definition = json::parse(folder.read("tokenizer.json"));
  definition["pre_tokenizer"] = {{"type", "ByteLevel"}, {"add_prefix_space", false}};
  folder.write("tokenizer.json", definition.dump());

  const std::string file = exported(tasks::GgufType::f32);
  CHECK(file.starts_with(std::string("GGUF").append(little_endian(3, int64_t{21}))));
  for (const std::string& part :
       {gguf_text("general.architecture") + little_endian(8) + gguf_text("llama"),
        gguf_text("llama.rope.freq_base") + little_endian(6, 50.F),
        gguf_text("tokenizer.ggml.pre") + little_endian(8) + gguf_text("gpt-2"),
        gguf_text("tokenizer.ggml.tokens") + little_endian(9, 8, int64_t{340}),
        gguf_text("tokenizer.ggml.eos_token_id") + little_endian(4, 1),
        gguf_text("blk.1.ffn_up.weight") + little_endian(2, int64_t{24}, int64_t{20}, 0)})
    CHECK(file.find(part) != std::string::npos);
  const StateDict weights = load_safetensors(folder / "model.safetensors").tensors;
  const auto place_of = [&](const char* name, const Integers& rows) {
    return file.find(bytes_of(packed_on_host(weights.at(name)[tensor(rows)])));
  };
  CHECK(place_of("model.layers.0.self_attn.q_proj.weight", {0, 4, 1, 5, 2, 6, 3, 7, 8, 12}) % 32 ==
        0);
  CHECK(place_of("model.layers.0.self_attn.v_proj.weight", {0, 1, 2}) % 32 == 0);
  const Tensor narrow = weights.at("lm_head.weight").to(DType::bfloat16);
  CHECK(exported(tasks::GgufType::bf16).find(bytes_of(narrow)) % 32 == 0);
}

}  // namespace stretto::testing
