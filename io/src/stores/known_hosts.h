#pragma once

#include <string>
#include <vector>

namespace stretto::data {

/// One server's keys, from OpenSSH's files, as a file of its own in memory.
///
/// Given the whole, libcurl asks for the type of the first hashed key, whoever's that is, and knows
/// neither patterns nor revocation.
class KnownHost {
 public:
  /// `server` is HOST or HOST:PORT. Files that are missing are passed over.
  KnownHost(const std::string& server, const std::vector<std::string>& files);
  KnownHost(const KnownHost&) = delete;
  KnownHost& operator=(const KnownHost&) = delete;
  ~KnownHost();

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace stretto::data
