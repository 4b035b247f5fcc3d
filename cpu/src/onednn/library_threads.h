#pragma once

#include "onednn/signals_held.h"

namespace stretto::cpu::onednn {

/// For a scope, oneDNN's calls on this thread use our thread count and our team. The host's own use
/// of oneDNN and OpenMP is left as it is.
class LibraryThreads {
 public:
  LibraryThreads();
  LibraryThreads(const LibraryThreads&) = delete;
  LibraryThreads& operator=(const LibraryThreads&) = delete;
  ~LibraryThreads();

  /// Not if oneDNN was built for another threading library than GCC's OpenMP. It then gets only the
  /// count.
  static bool lends_team();

 private:
  SignalsHeld signals_;
  int previous_;
};

}  // namespace stretto::cpu::onednn
