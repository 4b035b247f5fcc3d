#include "images/folder_index.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "data/images/listing.h"

namespace stretto::data {
namespace {

namespace fs = std::filesystem;

const std::set<std::string> read_extensions{".jpg",   ".jpeg", ".jpe", ".jfif", ".jif",
                                            ".pjpeg", ".mpo",  ".png", ".apng", ".webp",
                                            ".bmp",   ".gif",  ".tif", ".tiff"};
const std::set<std::string> other_image_extensions{
    ".arw",  ".avif", ".cr2",  ".cr3",  ".dcm", ".dds", ".dib", ".dicom", ".dng", ".exr",
    ".fits", ".hdr",  ".heic", ".heif", ".hif", ".ico", ".j2k", ".jp2",   ".jpf", ".jpx",
    ".jxl",  ".jxr",  ".nef",  ".nii",  ".orf", ".pam", ".pbm", ".pcx",   ".pfm", ".pgm",
    ".pnm",  ".ppm",  ".psd",  ".qoi",  ".raf", ".rw2", ".svg", ".tga",   ".xcf"};

std::string extension_of(const fs::path& file) { return lowercase(file.extension().string()); }

bool is_litter(const std::string& name) {
  static const std::set<std::string> names{"__MACOSX",     "__pycache__",
                                           "@eaDir",       "lost+found",
                                           "$RECYCLE.BIN", "System Volume Information"};
  return name.starts_with('.') || names.contains(name);
}

/// Calls `visit(entry)` for each that is not litter, until that returns false.
template <class Visit>
void for_each_entry(const fs::path& directory, const Visit& visit) {
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!is_litter(entry->path().filename().string()) && !visit(*entry)) return;
  }
  require<UsageError>(!error, "cannot list {}: {}", on_one_line(directory.string()),
                      error.message());
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

class FolderScan {
 public:
  FolderScan(fs::path root, const std::set<std::string>& excluded,
             const std::vector<std::string>& extensions)
      : root_(std::move(root)), excluded_(excluded) {
    for (const std::string& extension : extensions)
      extensions_.insert(lowercase(extension).insert(0, extension.starts_with('.') ? 0 : 1, '.'));
    if (!extensions.empty()) return;
    extensions_ = read_extensions;
    extensions_.insert(other_image_extensions.begin(), other_image_extensions.end());
  }

  void visit(const std::string& directory) {
    const fs::path path = root_ / directory;
    struct stat status{};
    if (stat(path.c_str(), &status) != 0)
      fail<UsageError>("cannot list {}: {}", on_one_line(path.string()), std::strerror(errno));
    const std::pair identity(status.st_dev, status.st_ino);
    if (excluded_.contains(directory) || !ancestors_.insert(identity).second) return;  // A link up.
    if (ancestors_.size() == 2) index.folders.push_back(directory);
    for_each_entry(path, [&](const fs::directory_entry& entry) {
      const std::string name = (directory / entry.path().filename()).string();
      is_folder(entry) ? visit(name) : note_file(entry, name);
      return true;
    });
    ancestors_.erase(identity);
  }

  FolderIndex index;

 private:
  void note_file(const fs::directory_entry& entry, const std::string& name) {
    const std::string extension = extension_of(entry.path());
    std::error_code ignored;
    if (entry.is_other(ignored)) return;  // Reading a pipe would hang.
    if (extensions_.contains(extension)) {
      index.images.push_back(name);
    } else if ((extension.empty() && ancestors_.size() > 1) ||
               (entry.is_symlink(ignored) && !entry.exists(ignored))) {
      index.unknown.push_back(name);
    }
  }

  fs::path root_;
  const std::set<std::string>& excluded_;
  std::set<std::string> extensions_;
  std::set<std::pair<dev_t, ino_t>> ancestors_;
};

}  // namespace

std::vector<std::string> subfolders(const fs::path& directory) {
  std::vector<std::string> names;
  for_each_entry(directory, [&](const fs::directory_entry& entry) {
    if (is_folder(entry)) names.push_back(entry.path().filename().string());
    return true;
  });
  std::ranges::sort(names);
  return names;
}

bool has_images(const fs::path& directory) {
  bool is_found = false;
  for_each_entry(directory, [&](const fs::directory_entry& entry) {
    is_found = names_readable_image(entry.path().string());
    return !is_found;
  });
  return is_found;
}

bool names_readable_image(const std::string& file) {
  return read_extensions.contains(extension_of(file));
}

FolderIndex scan_folder(const fs::path& root, const std::set<std::string>& excluded,
                        const std::vector<std::string>& extensions) {
  FolderScan scan(root, excluded, extensions);
  scan.visit("");
  for (auto* names : {&scan.index.folders, &scan.index.images, &scan.index.unknown})
    std::ranges::sort(*names);
  return std::move(scan.index);
}

}  // namespace stretto::data
