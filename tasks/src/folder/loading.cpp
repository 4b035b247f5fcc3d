#include "tasks/loading.h"

#include <ranges>

#include "core/files.h"
#include "core/text.h"
#include "folder/peft.h"
#include "io/free_space.h"
#include "io/uri.h"
#include "nn/folder_files.h"
#include "nn/saved_weights.h"
#include "stretto/nn/weights.h"
#include "tasks/models.h"

namespace stretto::tasks {
namespace {

bool is_peft_weights(const std::filesystem::path& file) {
  return file.filename() == adapter_weights_name;
}

SafetensorsPart part_for(const ReadOptions& options) {
  return options.maps_file ? SafetensorsPart::mapped : SafetensorsPart::all;
}

/// The URI that a link of that name points to, if there is such a link.
std::optional<std::string> target_of_link(const std::string& uri) try {
  if (uri.find('?') != std::string::npos) return std::nullopt;
  const std::string text = data::ObjectStore(uri + link_suffix).read("", 4096);
  const std::string target(trimmed(text));
  if (!data::is_safe_name(target)) return std::nullopt;
  return data::uri_below(uri.substr(0, uri.rfind('/')), target);
} catch (const UsageError&) {
  return std::nullopt;
}

/// Calls `read` with the URI, or if the store refuses that, with the target of its link.
template <class Read>
auto following_link(const std::string& uri, const Read& read) {
  try {
    return read(uri);
  } catch (const UsageError&) {
    const std::optional<std::string> target = target_of_link(uri);
    if (!target) throw;
    return read(*target);
  }
}

SavedFile download_saved_file(const std::string& uri, const ReadOptions& options) {
  const ScratchFile scratch;
  const std::string name = following_link(uri, [&](const std::string& place) {
    const data::ObjectStore object(place, {.piece_bytes = options.piece_bytes});
    download(object, "", scratch, INT64_MAX, options);
    return object.uri();
  });
  try {
    return {name, read_checkpoint(scratch.path(), name, part_for(options))};
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(name) != std::string_view::npos) throw;
    fail("{}: {}", name, error.what());
  }
}

}  // namespace

bool download(const data::ObjectStore& store, const std::string& name, const ScratchFile& scratch,
              int64_t most, const ReadOptions& options) try {
  File copy(scratch.path(), "wb");
  data::DownloadRoom room("download " + store.uri(name), scratch.path());
  int64_t received = 0;
  int64_t whole = 0;
  store.read(name, [&](std::string_view piece, int64_t size) {
    room.admit(std::ssize(piece), most < size ? -1 : size);
    copy.write(piece);
    received += std::ssize(piece);
    whole = std::max(size, received);
    if (options.on_progress) options.on_progress(received, size, false);
    return received < most || size < 0;
  });
  copy.flush();
  std::filesystem::resize_file(scratch.path(), whole);
  if (options.on_progress) options.on_progress(received, received, true);
  return received == whole;
} catch (const UsageError&) {
  throw;
} catch (const Error& error) {
  throw data::StoreError(error.what());
}

Checkpoint read_remote_header(const data::ObjectStore& store, const std::string& name,
                              const std::string& label) {
  // Nearly every header lies within the first size, and even a huge model's within the second.
  constexpr int64_t usual = 1 << 18;
  constexpr int64_t largest = 1 << 24;
  const ScratchFile scratch;
  const bool is_whole = download(store, name, scratch, usual);
  try {
    return read_checkpoint(scratch.path(), label, SafetensorsPart::metadata);
  } catch (const Error&) {
    if (is_whole) throw;
  }
  download(store, name, scratch, largest);
  return read_checkpoint(scratch.path(), label, SafetensorsPart::metadata);
}

SavedFile read_saved_file(const std::string& file, const ReadOptions& options) {
  if (data::is_uri(file)) return download_saved_file(file, options);
  if (is_peft_weights(file))
    return {file, read_peft_adapter(std::filesystem::path(file).parent_path())};
  return {file, read_checkpoint(file, file, part_for(options))};
}

nn::Metadata read_metadata(const std::string& file) {
  if (!data::is_uri(file) && is_peft_weights(file))
    return read_saved_file(file).checkpoint.metadata;
  if (!data::is_uri(file)) return read_checkpoint(file, file, SafetensorsPart::metadata).metadata;
  return following_link(file, [](const std::string& place) {
    const data::ObjectStore object(place);
    return read_remote_header(object, "", object.uri()).metadata;
  });
}

SavedFile read_own_weights(const ModelFolder& folder, const nn::Module& model,
                           const ReadOptions& options) {
  const std::vector<std::string> files = folder.weight_files();
  SavedFile whole = read_saved_file(files[0], options);
  for (const std::string& shard : files | std::views::drop(1))
    whole.checkpoint.tensors.merge(read_saved_file(shard, options).checkpoint.tensors);
  if (files.size() > 1) whole.name = folder.name();

  nn::Metadata& metadata = whole.checkpoint.metadata;
  if (!metadata.empty()) return whole;
  if (nn::describes_model(folder.directory()))
    naming_source(whole.name, [&] { model.check_config(folder.directory()); });
  nn::record_classes(published_class_names(folder.directory()), metadata);
  return whole;
}

SavedFile read_weights(const ModelFolder& folder, const nn::Module& model,
                       const ReadOptions& options) {
  SavedFile file = read_own_weights(folder, model, options);
  add_base_weights(file.checkpoint, file.name, model);
  return file;
}

SavedFile read_weights(std::span<const std::byte> buffer) {
  SavedFile file{buffer_name, read_checkpoint(source_of(buffer), buffer_name)};
  // Bytes that a program hands over must not send it to a disk or a server.
  require<UsageError>(
      !BaseWeights::recorded_in(file.checkpoint.metadata),
      "the buffer holds only adapters; export the model as huggingface, and load that");
  return file;
}

StateDict checked_tensors(const nn::Module& model, const StateDict& weights, bool strict,
                          const std::string& source, const std::string& advice) {
  nn::LoadReport report;
  StateDict given;
  try {
    naming_source(source,
                  [&] { given = nn::checked_state(model, weights, {.strict = strict}, report); });
  } catch (const UsageError& error) {
    fail<UsageError>("{}{}", error.what(), advice);
  }
  if (!report.missing.empty())
    warn("{} lacks these, which keep their values: {}", source, first_few(report.missing));
  if (!report.unexpected.empty())
    warn("{} also holds these, which are unused: {}", source,
         on_one_line(first_few(report.unexpected)));
  return given;
}

}  // namespace stretto::tasks
