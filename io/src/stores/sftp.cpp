#include <pwd.h>
#include <unistd.h>

#include <array>
#include <random>
#include <sstream>

#include "core/check.h"
#include "io/uri.h"
#include "stores/backend.h"
#include "stores/bucket_settings.h"
#include "stores/known_hosts.h"
#include "stores/session.h"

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
  return {expand_home(key).string(), environment("STRETTO_SFTP_PASSPHRASE")};
}

std::vector<std::string> files_of_known_hosts() {
  const std::string given =
      first_variable({"STRETTO_SFTP_KNOWN_HOSTS_FILE", "COMPOSER_SFTP_KNOWN_HOSTS_FILE"});
  if (!given.empty()) return {expand_home(given).string()};
  return {expand_home("~/.ssh/known_hosts").string(), "/etc/ssh/ssh_known_hosts"};
}

struct ListedFile {
  char type;
  int64_t bytes;
  std::string name;
};

/// From a line as `ls -l` writes it, which is all that libcurl gives. The names of the owner and
/// the group may have spaces, so the size is the number before the date.
std::optional<ListedFile> parse_listed(const std::string& line) {
  const auto is_made_of = [](const std::string& word, const char* letters) {
    return !word.empty() && word.size() < 16 &&
           word.find_first_not_of(letters) == std::string::npos;
  };
  std::istringstream stream(line);
  std::array<std::string, 4> last;  // The size, the month, the day, and the time or the year.
  for (std::string word; stream >> word;) {
    last = {last[1], last[2], last[3], word};
    if (!is_made_of(last[0], "0123456789") || is_made_of(last[1], "0123456789") ||
        !is_made_of(last[2], "0123456789") || !is_made_of(last[3], "0123456789:") ||
        last[3].size() < 4 || last[1].size() != 3)
      continue;
    std::string name;
    std::getline(stream.ignore(), name);
    if (line[0] == 'l') name = name.substr(0, name.find(" -> "));
    return ListedFile{line[0], std::stoll(last[0]), name};
  }
  return std::nullopt;
}

/// sftp://[USER@]HOST[:PORT]/PATH, where a path that starts with ~/ is in the home directory.
class SftpStore : public ObjectStore::Backend {
 public:
  SftpStore(const Location& location, const StoreOptions& options)
      : location_(location),
        server_(location.host.substr(location.host.rfind('@') + 1)),
        user_(server_ == location.host ? login_name()
                                       : location.host.substr(0, location.host.rfind('@'))),
        known_hosts_(files_of_known_hosts()),
        host_(server_, known_hosts_),
        keys_(keys_of_environment()),
        session_(location.uri(""), options) {
    keys_.known_hosts = host_.path();
  }

  std::string uri(const std::string& name) const override { return location_.uri(name); }

  std::optional<int64_t> size(const std::string& name) override {
    const HttpReply reply = session_.send(call_for("find", name, request_for(name, "HEAD")));
    if (reply.status == 404) return std::nullopt;
    check(reply, "find", name);
    return std::max<int64_t>(reply.length, 0);
  }

  std::optional<int64_t> modified(const std::string& name) override {
    return modified_in(session_.send(call_for("find", name, request_for(name, "HEAD"))));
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
      if (line.empty()) continue;
      const std::optional<ListedFile> file = parse_listed(line);
      // To pass over it would let the file be overwritten.
      if (!file)
        fail<UsageError>("cannot list {}: the server's line {} is not understood", uri(folder),
                         in_quotes(line));
      if (!is_safe_name(file->name)) continue;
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
    // A connection that breaks during the login looks like a refusal.
    return {
        fmt::format("{} {}", verb, uri(name)), [request] { return request; },
        [this](const HttpReply& reply) { return reply.status == 401 && session_.has_succeeded(); }};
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
                  known_hosts_.front())
            : reply.body;
    fail<UsageError>("cannot {} {}: {}", verb, uri(name), reason);
  }

  Location location_;
  std::string server_;
  std::string user_;
  std::vector<std::string> known_hosts_;
  KnownHost host_;
  SshKeys keys_;
  Session session_;
};

}  // namespace

BackendPtr sftp_store(const Location& location, const StoreOptions& options) {
  return std::make_shared<SftpStore>(location, options);
}

}  // namespace stretto::data
