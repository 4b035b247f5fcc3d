#include "testing/archives.h"

#include <archive.h>
#include <archive_entry.h>

#include "core/check.h"
#include "core/files.h"

namespace stretto::testing {

void write_archive(const std::string& path, const std::map<std::string, std::string>& members) {
  make_directories(std::filesystem::path(path).parent_path());
  archive* writer = archive_write_new();
  archive_write_set_bytes_in_last_block(writer, 1);
  if (path.ends_with(".tar.gz") || path.ends_with(".zip")) {
    archive_write_set_format_filter_by_ext(writer, path.c_str());
  } else {
    archive_write_set_format_raw(writer);
    archive_write_add_filter_gzip(writer);
  }
  require(archive_write_open_filename(writer, path.c_str()) == ARCHIVE_OK, "cannot write {}", path);
  for (const auto& [name, content] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_size(entry, std::ssize(content));
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_write_header(writer, entry);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
}

}  // namespace stretto::testing
