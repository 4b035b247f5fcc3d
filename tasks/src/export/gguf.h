#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/safetensors_io.h"
#include "stretto/tasks/export.h"
#include "stretto/tasks/model_folder.h"

namespace stretto::tasks {

/// Version 3 of llama.cpp's format: typed values by key, and then tensors.
class GgufFile {
 public:
  void add_flag(const std::string& key, bool value);
  void add_count(const std::string& key, int64_t value);
  void add_number(const std::string& key, double value);
  void add_text(const std::string& key, const std::string& value);
  void add_list(const std::string& key, const std::vector<std::string>& values);
  void add_list(const std::string& key, const std::vector<int32_t>& values);
  void add_list(const std::string& key, const std::vector<float>& values);
  /// `values` are float32.
  void add_tensor(const std::string& name, const LazyTensor& values, GgufType type);

  void write(const std::filesystem::path& path) const;

 private:
  enum class Kind : uint8_t { uint32 = 4, int32, float32, boolean, string, array };
  struct Entry {
    std::string name;
    LazyTensor values;
    GgufType type;
  };

  void begin_value(const std::string& key, Kind kind);
  void begin_list(const std::string& key, Kind kind, size_t count);

  std::string values_;
  uint64_t value_count_ = 0;
  std::vector<Entry> tensors_;
};

bool is_gguf_file(const std::filesystem::path& path);

/// `rows` is the size of the embeddings, up to which the tokens are filled.
void add_tokenizer(GgufFile& file, const ModelFolder& folder, int64_t rows);
/// `weights` are those of the decoder that `folder` describes.
void write_gguf(const ModelFolder& folder, const LazyTensors& weights, GgufType type,
                const std::filesystem::path& path);

}  // namespace stretto::tasks
