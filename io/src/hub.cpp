#include "io/hub.h"

#include <fcntl.h>

#include <algorithm>

#include "core/check.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "io/cancellation.h"
#include "io/descriptor.h"
#include "io/digests.h"
#include "io/free_space.h"
#include "io/uri.h"

namespace stretto::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t sha1_digits = 40;
constexpr size_t sha256_digits = 64;
constexpr int hub_attempts = 4;

bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool is_hub_word(const std::string& word) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !word.empty() && word[0] != '.' && word[0] != '-' && std::ranges::all_of(word, fits);
}

fs::path hub_home() {
  return expand_home(
      environment("HF_HOME", environment("XDG_CACHE_HOME", "~/.cache") + "/huggingface"));
}

std::string hub_endpoint() {
  std::string endpoint = environment("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

bool is_hub_offline() {
  const std::string value = lowercase(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// Empty if there is no such file.
std::string word_in(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) ? std::string(trimmed(read_file(file, 1 << 16))) : "";
}

std::string hub_token() {
  return environment("HF_TOKEN",
                     word_in(expand_home(environment("HF_TOKEN_PATH", hub_home() / "token"))));
}

/// Its scheme, host and port.
std::string origin_of_url(const std::string& url) {
  return lowercase(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

/// The hub names a large file by its SHA-256, and any other as Git does.
bool has_digest(std::string_view bytes, const std::string& digest) {
  if (digest.size() == sha256_digits) return hex_digest("sha256", bytes) == digest;
  return hex_digest("sha1", fmt::format("blob {}{}{}", bytes.size(), '\0', bytes)) == digest;
}

}  // namespace

struct HubModel::Remote {
  HttpReply reply;
  std::string commit{};
  std::string digest{};
  int64_t bytes = -1;

  bool exists() const { return reply.succeeded() || !reply.redirect.empty(); }
};

bool names_hub_model(const std::string& path) {
  const std::vector<std::string> words = split(path.substr(0, path.find('@')), '/');
  std::error_code ignored;
  // A mistyped path is likelier than a name, unless that has a commit.
  const bool has_commit = is_hexadecimal(path.substr(path.find('@') + 1), sha1_digits);
  return words.size() == 2 && std::ranges::all_of(words, is_hub_word) &&
         words[1].find(".safetensors") == std::string::npos &&
         !fs::exists(has_commit ? path : words[0], ignored);
}

HubModel::HubModel(const std::string& name) : repository_(name.substr(0, name.find('@'))) {
  const std::string revision = name == repository_ ? "main" : name.substr(repository_.size() + 1);
  require<UsageError>(is_safe_name(revision), "{} is not a revision", in_quotes(revision));
  cache_ = expand_home(environment("HF_HUB_CACHE", hub_home() / "hub")) /
           ("models--" + join(split(repository_, '/'), "--"));
  const fs::path reference = cache_ / "refs" / revision;
  commit_ = is_hexadecimal(revision, sha1_digits) ? revision : word_in(reference);
  const bool is_cached = is_hexadecimal(commit_, sha1_digits) && fs::is_directory(folder());
  if (is_hub_offline()) {
    require<UsageError>(is_cached, "there is no folder {}, and HF_HUB_OFFLINE forbids a download",
                        name);
    return;
  }

  client_.emplace("the model hub");
  Remote config = look_up(revision, "config.json");
  if (config.reply.status == 404) config = look_up(revision, "adapter_config.json");
  if (!config.exists() && is_cached && (config.reply.is_worth_retrying() || revision == commit_)) {
    inform("the hub does not give {}, so it comes from the cache", name);
    client_.reset();
    return;
  }
  require<UsageError>(config.exists(),
                      "there is no folder {}, and {} has no such model with a config.json: {}{}",
                      name, without_secrets(hub_endpoint()), config.reply.failure(),
                      config.reply.status == 401 || config.reply.status == 403
                          ? "; a private or gated one needs HF_TOKEN"
                          : "");
  require(is_hexadecimal(config.commit, sha1_digits), "the hub names no commit for {}", name);
  if (commit_ != config.commit && revision != config.commit) write_file(reference, config.commit);
  commit_ = config.commit;
}

std::string HubModel::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", hub_endpoint(), repository_,
                     url_encoded(revision, false), url_encoded(file));
}

HttpReply HubModel::send(HttpRequest request, bool leaves_hub) {
  constexpr int most_redirects = 10;
  if (!client_) fail("the hub is not to be asked");
  const std::string hub = origin_of_url(hub_endpoint());
  const std::string token = hub_token();
  request.is_abandoned = [] { return worker_stop.stop_requested(); };
  std::map<std::string, std::string> of_hub;
  for (int redirects = 0;; ++redirects) {
    request.headers.clear();
    if (!token.empty() && origin_of_url(request.url) == hub)
      request.headers.push_back("Authorization: Bearer " + token);
    HttpReply reply = client_->send(request);
    throw_if_cancelled();
    std::erase_if(of_hub, [](const auto& header) { return !header.first.starts_with("x-"); });
    reply.headers.merge(of_hub);
    if (reply.redirect.empty() || (!leaves_hub && origin_of_url(reply.redirect) != hub))
      return reply;
    require(redirects < most_redirects, "the hub redirects {} for ever", repository_);
    require(reply.redirect.starts_with("https:") ||
                (hub.starts_with("http:") && is_http_url(reply.redirect)),
            "the hub redirects {} to an address that is not secure", repository_);
    of_hub = std::move(reply.headers);
    request.url = reply.redirect;
  }
}

HubModel::Remote HubModel::look_up(const std::string& revision, const std::string& file) {
  constexpr double patience_seconds = 10;
  const HttpRequest request{
      .url = url_of(revision, file), .method = "HEAD", .timeout = patience_seconds};
  Remote remote{send(request, false)};
  for (int attempt = 1;
       remote.reply.status != 0 && remote.reply.is_worth_retrying() && attempt < hub_attempts;
       ++attempt) {
    sleep_unless_cancelled(0.1 * attempt * attempt);
    remote.reply = send(request, false);
  }
  const HttpReply& reply = remote.reply;
  remote.commit = reply.header("x-repo-commit");
  remote.digest = reply.header(reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (remote.digest.starts_with("W/")) remote.digest.erase(0, 2);
  std::erase(remote.digest, '"');
  const std::optional<double> linked = parse_number(reply.header("x-linked-size"));
  remote.bytes = linked && *linked >= 0 && *linked < 0x1p53 ? static_cast<int64_t>(*linked)
                 : reply.succeeded()                        ? reply.length
                                                            : -1;
  return remote;
}

bool HubModel::fetch(const std::string& file) {
  require<UsageError>(is_safe_name(file), "{} names the file {}, which is not in its folder",
                      repository_, in_quotes(file));
  const fs::path absence = cache_ / ".no_exist" / commit_ / file;
  if (fs::exists(folder() / file)) return true;
  if (fs::exists(absence) || !client_) return false;

  const Remote remote = look_up(commit_, file);
  if (remote.reply.status == 404) {
    write_file(absence, "");
    return false;
  }
  require(remote.exists(), "cannot look up {} of {}: {}", file, repository_,
          remote.reply.failure());
  require(
      is_hexadecimal(remote.digest, sha1_digits) || is_hexadecimal(remote.digest, sha256_digits),
      "the hub gives no checksum for {} of {}", file, repository_);
  const Descriptor lock = Descriptor::create(cache_.parent_path() / ".locks" / cache_.filename() /
                                             (remote.digest + ".lock"));
  const fs::path blob = cache_ / "blobs" / remote.digest;
  for (bool has_said = false; !fs::exists(blob) && !lock.try_lock(Descriptor::Lock::exclusive);
       has_said = true) {
    if (!has_said) inform("waiting for another process to download {} of {}", file, repository_);
    sleep_unless_cancelled(0.1);
  }
  if (!fs::exists(blob)) download(file, remote, blob);
  const fs::path place = (folder() / file).parent_path();
  make_directories(place);
  replace_atomically(folder() / file, [&](const fs::path& link) {
    fs::create_symlink(blob.lexically_relative(place), link);
  });
  return true;
}

void HubModel::download(const std::string& file, const Remote& remote, const fs::path& blob) {
  constexpr double seconds_between_notes = 2;
  const std::string what = fmt::format("{} of {}", file, repository_);
  const fs::path partial_name = blob.string() + ".incomplete";
  Descriptor partial = Descriptor::create(partial_name);
  int64_t received = partial.status().st_size;
  Stopwatch since_note;
  DownloadRoom room("download " + what, blob);
  const auto start = [&](const HttpReply& head) {
    if (head.status != 206) partial.resize(received = 0);  // The server sends it all again.
  };
  const auto receive = [&](std::string_view piece, int64_t length) {
    require(remote.bytes < 0 || received + std::ssize(piece) <= remote.bytes,
            "cannot download {}: it is longer than the hub says", what);
    room.admit(std::ssize(piece), length);
    partial.write_at(std::exchange(received, received + std::ssize(piece)), piece);
    if (since_note.seconds() < seconds_between_notes) return;
    since_note.lap();
    inform("downloading {}: {} of {} MB", what, received / 1'000'000, remote.bytes / 1'000'000);
  };

  inform("downloading {}", what);
  // Only an attempt that brings nothing counts as a failure.
  for (int failures = 0; remote.bytes < 0 || received < remote.bytes;) {
    const int64_t before = received;
    const HttpReply reply =
        send({.url = url_of(commit_, file), .offset = received, .receive = receive, .start = start},
             true);
    if (reply.succeeded() || reply.status == 416) break;
    failures += received > before ? 0 : 1;
    require(reply.is_worth_retrying() && failures < hub_attempts,
            "cannot download {}: {}; the next try goes on from there", what, reply.failure());
    sleep_unless_cancelled(0.1 * failures * failures);
  }
  if (!has_digest(received > 0 ? partial.map().bytes : "", remote.digest)) {
    fs::remove(partial_name);
    fail("{} does not have the checksum that the hub gives, so it was discarded", what);
  }
  partial.sync();
  partial.rename(blob);
}

}  // namespace stretto::data
