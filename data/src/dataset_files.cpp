#include "dataset_files.h"

#include <algorithm>
#include <optional>

#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "io/directory_lock.h"
#include "io/download.h"
#include "io/uri.h"

namespace stretto::data {
namespace fs = std::filesystem;
namespace {

using Contents = std::vector<FileContent>;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::optional<fs::path> find_file(const fs::path& folder, const std::string& name) {
  // Unpacking MNIST on Windows turns "images-idx3" into "images.idx3".
  std::string dotted = name;
  if (const size_t dash = name.rfind("-idx"); dash != std::string::npos) dotted[dash] = '.';
  for (const std::string& stem : {name, dotted}) {
    for (const char* extension : {"", ".gz", ".xz", ".bz2", ".zst"}) {
      if (is_file(folder / (stem + extension))) return folder / (stem + extension);
    }
  }
  return std::nullopt;
}

std::vector<std::string> missing_from(const fs::path& folder, const DatasetSource& source) {
  std::vector<std::string> missing = source.names;
  std::erase_if(missing,
                [&](const std::string& name) { return find_file(folder, name).has_value(); });
  return missing;
}

/// The dataset's own folders come before the path itself, which may hold another with the same file
/// names.
std::vector<fs::path> candidate_folders(const DatasetSource& source, const fs::path& path) {
  std::vector<fs::path> folders;
  folders.reserve(source.folders.size() + 1);
  for (const std::string& folder : source.folders) {
    folders.push_back(folder.empty() ? path : path / folder);
  }
  folders.push_back(path);
  return folders;
}

Contents read_from_archive(const DatasetSource& source, const fs::path& archive) {
  std::map<std::string, FileContent> members = read_archive_members(archive, source.names);
  Contents contents;
  for (const std::string& name : source.names) {
    require<UsageError>(members.contains(name), "{} does not hold {}, of {}", archive.string(),
                        name, source.title);
    contents.push_back(std::move(members[name]));
  }
  return contents;
}

std::optional<Contents> read_if_present(const DatasetSource& source, const fs::path& path) {
  if (is_file(path)) return read_from_archive(source, path);
  for (const fs::path& folder : candidate_folders(source, path)) {
    Contents contents;
    if (!missing_from(folder, source).empty()) continue;
    for (const std::string& name : source.names) {
      contents.push_back(read_maybe_compressed(find_file(folder, name).value_or(name)));
    }
    return contents;
  }
  for (const std::string& stem : source.archives) {
    for (const char* extension : {".tar.gz", ".tgz", ".tar", ".tar.xz", ".zip"}) {
      if (is_file(path / (stem + extension))) {
        return read_from_archive(source, path / (stem + extension));
      }
    }
  }
  return std::nullopt;
}

[[noreturn]] void report_missing(const DatasetSource& source, const fs::path& path) {
  fs::path nearest = path;
  for (const fs::path& folder : candidate_folders(source, path)) {
    if (missing_from(folder, source).size() < missing_from(nearest, source).size()) {
      nearest = folder;
    }
  }
  std::error_code ignored;
  const std::string fault =
      fs::exists(path, ignored)
          ? fmt::format("{} has no {}", nearest.string(), join(missing_from(nearest, source)))
          : fmt::format("{} does not exist", path.string());
  fail<UsageError>("cannot find {}: {}. Name the directory that holds it, or set download: true",
                   source.title, fault);
}

}  // namespace

Contents read_dataset_files(const DatasetSource& source, const fs::path& path,
                            const ImageOptions& options) {
  require_path("the directory of " + source.title, path.native());
  const fs::path root = expand_home(path.empty() ? "." : path);
  std::optional<Contents> contents = read_if_present(source, root);
  if (!contents && options.download) {
    const std::string& url = options.mirror.empty() ? source.url : options.mirror;
    // Ranks that share the folder take turns, and all but the first find the files there.
    constexpr double longest_download_seconds = 86400;
    const fs::path folder = root / source.folders.front();
    const DirectoryLock turn(folder / ".downloading", longest_download_seconds);
    for (const RemoteFile& file : source.downloads) {
      const fs::path destination = folder / file.name;
      if (!is_file(destination)) download(uri_below(url, file.name), destination, file.sha256);
    }
    contents = read_if_present(source, root);
  }
  if (!contents) report_missing(source, root);
  return std::move(*contents);
}

}  // namespace stretto::data
