#pragma once

#include <sys/types.h>

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "testing/files.h"

// Real servers on loopback, from scripts/install-servers. Each sets the environment that reaches
// it.
namespace stretto::testing {

/// A child that dies with this, or with the tests.
class Process {
 public:
  /// Its output goes to `log`. Root runs it as nobody, if it `drops_root`.
  Process(const std::vector<std::string>& command, const std::string& log, bool drops_root = false);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill(); }

  /// Returns the exit status.
  int wait();
  /// With all that it has started, and without warning.
  void kill();

 private:
  pid_t id_;
};

int free_port();
/// A connected socket, or -1.
int connect_to(int port);

class Server {
 public:
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  virtual ~Server() = default;

  void start();
  void stop() { process_.reset(); }

  TempDir directory;
  int port = free_port();

 protected:
  Server() = default;
  virtual bool is_ready() const;

  std::vector<std::string> command_;
  bool drops_root_ = false;
  std::list<Variable> variables_;

 private:
  std::unique_ptr<Process> process_;
};

/// SeaweedFS, with the bucket "bucket", which only that key may use.
class S3Server : public Server {
 public:
  static constexpr const char* key = "TESTKEY";
  static constexpr const char* secret = "hidden/secret+1";

  S3Server();
  ~S3Server() override { stop(); }
  static bool is_missing();

 private:
  bool is_ready() const override;
};

/// OpenSSH, with throwaway keys.
class SshServer : public Server {
 public:
  SshServer();
  static bool is_missing();

  /// Of a folder that may be written, perhaps through a proxy.
  std::string uri(int through = 0) const;
  /// Makes the server known under that port.
  void trust(int under) const;
  /// Returns the private key's path.
  std::string make_key(const std::string& name, const std::string& passphrase = "",
                       const std::string& type = "ed25519") const;
};

/// nginx on the folder "files": plainly, and on `secure_port` with the certificate "cert.pem".
class WebServer : public Server {
 public:
  WebServer();
  static bool is_missing();

  int secure_port = free_port();
};

inline std::string loopback_url(int port) { return "http://127.0.0.1:" + std::to_string(port); }

}  // namespace stretto::testing
