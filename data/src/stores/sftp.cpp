#include <pwd.h>
#include <unistd.h>

#include <array>
#include <random>
#include <sstream>

#include "stores/backend.h"
#include "stores/credentials.h"
#include "stores/names.h"
#include "stores/session.h"
#include "support/check.h"

namespace stretto::data {
namespace {

constexpr int deepest_folder = 32;

std::string login_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : environment("USER");
}

SshKeys keys_of_environment() {
  std::error_code ignored;
  std::string key = first_variable({"STRETTO_SFTP_KEY_FILE", "COMPOSER_SFTP_KEY_FILE"});
  require<UsageError>(key.empty() || std::filesystem::is_regular_file(expand_home(key), ignored),
                      "there is no key file {}", key);
  for (const char* usual : {"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}) {
    if (key.empty() && std::filesystem::exists(expand_home(usual), ignored)) key = usual;
  }
  return {expand_home(key).string(), environment("STRETTO_SFTP_PASSPHRASE"),
          expand_home(
              first_variable({"STRETTO_SFTP_KNOWN_HOSTS_FILE", "COMPOSER_SFTP_KNOWN_HOSTS_FILE"},
                             "~/.ssh/known_hosts"))
              .string()};
}

struct ListedFile {
  char type;
  int64_t bytes;
  std::string name;
};

/// From a line as `ls -l` writes it, which is all that libcurl gives.
std::optional<ListedFile> parse_listed(const std::string& line) {
  std::istringstream stream(line);
  std::array<std::string, 8> fields;
  for (std::string& field : fields) stream >> field;
  std::string name;
  stream.ignore();
  std::getline(stream, name);
  const std::optional<double> bytes = parse_number(fields[4]);
  if (!bytes || *bytes < 0 || *bytes > 0x1p53) return std::nullopt;
  if (line[0] == 'l') name = name.substr(0, name.find(" -> "));
  return ListedFile{line[0], static_cast<int64_t>(*bytes), name};
}

/// sftp://[USER@]HOST[:PORT]/PATH, where a path that starts with ~/ is in the home directory.
class SftpStore : public ObjectStore::Backend {
 public:
  SftpStore(const Location& location, const StoreOptions& options)
      : location_(location), keys_(keys_of_environment()), session_(location.uri(""), options) {
    const size_t at = location.host.rfind('@');
    user_ = at == std::string::npos ? login_name() : location.host.substr(0, at);
    server_ = location.host.substr(at + 1);
  }

  std::string uri(const std::string& name) const override { return location_.uri(name); }

  std::optional<int64_t> size(const std::string& name) override {
    const HttpReply reply = session_.send(call_for("find", name, request_for(name, "HEAD")));
    if (reply.status == 404) return std::nullopt;
    check(reply, "find", name);
    return std::max<int64_t>(reply.length, 0);
  }

  std::vector<StoredObject> list(int64_t most) override {
    std::vector<StoredObject> objects;
    list_folder("", most, objects);
    return objects;
  }

  void read(const std::string& name, const ObjectStore::Receiver& receive) override {
    check(session_.download(call_for("read", name, request_for(name, "GET")), receive), "read",
          name);
  }

  // This protocol's rename replaces nothing, so an old file goes just before.
  void write(const std::string& name, std::string_view bytes) override {
    const std::string partial =
        fmt::format("{}.{:x}{}", name, std::random_device()(), partial_suffix);
    HttpRequest request = request_for(partial, "PUT");
    request.body = bytes;
    request.commands_after = {fmt::format("*rm {}", quoted(name)),
                              fmt::format("rename {} {}", quoted(partial), quoted(name))};
    check(session_.send(call_for("write", name, request)), "write", name);
  }

  void remove(const std::string& name) override {
    HttpRequest request = request_for(name, "HEAD");
    request.commands_after = {fmt::format("rm {}", quoted(name))};
    const HttpReply reply = session_.send(call_for("delete", name, request));
    if (reply.status != 404) check(reply, "delete", name);
  }

 private:
  /// `folder` is empty, or ends in a slash.
  void list_folder(const std::string& folder, int64_t most, std::vector<StoredObject>& objects) {
    HttpRequest request = request_for(folder, "GET");
    if (!request.url.ends_with('/')) request.url += '/';
    const HttpReply reply = session_.send(call_for("list", folder, request));
    if (reply.status == 404) return;
    check(reply, "list", folder);
    for (const std::string& line : split(reply.body, '\n')) {
      const std::optional<ListedFile> file = parse_listed(line);
      if (!file || !is_safe_name(file->name) || is_partial(file->name)) continue;
      if (std::ssize(objects) >= most) return;
      if (file->type != 'd') objects.push_back({folder + file->name, file->bytes});
      if (file->type == 'd' && std::ranges::count(folder, '/') < deepest_folder)
        list_folder(folder + file->name + "/", most, objects);
    }
  }

  HttpRequest request_for(const std::string& name, const char* method) const {
    return {.url = fmt::format("sftp://{}/{}", server_, url_encoded(location_.key(name))),
            .user = user_,
            .method = method,
            .ssh = keys_};
  }

  Call call_for(const char* verb, const std::string& name, const HttpRequest& request) const {
    return {fmt::format("{} {}", verb, uri(name)), [request] { return request; }};
  }

  /// As one word of a command. The server starts in the home directory.
  std::string quoted(const std::string& name) const {
    const std::string key = location_.key(name);
    std::string word = "\"";
    for (const char letter : key.starts_with("~/") ? key.substr(2) : "/" + key) {
      if (letter == '"' || letter == '\\') word += '\\';
      word += letter;
    }
    return word + '"';
  }

  void check(const HttpReply& reply, const char* verb, const std::string& name) const {
    if (reply.succeeded()) return;
    const std::string reason =
        reply.status == 404 ? "there is no such file"
        : reply.status == 401
            ? fmt::format(
                  "the server does not let {} in with {}; see STRETTO_SFTP_KEY_FILE and "
                  "STRETTO_SFTP_PASSPHRASE",
                  in_quotes(user_), keys_.key_file.empty() ? "no key file" : keys_.key_file)
        : reply.is_untrusted
            ? fmt::format(
                  "the server's key is not the one in {}, or is missing there; connect once "
                  "with ssh, and check it",
                  keys_.known_hosts)
            : reply.body;
    fail<UsageError>("cannot {} {}: {}", verb, uri(name), reason);
  }

  Location location_;
  SshKeys keys_;
  std::string user_;
  std::string server_;
  Session session_;
};

}  // namespace

BackendPtr sftp_store(const Location& location, const StoreOptions& options) {
  return std::make_shared<SftpStore>(location, options);
}

}  // namespace stretto::data
