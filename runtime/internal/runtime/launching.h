#pragma once

#include <memory>
#include <string>

// For a program that starts ranks itself.
namespace stretto {

/// Whether a launcher has started this process as one of several.
bool is_one_of_ranks();

/// Serves the store through which ranks on this host find each other, for as long as it lasts.
struct LocalRankStore {
  LocalRankStore();

  std::shared_ptr<void> server;
  std::string port;
};

}  // namespace stretto
