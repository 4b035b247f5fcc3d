#pragma once

#include <string>
#include <thread>

namespace stretto::cpu {

/// Holds the few keys through which ranks find each other, where no torchrun does. It serves from a
/// thread of its own.
class StoreServer {
 public:
  /// The port "0" is any that is free.
  StoreServer(const std::string& port, bool is_for_this_host_alone);

  const std::string& port() const { return port_; }

 private:
  std::string port_;
  std::jthread thread_;
};

}  // namespace stretto::cpu
