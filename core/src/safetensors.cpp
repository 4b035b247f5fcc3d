#include "stretto/core/safetensors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/check.h"
#include "core/files.h"
#include "core/memory/host_copy.h"
#include "core/memory/storage.h"
#include "core/safetensors_io.h"
#include "core/text.h"

namespace stretto {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr int64_t length_bytes = 8;
constexpr uint64_t longest_header = 100'000'000;
constexpr int deepest_header = 3;
constexpr int64_t most_values = 2'000'000;  // Enough for 250,000 matrices.
constexpr const char* metadata_key = "__metadata__";
constexpr std::array<std::string_view, 8> dtype_codes{"BOOL", "U8",   "I32", "I64",
                                                      "F16",  "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  DType dtype{};
  Shape shape;
  int64_t begin = 0;
  int64_t end = 0;
};

Shape read_counts(const json& description, const char* key) {
  const auto list = description.find(key);
  require(list != description.end() && list->is_array(), "it has no list '{}'", key);
  Shape counts;
  for (const json& count : *list) {
    if (!count.is_number_unsigned() || count.get<int64_t>() < 0) {
      fail("'{}' holds {}", key, in_quotes(count.dump()));
    }
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

Entry read_entry(const std::string& name, const json& description, int64_t data_bytes) try {
  require(
      description.is_object() && description.contains("dtype") && description["dtype"].is_string(),
      "it has no 'dtype'");
  const auto code = description["dtype"].get<std::string>();
  const auto* known = std::ranges::find(dtype_codes, code);
  require(known != dtype_codes.end(), "its type {} is not supported", in_quotes(code));
  const auto dtype = static_cast<DType>(known - dtype_codes.begin());

  const Shape shape = read_counts(description, "shape");
  const Shape range = read_counts(description, "data_offsets");
  require(range.size() == 2 && range[0] <= range[1], "its offsets are {}", range);
  const int64_t bytes = shape.numel() * size_of(dtype);
  require(range[1] - range[0] == bytes, "{} of shape {} takes {} bytes, but its offsets span {}",
          dtype, shape, bytes, range[1] - range[0]);
  require(range[1] <= data_bytes, "it ends at byte {} of {}; the file is truncated", range[1],
          data_bytes);
  return {name, dtype, shape, range[0], range[1]};
} catch (const Error& error) {
  fail("tensor {}: {}", in_quotes(name), error.what());
}

/// Before parsing, which takes many times the text's size in memory. The parser can report depth
/// too, but then takes quadratic time.
void check_outline(std::string_view text) {
  int64_t depth = 0;
  int64_t values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (in_string && letter == '\\') ++i;
    if (letter == '"') in_string = !in_string;
    if (in_string) continue;
    if (letter == ']' || letter == '}') --depth;
    if (letter == '[' || letter == '{')
      require(++depth <= deepest_header, "its header is nested too deeply");
    if (letter == '[' || letter == '{' || letter == ',')
      require(++values <= most_values, "its header has more than {} values", most_values);
  }
}

std::string pickle_advice(const std::string& source) {
  const bool is_remote = source.find("://") != std::string::npos;
  const std::string name = is_remote ? std::filesystem::path(source).filename().string() : source;
  const std::string converted =
      std::filesystem::path(name).replace_extension(".safetensors").string();
  return fmt::format(
      "it is a PyTorch pickle, which would run code if it were loaded. If you trust it, {}convert "
      "it:\n"
      "  python -c \"import sys, torch, safetensors.torch as s; d = torch.load(sys.argv[1], 'cpu', "
      "weights_only=False); d = d.state_dict() if hasattr(d, 'state_dict') else d.get('state', d); "
      "d = next((d[k] for k in ('state_dict', 'model_state_dict', 'model') if k in d), d); "
      "s.save_file({{k: v.contiguous().clone() for k, v in d.items()}}, sys.argv[2])\" {} {}",
      is_remote ? "download and " : "", shell_word(name),
      shell_word(converted == name ? name + ".safetensors" : converted));
}

/// `data_bytes` becomes the most that can follow the header.
json read_header(const ByteSource& source, const std::string& name, int64_t& data_bytes) {
  std::array<char, length_bytes> start{};
  const int64_t count = source.read_some(start.data(), length_bytes);
  require(count == length_bytes, "it has only {} bytes", count);
  const auto length = std::bit_cast<uint64_t>(start);
  const std::string_view magic(start.data(), start.size());
  if (length > longest_header &&
      (magic.starts_with("PK\3\4") || (magic[0] == '\x80' && magic[1] >= 2 && magic[1] <= 5))) {
    fail<UsageError>("{}", pickle_advice(name));
  }
  const int64_t file_bytes = source.size.value_or(INT64_MAX);
  require(!source.size || length <= static_cast<uint64_t>(file_bytes - length_bytes),
          "its header claims {} bytes, but the file has {}; it is truncated, or not safetensors",
          length, file_bytes);
  require(length <= longest_header, "its header has {} bytes, and the limit is {}", length,
          longest_header);
  std::string text(length, ' ');
  require(source.read_some(text.data(), std::ssize(text)) == std::ssize(text),
          "it is truncated in its header");
  data_bytes = file_bytes - length_bytes - std::ssize(text);

  check_outline(text);
  json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  // The parser takes a zero byte for the end.
  require(header.is_object() && text.find('\0') == std::string::npos,
          "its header is not a JSON object");
  return header;
}

/// Tensors that tile the data exactly cannot make a small file claim much memory.
void sort_and_check_coverage(std::vector<Entry>& entries, std::optional<int64_t> data_bytes) {
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t position = 0;
  for (const Entry& entry : entries) {
    require(entry.begin == position, "tensor {} starts at byte {}, but the one before ends at {}",
            in_quotes(entry.name), entry.begin, position);
    position = entry.end;
  }
  if (!data_bytes) return;
  require(position == *data_bytes, "its tensors take {} bytes, but {} follow the header", position,
          *data_bytes);
}

/// Reads and checks the header. Returns its tensors in the order of their data.
std::vector<Entry> read_entries(const ByteSource& source, const std::string& file_name,
                                std::map<std::string, std::string>& metadata) {
  int64_t data_bytes = 0;
  const json header = read_header(source, file_name, data_bytes);
  std::vector<Entry> entries;
  for (const auto& [name, value] : header.items()) {
    if (name != metadata_key) {
      entries.push_back(read_entry(name, value, data_bytes));
      continue;
    }
    for (const auto& [key, text] : value.items()) {
      require(text.is_string(), "its metadata {} is not text", in_quotes(key));
      metadata[key] = text.get<std::string>();
    }
  }
  sort_and_check_coverage(entries, source.size ? std::optional(data_bytes) : std::nullopt);
  return entries;
}

Tensor read_tensor(const ByteSource& source, const Entry& entry) {
  Tensor tensor = Tensor::on_host(entry.shape, entry.dtype);
  auto* bytes = static_cast<uint8_t*>(tensor.mutable_raw_data());
  require(source.read_some(bytes, entry.end - entry.begin) == entry.end - entry.begin,
          "it is truncated in the tensor {}", in_quotes(entry.name));
  if (entry.dtype == DType::boolean) {
    std::replace_if(bytes, bytes + tensor.numel(), [](uint8_t byte) { return byte > 1; }, 1);
  }
  return tensor;
}

Safetensors read_content(const ByteSource& source, const std::string& file_name,
                         SafetensorsPart part,
                         const std::function<Tensor(const Tensor&)>& keep = std::identity()) {
  Safetensors result;
  const std::vector<Entry> entries = read_entries(source, file_name, result.metadata);
  if (part == SafetensorsPart::metadata) return result;
  for (const Entry& entry : entries) result.tensors[entry.name] = keep(read_tensor(source, entry));
  char further = 0;
  require(source.read_some(&further, 1) == 0, "it goes on after its last tensor");
  return result;
}

struct MappedFile {
  std::shared_ptr<std::byte> data;  ///< Null for what cannot be mapped, such as a pipe.
  size_t size = 0;
};

/// By default all of it.
MappedFile map_file(const std::filesystem::path& path, int64_t offset = 0,
                    std::optional<int64_t> bytes = {}) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return {};
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  struct stat status{};
  const size_t size = bytes.value_or(::fstat(descriptor, &status) == 0 ? status.st_size : 0);
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, offset);
  ::close(descriptor);
  if (data == MAP_FAILED) return {};
  return {{static_cast<std::byte*>(data), [size](void* start) { ::munmap(start, size); }}, size};
}

/// Marks a storage as lying in a mapped file.
struct MappedStorageDeleter {
  std::byte* file;

  void operator()(Storage* storage) const { delete storage; }
};

Tensor view_of(const MappedFile& file, std::byte* first, const Shape& shape, DType dtype) {
  const std::shared_ptr<Storage> storage(
      new Storage(first, shape.numel() * size_of(dtype), [mapping = file.data](void*) {}),
      MappedStorageDeleter{file.data.get()});
  storage->make_read_only();
  return {storage, dtype, shape, strides_for(shape)};
}

Safetensors map_content(const MappedFile& file, const std::string& file_name) {
  const std::span<std::byte> whole(file.data.get(), file.size);
  Safetensors result;
  const std::vector<Entry> entries = read_entries(source_of(whole), file_name, result.metadata);
  for (const Entry& entry : entries) {
    const std::span<std::byte> bytes =
        whole.last(entries.back().end).subspan(entry.begin, entry.end - entry.begin);
    const bool is_aligned = (bytes.data() - whole.data()) % size_of(entry.dtype) == 0;
    if (!is_aligned || bytes.empty() || entry.dtype == DType::boolean) {
      result.tensors[entry.name] = read_tensor(source_of(bytes), entry);
      continue;
    }
    result.tensors[entry.name] = view_of(file, bytes.data(), entry.shape, entry.dtype);
  }
  return result;
}

template <class Read>
Safetensors naming_file(const std::string& name, const Read& read) {
  try {
    return read();
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>("cannot read {}: {}", name, error.what());
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>("cannot read {}: there is no memory for its header", name);
  } catch (const IoError&) {
    throw;  // It names the file already.
  } catch (const UsageError& error) {
    fail<UsageError>("cannot read {}: {}", name, error.what());
  } catch (const Error& error) {
    fail("cannot read {}: {}", name, error.what());
  }
}

}  // namespace

std::string_view bytes_of(const Tensor& x) {
  return {static_cast<const char*>(x.raw_data()),
          static_cast<size_t>(x.numel() * size_of(x.dtype()))};
}

Tensor packed_on_host(const Tensor& x) {
  Tensor on_host = fetch_to_host(x);
  if (on_host.is_contiguous()) return on_host;
  Tensor packed = Tensor::on_host(x.shape(), x.dtype());
  host_copy(on_host, packed);
  return packed;
}

std::string_view safetensors_code(DType dtype) {
  return dtype_codes.at(static_cast<size_t>(dtype));
}

Safetensors read_safetensors(const ByteSource& source, const std::string& name,
                             SafetensorsPart part) {
  return naming_file(name, [&] { return read_content(source, name, part); });
}

Safetensors load_safetensors(const std::filesystem::path& path) {
  File file(path, "rb");
  return read_safetensors(
      {[&](void* to, int64_t bytes) { return file.read_some(to, bytes); }, file.size()},
      path.string());
}

Safetensors read_safetensors(const ByteSource& source, const std::string& name,
                             const std::function<Tensor(const Tensor&)>& keep) {
  return naming_file(name, [&] { return read_content(source, name, SafetensorsPart::all, keep); });
}

Safetensors map_safetensors(const std::filesystem::path& path, const std::string& name) {
  const MappedFile file = map_file(path);
  if (!file.data) return load_safetensors(path);  // It reads the file, or says why it cannot.
  return naming_file(name, [&] { return map_content(file, name); });
}

Safetensors map_safetensors(const std::filesystem::path& path) {
  return map_safetensors(path, path.string());
}

Tensor map_tensor(const std::filesystem::path& path, int64_t offset, const Shape& shape,
                  DType dtype) {
  const MappedFile file = map_file(path, offset, shape.numel() * size_of(dtype));
  require<IoError>(file.data != nullptr, "cannot map {}", path.string());
  return view_of(file, file.data.get(), shape, dtype);
}

void release_mapped_pages(const Tensor& x) {
  const auto* mapped = std::get_deleter<MappedStorageDeleter>(x.storage());
  // A storage that an optimizer has moved elsewhere is writable.
  if (mapped == nullptr || !x.storage()->is_read_only() || !x.is_contiguous()) return;
  const int64_t page = ::sysconf(_SC_PAGESIZE);
  const int64_t offset = static_cast<const std::byte*>(x.raw_data()) - mapped->file;
  ::madvise(mapped->file + offset / page * page, offset % page + bytes_of(x).size(), MADV_DONTNEED);
}

ByteSource source_of(std::span<const std::byte> buffer) {
  return {[rest = buffer](void* to, int64_t bytes) mutable {
            const int64_t count = std::min<int64_t>(bytes, std::ssize(rest));
            std::copy_n(rest.data(), count, static_cast<std::byte*>(to));
            rest = rest.subspan(count);
            return count;
          },
          std::ssize(buffer)};
}

Safetensors load_safetensors(std::span<const std::byte> buffer) {
  return read_safetensors(source_of(buffer), buffer_name);
}

namespace {

void write_lazily(const LazyTensors& tensors, const std::map<std::string, std::string>& metadata,
                  const ByteSink& sink) {
  require(!tensors.contains(metadata_key), "no tensor may be called {}", metadata_key);
  // The widest types go first, so that each tensor is aligned for readers that map the file.
  std::vector<std::pair<std::string, LazyTensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, {},
                           [](const auto& item) { return -size_of(item.second.dtype); });

  json header = json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  int64_t position = 0;
  for (const auto& [name, tensor] : ordered) {
    const int64_t end = position + tensor.shape.numel() * size_of(tensor.dtype);
    header[name] = {{"dtype", safetensors_code(tensor.dtype)},
                    {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                    {"data_offsets", {position, end}}};
    position = end;
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), length_bytes), ' ');

  const auto length = std::bit_cast<std::array<char, length_bytes>>(uint64_t{text.size()});
  sink({length.data(), length.size()});
  sink(text);
  for (const auto& [name, tensor] : ordered) {
    const Tensor values = tensor.compute();
    sink(bytes_of(packed_on_host(values)));
    release_mapped_pages(values);
  }
}

LazyTensors as_lazy(const StateDict& tensors) {
  LazyTensors lazy;
  for (const auto& [name, x] : tensors) lazy.emplace(name, LazyTensor::of(x));
  return lazy;
}

}  // namespace

void write_safetensors(const Safetensors& content, const ByteSink& sink) {
  write_lazily(as_lazy(content.tensors), content.metadata, sink);
}

void save_lazy_safetensors(const std::filesystem::path& path, const LazyTensors& tensors,
                           const std::map<std::string, std::string>& metadata) {
  AtomicFile file(path);
  write_lazily(tensors, metadata, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const std::map<std::string, std::string>& metadata) {
  save_lazy_safetensors(path, as_lazy(tensors), metadata);
}

}  // namespace stretto
