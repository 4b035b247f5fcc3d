#include "testing/servers.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "core/check.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "stretto/io/object_store.h"
#include "testing/checks.h"
#include "testing/http_server.h"

namespace stretto::testing {
namespace {

constexpr uid_t nobody = 65534;

std::string installed(const std::string& path) {
  return STRETTO_SOURCE_DIR "/build/servers/" + path;
}

bool skips_for_want_of(const std::string& path, const std::string& remedy) {
  if (skips_for_want_of_curl()) return true;
  if (!fs::exists(installed(path))) skip("there is no " + installed(path) + "; " + remedy);
  return !fs::exists(installed(path));
}

sockaddr_in loopback_at(int port) {
  return {AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

void run_tool(const TempDir& directory, const Strings& command) {
  const int status = Process(command, directory / "tool.log").wait();
  REQUIRE_MESSAGE(status == 0, directory.read("tool.log"));
}

}  // namespace

Process::Process(const Strings& command, const std::string& log, bool drops_root) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  id_ = fork();
  if (id_ != 0) {
    setpgid(id_, id_);
    return;
  }
  setpgid(0, 0);
  const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  close_range(3, ~0U, 0);
  if (drops_root && geteuid() == 0 && (setgid(nobody) != 0 || setuid(nobody) != 0)) _exit(126);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execvp(words[0], words.data());
  _exit(127);
}

int Process::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Process::kill() {
  if (id_ <= 0) return;
  ::kill(-id_, SIGKILL);
  wait();
}

// Below those that the kernel gives out, so that none is taken before its server starts.
int free_port() {
  static int next = 10'000 + static_cast<int>(std::random_device()() % 200) * 100;
  while (true) {
    const sockaddr_in address = loopback_at(next++);
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    const bool is_free =
        bind(probe, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
    close(probe);
    if (is_free) return ntohs(address.sin_port);
  }
}

int connect_to(int port) {
  const sockaddr_in address = loopback_at(port);
  const int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0)
    return client;
  close(client);
  return -1;
}

bool Server::is_ready() const { return close(connect_to(port)) == 0; }

void Server::start() {
  variables_.emplace_front("no_proxy", "127.0.0.1");
  process_ = std::make_unique<Process>(command_, directory / "server.log", drops_root_);
  for (const Stopwatch clock; !is_ready();
       std::this_thread::sleep_for(std::chrono::milliseconds(50)))
    if (clock.seconds() > 60)
      fail("{} did not start: {}", command_[0], directory.read("server.log"));
}

bool S3Server::is_missing() {
  return skips_for_want_of("seaweedfs/bin/weed",
                           "scripts/install-servers fetches it if it finds micromamba");
}

S3Server::S3Server() {
  const std::string identities = directory.write(
      "s3.json",
      fmt::format(
          R"({{"identities": [{{"name": "tests", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{{"accessKey": "{}", "secretKey": "{}"}}]}}]}})",
          key, secret));
  command_ = {installed("seaweedfs/bin/weed"),
              "-logtostderr",
              "server",
              "-s3",
              "-ip=127.0.0.1",
              "-dir=" + directory.path().string(),
              "-s3.config=" + identities,
              fmt::format("-s3.port={}", port),
              "-s3.port.iceberg=0",
              "-master.telemetry=false",
              "-master.electionTimeout=200ms",
              "-master.heartbeatInterval=50ms",
              "-master.volumeSizeLimitMB=256",
              "-volume.max=64",
              "-volume.minFreeSpace=0",
              "-filer.localSocket=" + directory / "filer.sock",
              "-s3.localSocket=" + directory / "s3.sock"};
  for (const char* name : {"master.port", "master.port.grpc", "volume.port", "volume.port.grpc",
                           "filer.port", "filer.port.grpc", "s3.port.grpc"})
    command_.push_back(fmt::format("-{}={}", name, free_port()));
  for (const auto& [name, value] :
       std::map<std::string, std::string>{{"S3_ENDPOINT_URL", loopback_url(port)},
                                          {"AWS_ACCESS_KEY_ID", key},
                                          {"AWS_SECRET_ACCESS_KEY", secret},
                                          {"AWS_SESSION_TOKEN", ""},
                                          {"AWS_PROFILE", ""},
                                          {"AWS_CONFIG_FILE", directory / "none"},
                                          {"AWS_SHARED_CREDENTIALS_FILE", directory / "none"}})
    variables_.emplace_back(name, value);
  start();
}

// The first write makes the bucket.
bool S3Server::is_ready() const try {
  const data::ObjectStore store("s3://bucket/ready", {.attempts = 1, .stall_timeout = 5});
  store.write("probe", std::string(5000, 'x'));
  return store.read("probe", 5000).size() == 5000;
} catch (const Error&) {
  return false;
}

bool SshServer::is_missing() {
  return skips_for_want_of("libnss_wrapper.so", "run scripts/install-servers");
}

// As root it would want a user of its own, and a directory in /run. It turns locked accounts away,
// so nss_wrapper shows it one that is made up.
SshServer::SshServer() {
  fs::create_directory(directory / "files");
  fs::copy(installed("usr/sbin/sshd"), directory / "sshd");
  fs::copy(installed("libnss_wrapper.so"), directory / "libnss_wrapper.so");
  const auto [user, group] =
      geteuid() == 0 ? std::pair(nobody, nobody) : std::pair(geteuid(), getegid());
  directory.write("passwd",
                  fmt::format("tester:x:{}:{}::{}:/bin/sh\n", user, group, directory / "files"));
  directory.write("group", fmt::format("domain users:x:{}:\n", group));
  const std::string key = make_key("key");
  make_key("host");
  directory.write("authorized", directory.read("key.pub"));
  directory.write("sshd.conf", fmt::format(R"(
ListenAddress 127.0.0.1:{}
HostKey "{}"
AuthorizedKeysFile "{}"
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
MaxStartups 100
Subsystem sftp internal-sftp
)",
                                           port, directory / "host", directory / "authorized"));
  for (const char* name : {"", "files", "host"})
    REQUIRE(chown((directory / name).c_str(), user, group) == 0);
  trust(port);
  command_ = {"env",
              "LD_LIBRARY_PATH=" + directory.path().string(),
              "LD_PRELOAD=libnss_wrapper.so",
              "NSS_WRAPPER_PASSWD=" + directory / "passwd",
              "NSS_WRAPPER_GROUP=" + directory / "group",
              directory / "sshd",
              "-D",
              "-e",
              "-f",
              directory / "sshd.conf"};
  drops_root_ = true;
  variables_.emplace_back("STRETTO_SFTP_KEY_FILE", key);
  variables_.emplace_back("STRETTO_SFTP_KNOWN_HOSTS_FILE", directory / "known_hosts");
  variables_.emplace_back("SSH_AUTH_SOCK", "");
  start();
}

std::string SshServer::uri(int through) const {
  return fmt::format("sftp://tester@127.0.0.1:{}{}", through > 0 ? through : port,
                     directory / "files");
}

void SshServer::trust(int under) const {
  File(directory / "known_hosts", "ab")
      .write(fmt::format("[127.0.0.1]:{} {}", under, directory.read("host.pub")));
}

std::string SshServer::make_key(const std::string& name, const std::string& passphrase,
                                const std::string& type) const {
  run_tool(directory, {"ssh-keygen", "-q", "-t", type, "-N", passphrase, "-f", directory / name});
  return directory / name;
}

bool WebServer::is_missing() {
  return skips_for_want_of("usr/sbin/nginx", "run scripts/install-servers");
}

WebServer::WebServer() {
  run_tool(directory,
           {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
            directory / "key.pem", "-out", directory / "cert.pem"});
  directory.write("nginx.conf", fmt::format(R"(
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  server {{
    listen 127.0.0.1:{};
    listen 127.0.0.1:{} ssl;
    ssl_certificate cert.pem; ssl_certificate_key key.pem;
    root files;
    location /moved/ {{ rewrite ^/moved/(.*) /$1 redirect; }}
  }}
}}
)",
                                            port, secure_port));
  command_ = {installed("usr/sbin/nginx"), "-e", "stderr", "-p", directory.path(), "-c",
              directory / "nginx.conf"};
  start();
}

}  // namespace stretto::testing
