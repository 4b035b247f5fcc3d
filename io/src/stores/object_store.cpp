#include "stretto/io/object_store.h"

#include <fcntl.h>

#include "core/check.h"
#include "io/descriptor.h"
#include "io/free_space.h"
#include "io/http.h"
#include "io/uri.h"
#include "stores/backend.h"

namespace stretto::data {
namespace {

Location location_of(const std::string& uri) {
  const size_t mark = uri.find("://");
  const size_t slash = std::min(uri.find('/', mark + 3), uri.size());
  Location location{lowercase(uri.substr(0, mark)), uri.substr(mark + 3, slash - mark - 3)};
  const std::vector<std::string> schemes{"azure", "file", "gs", "http", "https", "s3", "sftp"};
  require<UsageError>(std::ranges::count(schemes, location.scheme) > 0,
                      "there is no store for {}; the schemes are {}",
                      in_quotes(location.scheme + "://"), join(schemes));
  // A password may have a slash in it. None of these messages may show it.
  const size_t colon = location.host.find(':');
  const bool has_port =
      location.scheme == "sftp" &&
      (location.host.find('[') < colon ||
       location.host.find_first_not_of("0123456789", colon + 1) == std::string::npos);
  require<UsageError>(colon == std::string::npos || has_port,
                      "a {}:// URI cannot hold a password or a key; credentials come from the "
                      "environment",
                      location.scheme);
  require<UsageError>(location.scheme != "azure" || uri.find('?') == std::string::npos,
                      "an azure:// URI cannot hold a token; put it in AZURE_STORAGE_SAS_TOKEN");
  require<UsageError>(uri == without_secrets(uri),
                      "a {}:// URI cannot hold a key or a query; credentials come from the "
                      "environment",
                      location.scheme);
  require<UsageError>(
      !location.host.empty() && location.host.find_first_of("?#\\ ") == std::string::npos,
      "a {}:// URI needs the name of a bucket or a host next", location.scheme);
  for (const std::string& step : split(uri.substr(slash), '/')) {
    if (!step.empty() && step != ".") location.path = location.key(step);
  }
  require<UsageError>(location.path.empty() || is_safe_name(location.path),
                      "{} has \"..\" or a control character in it", in_quotes(uri));
  return location;
}

BackendPtr backend_at(const std::string& uri, const StoreOptions& options) {
  require<UsageError>(!uri.empty(), "a store needs a path or a URI");
  require<UsageError>(options.attempts >= 1 && options.stall_timeout > 0 && options.part_bytes >= 1,
                      "a store's attempts, stall_timeout and part_bytes must be positive");
  if (const auto path = local_path_of(uri)) return local_store(*path);
  if (is_http_url(lowercase(uri))) return http_store(uri, options);
  const Location location = location_of(uri);
  if (location.scheme == "azure") return azure_store(location, options);
  return location.scheme == "sftp" ? sftp_store(location, options) : s3_store(location, options);
}

std::string checked_name(const std::string& name) {
  require<UsageError>(name.empty() || is_safe_name(name),
                      "{} is not a relative path that stays within its store", in_quotes(name));
  return name;
}

}  // namespace

ObjectStore::ObjectStore(const std::string& uri, const StoreOptions& options)
    : backend_(backend_at(uri, options)) {}

std::string ObjectStore::uri(const std::string& name) const { return backend_->uri(name); }

std::optional<int64_t> ObjectStore::size(const std::string& name) const {
  return backend_->size(checked_name(name));
}

std::optional<int64_t> ObjectStore::modified(const std::string& name) const {
  return backend_->modified(checked_name(name));
}

std::vector<StoredObject> ObjectStore::list(int64_t most) const {
  std::vector<StoredObject> objects = backend_->list(most);
  // Among them are the markers that some tools leave for folders.
  std::erase_if(objects, [](const StoredObject& object) { return !is_safe_name(object.name); });
  std::ranges::sort(objects, {}, &StoredObject::name);
  return objects;
}

void ObjectStore::read(const std::string& name, const Receiver& receive) const {
  backend_->read(checked_name(name), receive);
}

std::string ObjectStore::read(const std::string& name, int64_t most_bytes) const {
  std::string bytes;
  read(name, [&](std::string_view piece, int64_t size) {
    require(std::max(size, std::ssize(bytes) + std::ssize(piece)) <= most_bytes,
            "{} is longer than {} bytes", uri(name), most_bytes);
    if (bytes.empty() && size > 0) bytes.reserve(size);
    bytes += piece;
    return true;
  });
  return bytes;
}

void ObjectStore::download(const std::string& name, const std::filesystem::path& file) const {
  AtomicFile destination(file);
  DownloadRoom room("download " + uri(name), expand_home(file));
  read(name, [&](std::string_view piece, int64_t size) {
    room.admit(std::ssize(piece), size);
    destination.write(piece);
    return true;
  });
  destination.commit();
}

void ObjectStore::write(const std::string& name, std::string_view bytes) const {
  backend_->write(checked_name(name), bytes);
}

void ObjectStore::upload(const std::string& name, const std::filesystem::path& file) const {
  const std::optional<Descriptor> source = Descriptor::open(expand_home(file), O_RDONLY);
  if (!source) fail<UsageError>("cannot upload {}: there is no such file", file.string());
  write(name, source->map().bytes);
}

void ObjectStore::remove(const std::string& name) const { backend_->remove(checked_name(name)); }

}  // namespace stretto::data
