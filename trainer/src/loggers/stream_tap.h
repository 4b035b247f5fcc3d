#pragma once

#include <functional>
#include <ostream>
#include <string_view>

namespace stretto {

/// Gets a copy of each line that any thread writes to a stream, which still gets it too. Several
/// may share a stream, and end in any order.
class StreamTap {
 public:
  using Listener = std::function<void(std::string_view line)>;

  StreamTap(std::ostream& stream, Listener listen);
  StreamTap(const StreamTap&) = delete;
  StreamTap& operator=(const StreamTap&) = delete;
  ~StreamTap();

 private:
  std::ostream& stream_;
};

}  // namespace stretto
