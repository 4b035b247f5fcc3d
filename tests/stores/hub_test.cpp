#include "io/hub.h"

#include <atomic>

#include "core/files.h"
#include "io/digests.h"
#include "stretto/tasks/generation.h"
#include "testing/checks.h"
#include "testing/http_server.h"
#include "testing/shell.h"
#include "testing/tiny_decoder.h"

namespace stretto::testing {
namespace {

const std::string hub_commit(40, 'c');

/// Serves "me/tiny" as the hub does: small files through a redirect of its own, and weights from
/// another host.
class Hub {
 public:
  Hub() { write_tiny_chat_model(files); }

  int64_t downloads() const {
    return std::ranges::count(storage.requests(), "GET", &Request::method);
  }
  std::string in_cache(const std::string& name) const {
    return home / ("hub/models--me--tiny/" + name);
  }

  TempDir files;
  TempDir home;
  std::atomic<int64_t> most_per_reply = INT64_MAX;
  std::atomic<bool> spoils_weights = false;
  std::atomic<bool> is_down = false;
  HttpServer storage{[this](const Request& request) { return weights_for(request); }};
  HttpServer server{[this](const Request& request) { return answer(request); }};

 private:
  Reply weights_for(const Request& request) const {
    std::string bytes = files.read("model.safetensors");
    if (spoils_weights) bytes.back() ^= 1;
    const std::string rest =
        bytes.substr(request.range.empty() ? 0 : std::stoul(request.range.substr(6)));
    const std::string sent = rest.substr(0, most_per_reply);
    return {request.range.empty() ? 200 : 206, sent, std::ssize(rest) - std::ssize(sent)};
  }

  Reply answer(const Request& request) const {
    const std::string name = request.path.substr(request.path.rfind('/') + 1);
    if (is_down) return {503};
    if (request.path.starts_with("/small/")) return {200, files.read(name)};
    if (!request.path.starts_with("/me/tiny")) return {401};
    if (!fs::exists(files / name)) return {404};
    const std::string bytes = files.read(name);
    const std::string size = std::to_string(bytes.size());
    const bool is_large = name == "model.safetensors";
    const std::string digest = is_large ? data::hex_digest("sha256", bytes)
                                        : data::hex_digest("sha1", "blob " + size + '\0' + bytes);
    return {.status = is_large ? 302 : 307,
            .headers = "Location: " + (is_large ? storage.url + "/signed" : "/small/" + name) +
                       "\r\nX-Repo-Commit: " + hub_commit + "\r\nX-Linked-Etag: \"" + digest +
                       "\"\r\n" + (is_large ? "X-Linked-Size: " + size + "\r\n" : "")};
  }

  Variable endpoint_{"HF_ENDPOINT", server.url + "/"};
  Variable home_{"HF_HOME", home.path()};
  Variable cache_{"HF_HUB_CACHE", ""};
  Variable token_{"HF_TOKEN", "hf_secret"};
  Variable online_{"HF_HUB_OFFLINE", "0"};
};

Integers answer_of(const std::string& model) {
  return TextGenerator({.load_path = model}).chat({{"user", "a"}}, {.max_tokens = 3}).tokens;
}

}  // namespace

TEST_CASE("a model comes from the hub once, into the standard cache, and the token stays there") {
  if (skips_for_want_of_curl()) return;
  Hub hub;
  const Integers expected = answer_of(hub.files.path());
  CHECK(answer_of("me/tiny") == expected);
  CHECK(read_file(hub.in_cache("refs/main"), 100) == hub_commit);
  CHECK(fs::read_symlink(hub.in_cache("snapshots/" + hub_commit + "/model.safetensors")) ==
        "../../blobs/" + data::hex_digest("sha256", hub.files.read("model.safetensors")));
  for (const Request& request : hub.server.requests())
    CHECK(request.authorization == "Bearer hf_secret");
  CHECK((hub.downloads() == 1 && hub.storage.requests().at(0).authorization.empty()));

  const size_t asked = hub.server.requests().size();
  CHECK(answer_of("me/tiny@" + hub_commit) == expected);
  CHECK(hub.server.requests().size() == asked + 2);
  hub.is_down = true;
  CHECK(answer_of("me/tiny") == expected);
  const size_t before_offline = hub.server.requests().size();
  const Variable offline("HF_HUB_OFFLINE", "1");
  CHECK(answer_of("me/tiny") == expected);
  CHECK_REFUSED(answer_of("me/other"), "no folder me/other", "HF_HUB_OFFLINE");
  CHECK((hub.server.requests().size() == before_offline && hub.downloads() == 1));
}

TEST_CASE("a run from a name on the hub records its commit, and finds its base again") {
  if (skips_for_want_of_curl()) return;
  const Hub hub;
  const Shell shell;
  shell.directory.write("chats.txt", R"({"prompt": "a", "completion": "b"})");
  const Outcome trained = shell.run(
      {"finetune", "-m", "me/tiny", "--datadir", "chats.txt", "--run-dir", "run", "device=cpu"});
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  CHECK_MENTIONS(trained.err, "1 conversations");
  CHECK_MENTIONS(shell.directory.read("run/config.yaml"), "me/tiny@" + hub_commit);
  const Integers expected = answer_of("run");
  fs::create_directory("me");
  fs::remove_all(hub.in_cache(""));
  CHECK(answer_of("run") == expected);

  // The hub now has only the adapters, and the base is in the cache.
  REQUIRE(shell.run({"export", "-m", "run", "--format", "peft", "-o", "adapter"}).status == 0);
  fs::remove(hub.files / "config.json");
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors"})
    fs::copy(fs::path("adapter") / name, hub.files / name);
  CHECK(answer_of("me/tiny2@" + hub_commit) == expected);
}

TEST_CASE("a rank downloads a model that its host could not hold alone") {
  if (skips_for_want_of_curl()) return;
  const Hub hub;
  hub.files.write("config.json", R"({"model_type": "llama", "num_hidden_layers": 4000})");
  const Variable rank("RANK", "0");
  const Variable ranks("WORLD_SIZE", "8");
  const Variable first("MASTER_ADDR", "127.0.0.1");
  CHECK(tasks::ModelFolder("me/tiny").weight_files().size() == 1);
}

TEST_CASE("a download from the hub goes on where it broke, and is checked") {
  if (skips_for_want_of_curl()) return;
  Hub hub;
  const std::string config = hub.files.read("config.json");
  hub.files.write("config.json", R"({"model_type": "llama", "num_hidden_layers": 4000})");
  CHECK_REFUSED(answer_of("me/tiny2"), "GB of memory");
  CHECK(hub.downloads() == 0);
  hub.files.write("config.json", config);

  hub.spoils_weights = true;
  CHECK_FAILS(answer_of("me/tiny"), "model.safetensors of me/tiny", "checksum");
  CHECK_FALSE(fs::exists(hub.in_cache("snapshots/" + hub_commit + "/model.safetensors")));

  hub.spoils_weights = false;
  const std::string weights = hub.files.read("model.safetensors");
  write_file(hub.in_cache("blobs/" + data::hex_digest("sha256", weights) + ".incomplete"),
             weights.substr(0, 1000));
  hub.most_per_reply = std::ssize(weights) / 2;
  CHECK(answer_of("me/tiny") == answer_of(hub.files.path()));
  CHECK((hub.downloads() == 3 && hub.storage.requests().at(1).range == "bytes=1000-"));
}

TEST_CASE("only what cannot be a path is looked for on the hub") {
  if (skips_for_want_of_curl()) return;
  const Hub hub;
  CHECK_REFUSED(answer_of("me/private"), "no folder me/private", "401", "HF_TOKEN");
  CHECK_REFUSED(answer_of("me/tiny@../../x"), "is not a revision");
  CHECK_REFUSED(data::HubModel("me/tiny").fetch("../x"), "not in its folder");
  const fs::path before = fs::current_path();
  fs::current_path(hub.home.path());
  for (const char* path :
       {"hub/typo", "a/b/c", "./a", "/a", "~/a", "a", "a/b.safetensors", "a/", "a b/c"})
    CHECK_FALSE(data::names_hub_model(path));
  fs::current_path(before);
}

}  // namespace stretto::testing
