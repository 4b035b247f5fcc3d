#include "tasks/checkpoint_file.h"

#include <fmt/ranges.h>

#include <zlib.h>

#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/compression.h"
#include "io/spill_file.h"
#include "stretto/runtime/devices.h"

namespace stretto {
namespace {

constexpr int format_version = 1;
constexpr const char* first_release_of_format = "0.1.0";

// Every later format keeps these three, and what they mean.
const std::string version_key = "stretto.format_version";
const std::string release_key = "stretto.needs_release";
const std::string metadata_checksum_key = "stretto.metadata_crc32";

const std::string tensor_checksums_key = "stretto.tensor_crc32";
const std::string model_prefix = "model/";
const std::string state_prefix = "state/";
constexpr size_t checksum_digits = 8;

class Crc32 {
 public:
  void add(std::string_view bytes) {
    if (!bytes.empty())
      value_ = crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  void add_line(std::string_view text) {
    add(text);
    add("\n");
  }
  std::string digits() const { return fmt::format("{:08x}", value_); }

 private:
  uLong value_ = 0;
};

std::string checksum_of(const std::string& name, const Tensor& tensor) {
  Crc32 crc;
  crc.add_line(name);
  crc.add_line(safetensors_code(tensor.dtype()));
  crc.add_line(fmt::format("{}", fmt::join(tensor.shape().begin(), tensor.shape().end(), ",")));
  crc.add(bytes_of(packed_on_host(tensor)));
  release_mapped_pages(tensor);
  return crc.digits();
}

std::string checksum_of(const std::map<std::string, std::string>& metadata) {
  Crc32 crc;
  for (const auto& [key, value] : metadata) {
    if (key == metadata_checksum_key) continue;
    crc.add_line(key);
    crc.add_line(value);
  }
  return crc.digits();
}

/// The model's tensors have their own names in the file, so that any reader can use them.
Safetensors sealed(const Checkpoint& checkpoint) {
  Safetensors file{.metadata = {{"format", "pt"},
                                {version_key, std::to_string(format_version)},
                                {release_key, first_release_of_format}}};
  for (const auto& [path, tensor] : checkpoint.tensors) {
    file.tensors[path.starts_with(model_prefix) ? path.substr(model_prefix.size())
                                                : state_prefix + path] = tensor;
  }
  for (const auto& [path, text] : checkpoint.metadata)
    file.metadata[state_prefix + path] = percent_encoded(text);
  std::string& checksums = file.metadata[tensor_checksums_key];
  for (const auto& [name, tensor] : file.tensors) checksums += checksum_of(name, tensor);
  file.metadata[metadata_checksum_key] = checksum_of(file.metadata);
  return file;
}

void check_seal(Safetensors& file, const std::string& name, SafetensorsPart part) {
  const std::string expected = checksum_of(file.metadata);
  const bool is_intact = file.metadata[metadata_checksum_key] == expected;
  const std::string& saved_version = file.metadata[version_key];
  if (parse_number(saved_version).value_or(0) > format_version) {
    const std::string reason = fmt::format(
        "{} is in checkpoint format {}, and needs Stretto {} or later; this is {}, which reads "
        "format {}",
        name, on_one_line(saved_version.substr(0, 20)),
        on_one_line(file.metadata[release_key].substr(0, 20)), version(), format_version);
    if (is_intact) throw UsageError(reason);
    fail("{}. Or else it is damaged, as the checksum of its metadata is wrong", reason);
  }
  require(is_intact, "{} is damaged: the checksum of its metadata is wrong", name);
  if (part == SafetensorsPart::metadata) return;
  std::string_view checksums = file.metadata[tensor_checksums_key];
  require(checksums.size() == file.tensors.size() * checksum_digits,
          "{} is damaged: it has {} tensors, and checksums for {}", name, file.tensors.size(),
          checksums.size() / checksum_digits);
  for (const auto& [key, tensor] : file.tensors) {
    require(checksums.starts_with(checksum_of(key, tensor)),
            "{} is damaged: the checksum of the tensor {} is wrong", name, in_quotes(key));
    checksums.remove_prefix(checksum_digits);
  }
}

/// Verifies a file that Stretto has saved, and gives any file the paths of a Checkpoint.
Checkpoint unsealed(Safetensors file, const std::string& name, SafetensorsPart part) {
  const bool is_sealed = std::ranges::any_of(
      file.metadata, [](const auto& entry) { return entry.first.starts_with("stretto."); });
  if (is_sealed) check_seal(file, name, part);
  Checkpoint checkpoint;
  for (const auto& [key, tensor] : file.tensors) {
    const std::string path = !is_sealed ? model_prefix + percent_encoded(key, "/")
                             : key.starts_with(state_prefix) ? key.substr(state_prefix.size())
                                                             : model_prefix + key;
    checkpoint.tensors[path] = tensor;
  }
  for (const auto& [key, text] : file.metadata) {
    if (key.starts_with(state_prefix))
      checkpoint.metadata[key.substr(state_prefix.size())] = percent_decoded(text);
  }
  return checkpoint;
}

}  // namespace

void write_checkpoint(const std::filesystem::path& name, const Checkpoint& checkpoint,
                      const ByteSink& sink) {
  const Safetensors file = sealed(checkpoint);
  data::compress_by_name(
      name, [&](const ByteSink& plain) { write_safetensors(file, plain); }, sink);
}

void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  AtomicFile file(path);
  write_checkpoint(path, checkpoint, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

Checkpoint read_checkpoint(const std::filesystem::path& path, const std::string& name,
                           SafetensorsPart part) {
  const ByteSource source = data::open_unpacked(path);
  if (part != SafetensorsPart::mapped) return read_checkpoint(source, name, part);
  if (source.size) return unsealed(map_safetensors(path, name), name, part);
  SpillFile unpacked;  // It is compressed, or a pipe.
  return unsealed(
      read_safetensors(source, name, [&](const Tensor& x) { return unpacked.copy_of(x); }), name,
      part);
}

Checkpoint read_checkpoint(const ByteSource& source, const std::string& name,
                           SafetensorsPart part) {
  return unsealed(read_safetensors(source, name, part), name, part);
}

StateDict model_tensors(const Checkpoint& checkpoint) {
  StateDict tensors;
  for (const auto& [path, tensor] : checkpoint.tensors) {
    if (path.starts_with(model_prefix))
      tensors[percent_decoded(path.substr(model_prefix.size()))] = tensor;
  }
  return tensors;
}

}  // namespace stretto
