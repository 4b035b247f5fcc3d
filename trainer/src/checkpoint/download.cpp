#include "checkpoint/download.h"

#include "checkpoint/scratch_file.h"
#include "core/files.h"
#include "io/free_space.h"
#include "io/uri.h"
#include "stretto/io/object_store.h"
#include "trainer/checkpoint/store.h"
#include "trainer/terminal.h"

namespace stretto {
namespace {

void download_to(const ScratchFile& scratch, const data::ObjectStore& object,
                 const TrainerOptions& options) {
  File file(scratch.path(), "wb");
  data::DownloadRoom room("download " + object.uri(), scratch.path());
  StatusLine line;
  int64_t received = 0;
  const auto show = [&](int64_t length, bool is_last) {
    if (!options.load_progress_bar || !(is_last || line.is_stale())) return;
    const std::string whole =
        length > 0 ? fmt::format(" of {:.1f}", static_cast<double>(length) / 1e6) : "";
    line.show("downloading", received, length,
              fmt::format("{:.1f}{} MB", static_cast<double>(received) / 1e6, whole), is_last);
  };
  object.read("", [&](std::string_view piece, int64_t length) {
    room.admit(std::ssize(piece), length);
    file.write(piece);
    received += std::ssize(piece);
    show(length, false);
    return true;
  });
  file.flush();
  show(received, true);
}

/// The URI of what a link of that name points to, if there is one.
std::optional<std::string> target_of_link(const std::string& uri) try {
  if (uri.find('?') != std::string::npos) return std::nullopt;
  const std::string text = data::ObjectStore(uri + link_suffix).read("", 4096);
  const std::string target(trimmed(text));
  if (!data::is_safe_name(target)) return std::nullopt;
  return data::uri_below(uri.substr(0, uri.rfind('/')), target);
} catch (const UsageError&) {
  return std::nullopt;
}

}  // namespace

LoadedFile download_checkpoint(const TrainerOptions& options, const std::string& uri) {
  const data::StoreOptions store{.piece_bytes = options.load_chunk_size};
  data::ObjectStore object(uri, store);
  const ScratchFile scratch;
  try {
    download_to(scratch, object, options);
  } catch (const UsageError&) {
    const std::optional<std::string> target = target_of_link(uri);
    if (!target) throw;
    object = data::ObjectStore(*target, store);
    download_to(scratch, object, options);
  }
  const std::string name = object.uri();
  try {
    return {name, read_checkpoint(scratch.path(), name)};
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(name) != std::string_view::npos) throw;
    fail("{}: {}", name, error.what());
  }
}

}  // namespace stretto
