#include "core/check.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "stores/contract.h"
#include "testing/faulty_proxy.h"
#include "testing/shards.h"

namespace stretto::testing {
namespace {

using data::ObjectStore;

void write_photos_to(const std::string& uri) {
  write_numbered({.out = uri, .hashes = {"xxh64"}}, 20, 16, 0, 40);  // 77 kB in each shard.
}

/// With a quarter of the dataset's size for a cache, and one fault after another.
void check_training_through(FaultyProxy& proxy, Server& server, const std::string& uri,
                            bool is_http) {
  const TempDir directory;
  write_photos_to(directory / "local");
  const data::StreamingOptions options{.remote = uri,
                                       .local = directory / "cache",
                                       .cache_limit = bytes_below(directory / "local") / 4,
                                       .shuffle_block_size = 32,
                                       .download_timeout = 1.5};
  const Messages messages;
  std::jthread restarting;
  const Doubles losses = losses_from(options, [&](int64_t batch) {
    if (batch == 1) proxy.cuts = 3;
    if (batch == 8 && is_http) proxy.refusals = 3;
    if (batch == 12) proxy.stalls = 1;
    if (batch != 24) return;
    server.stop();
    // A child dies with the thread that started it.
    restarting = std::jthread([&](const std::stop_token& stop) {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      server.start();
      while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    });
  });
  CHECK(losses == losses_from({.local = directory / "local", .shuffle_block_size = 32}));
  CHECK(proxy.cuts + proxy.refusals + proxy.stalls == 0);
  CHECK_MENTIONS(messages.text, "trying again");
}

constexpr int64_t large_bytes = 12 << 20;

/// Cut three times, and yet what is sent twice is only what SFTP had asked for in advance.
void check_resumes(FaultyProxy& proxy, const std::string& uri, const std::string& content) {
  proxy.patience = large_bytes / 4;
  proxy.cuts = 3;
  proxy.bytes = 0;
  CHECK((ObjectStore(uri, {.attempts = 2}).read("", large_bytes) == content));
  CHECK(proxy.cuts == 0);
  CHECK(proxy.bytes < large_bytes + (uri.starts_with("sftp") ? 3'500'000 : 500'000));
  proxy.patience = 40'000;
}

void check_refused_at_once(const std::string& uri, const std::string& reason) {
  const TempDir cache;
  const Messages messages;
  const std::string message =
      message_of<UsageError>([&] { ids_of({.remote = uri, .local = cache.path()}); });
  CHECK_MENTIONS(message, uri + "/index.json", reason);
  CHECK(message.find("hidden") == std::string::npos);
  CHECK(messages.text.empty());  // It has not tried again.
}

void check_kill_and_empty_disk(const std::string& uri) {
  const fs::path program = fs::read_symlink("/proc/self/exe").parent_path() / "../bin/stretto";
  if (!fs::exists(program)) return skip("the program has not been built");
  write_numbered({.out = uri + "/data"}, 12);
  const TempDir kept;
  const std::string recipe = kept.write("recipe.yaml", R"(
model: {resnet_cifar: {model_name: resnet_20}}
optimizers: {sgd: {lr: 0.01, momentum: 0.9}}
train_dataset: {mds: {crop_padding: 1}}
max_duration: 3ep
train_batch_size: 8
seed: 3
device: cpu
autoresume: true
save_interval: 4ba
save_num_checkpoints_to_keep: 2
)");
  const auto command = [&](const TempDir& disk, const std::string& folder) {
    return Strings{program,
                   "train",
                   "-f",
                   recipe,
                   "--run-dir",
                   disk / "run",
                   "save_folder=" + folder,
                   "train_dataset.mds.remote=" + uri + "/data",
                   "train_dataset.mds.local=" + disk / "cache"};
  };
  REQUIRE_MESSAGE(Process(command(kept, "here"), kept / "log").wait() == 0, kept.read("log"));

  const ObjectStore folder(uri + "/run");
  {
    const TempDir lost;
    const Process killed(command(lost, uri + "/run"), lost / "log");
    for (const Stopwatch clock; !folder.size("latest-rank0.safetensors.symlink");)
      REQUIRE_MESSAGE(clock.seconds() < 120, lost.read("log"));
  }
  const TempDir fresh;
  CHECK(Process(command(fresh, uri + "/run"), fresh / "log").wait() == 0);
  CHECK_MENTIONS(fresh.read("log"), "resuming from " + uri + "/run/ep", "epoch 3/3");
  CHECK((fresh.read("run/weights.safetensors") == kept.read("run/weights.safetensors")));
  CHECK(folder.list().size() == 3);
}

}  // namespace

TEST_CASE("S3, on SeaweedFS") {
  if (S3Server::is_missing()) return;
  S3Server server;
  check_store("s3://bucket/a folder");
  {
    const Variable endpoint("GCS_ENDPOINT_URL", loopback_url(server.port));
    const Variable key("GCS_KEY", S3Server::key);
    const Variable secret("GCS_SECRET", S3Server::secret);
    check_store("gs://bucket/by hmac");
  }
  const ObjectStore many("s3://bucket/many");
  for (int i = 0; i < 1003; ++i) many.write(std::to_string(i), "");
  CHECK(many.list().size() == 1003);

  check_refused_at_once("s3://nowhere/data", "no bucket 'nowhere'");
  check_refused_at_once("s3://bucket/nothing", "no such object");
  {
    const Variable wrong("AWS_SECRET_ACCESS_KEY", "hidden, and wrong");
    check_refused_at_once("s3://bucket/data", "credentials from the environment are wrong");
  }
  {
    const Variable id("AWS_ACCESS_KEY_ID", "");
    const Variable secret("AWS_SECRET_ACCESS_KEY", "");
    check_refused_at_once("s3://bucket/data", "set AWS_ACCESS_KEY_ID");
  }
  check_kill_and_empty_disk("s3://bucket/killed");

  FaultyProxy proxy(server.port);
  const Variable through("S3_ENDPOINT_URL", loopback_url(proxy.port));
  const std::string large = noise_of(large_bytes);
  proxy.cuts = 1;
  ObjectStore("s3://bucket").write("large", large);
  check_resumes(proxy, "s3://bucket/large", large);
  write_photos_to("s3://bucket/data");
  check_training_through(proxy, server, "s3://bucket/data", true);
}

TEST_CASE("SFTP, on OpenSSH") {
  if (SshServer::is_missing()) return;
  SshServer server;
  check_store(server.uri() + "/new");
  check_refused_at_once(server.uri() + "/nothing", "no such file");
  {
    const Variable stranger("STRETTO_SFTP_KEY_FILE", server.make_key("locked", "hidden words"));
    const Variable passphrase("STRETTO_SFTP_PASSPHRASE", "hidden words");
    check_refused_at_once(server.uri(), "does not let");
    server.directory.write("authorized",
                           server.directory.read("key.pub") + server.directory.read("locked.pub"));
    CHECK(ObjectStore(server.uri()).list().empty());
  }
  const std::string impostor =
      fmt::format("[127.0.0.1]:{} {}", server.port, server.directory.read("key.pub"));
  const std::string known = server.directory.read("known_hosts");
  for (const std::string& file :
       {server.directory / "absent", server.directory.write("changed", impostor),
        server.directory.write("revoked", fmt::format("{0}@revoked {0}", known))}) {
    const Variable unknown("STRETTO_SFTP_KNOWN_HOSTS_FILE", file);
    check_refused_at_once(server.uri(), "the server's key");
  }
  {
    // As Debian's ssh keeps it, with another server's key of another type first.
    const std::string other = server.make_key("other", "", "ecdsa");
    const std::string hashed =
        server.directory.write("hashed", "elsewhere " + read_file(other + ".pub", 1000) + known);
    REQUIRE(Process({"ssh-keygen", "-H", "-f", hashed}, server.directory / "log").wait() == 0);
    const std::string pattern = "# ours\r\n!x,[127.*]:* " + server.directory.read("host.pub");
    for (const std::string& file : {hashed, server.directory.write("pattern", pattern)}) {
      const Variable hosts("STRETTO_SFTP_KNOWN_HOSTS_FILE", file);
      CHECK(ObjectStore(server.uri()).list().empty());
    }
  }
  check_kill_and_empty_disk(server.uri() + "/killed");

  FaultyProxy proxy(server.port);
  server.trust(proxy.port);
  const std::string large = noise_of(large_bytes);
  proxy.cuts = 1;
  ObjectStore(server.uri(proxy.port)).write("large", large);
  check_resumes(proxy, server.uri(proxy.port) + "/large", large);
  write_photos_to(server.uri() + "/data");
  check_training_through(proxy, server, server.uri(proxy.port) + "/data", false);
}

TEST_CASE("HTTP and HTTPS, on nginx") {
  if (WebServer::is_missing()) return;
  WebServer server;
  write_photos_to(server.directory / "files/some data/é");
  const std::string secure = fmt::format("https://127.0.0.1:{}/some%20data", server.secure_port);
  check_refused_at_once(secure, "certificate");
  const Variable trusted("SSL_CERT_FILE", server.directory / "cert.pem");
  check_refused_at_once(secure, "404");
  const TempDir cache;
  const data::StreamingOptions options{
      .remote = secure + "?token=hidden", .local = cache.path(), .split = "é"};
  CHECK(epoch_of(ids_of(options), {.batch_size = 50}).size() == 320);
  CHECK_MENTIONS(server.directory.read("access.log"),
                 "/some%20data/%C3%A9/shard.00019.mds?token=hidden");
  CHECK(cache.read("é/.stretto-origin").find("hidden") == std::string::npos);
  CHECK_REFUSED(ObjectStore(secure).write("x", ""), "cannot be written");

  const std::string large = noise_of(large_bytes);
  server.directory.write("files/large", large);
  CHECK(ObjectStore(loopback_url(server.port) + "/moved").size("large") == std::ssize(large));
  FaultyProxy proxy(server.port);
  check_resumes(proxy, loopback_url(proxy.port) + "/large", large);
  check_training_through(proxy, server, loopback_url(proxy.port) + "/some%20data/%C3%A9", true);

  server.stop();
  const Messages messages;
  CHECK(epoch_of(ids_of(options), {.batch_size = 50}).size() == 320);
  CHECK_MENTIONS(messages.text, "going on with the index in");
}

TEST_CASE("a loader that is destroyed does not wait for a stalled download") {
  if (WebServer::is_missing()) return;
  const WebServer server;
  write_photos_to(server.directory / "files");
  FaultyProxy proxy(server.port);
  const TempDir cache;
  const auto loader = data::loader(
      ids_of({.remote = loopback_url(proxy.port), .local = cache.path(), .download_timeout = 1e5}),
      {.batch_size = 16});
  data::SampleRandom random(0);
  loader->dataset()->get(0, random);
  proxy.stalls = 1000;
  CHECK(loader->batch(0, 0).inputs.numel() == 16);
  while (proxy.stalls == 1000) std::this_thread::yield();
}

}  // namespace stretto::testing

/// Older libcurls leak an SSH session that they cannot shut down, with its copy of the home
/// folder's name: https://github.com/curl/curl/pull/16656. Nothing of ours is allocated in these
/// two ways.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) const char* __lsan_default_suppressions() {
  return "leak:libssh2.so\nleak:__interceptor_strdup\n";
}
