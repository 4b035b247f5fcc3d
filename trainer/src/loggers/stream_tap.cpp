#include "loggers/stream_tap.h"

#include <atomic>
#include <map>
#include <mutex>
#include <streambuf>
#include <string>

namespace stretto {
namespace {

std::mutex taps_mutex;

class Tee : public std::streambuf {
 public:
  std::atomic<std::streambuf*> original = nullptr;
  bool is_installed = false;
  std::map<const StreamTap*, StreamTap::Listener> listeners;

 protected:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    constexpr size_t longest_line = 1 << 16;
    std::unique_lock lock(taps_mutex);
    for (const char letter : std::string_view(text, count)) {
      if (letter != '\n') line_ += letter;
      if (letter != '\n' && line_.size() < longest_line) continue;
      for (const auto& [tap, listen] : listeners) listen(line_);
      line_.clear();
    }
    lock.unlock();  // The original may write to another stream that is tapped.
    return original.load()->sputn(text, count);
  }

  int_type overflow(int_type code) override {
    const char letter = traits_type::to_char_type(code);
    return code == traits_type::eof() || xsputn(&letter, 1) == 1 ? traits_type::not_eof(code)
                                                                 : traits_type::eof();
  }

  int sync() override { return original.load()->pubsync(); }

 private:
  std::string line_;
};

/// Never destroyed, since a program that has redirected the stream meanwhile may put it back.
Tee& tee_of(const std::ostream& stream) {
  static auto& tees = *new std::map<const std::ostream*, Tee>;
  return tees[&stream];
}

}  // namespace

StreamTap::StreamTap(std::ostream& stream, Listener listen) : stream_(stream) {
  const std::scoped_lock lock(taps_mutex);
  Tee& tee = tee_of(stream);
  if (!tee.is_installed && stream.rdbuf() != nullptr) {
    tee.original = stream.rdbuf();
    stream.rdbuf(&tee);
    tee.is_installed = true;
  }
  tee.listeners.emplace(this, std::move(listen));
}

StreamTap::~StreamTap() {
  const std::scoped_lock lock(taps_mutex);
  Tee& tee = tee_of(stream_);
  tee.listeners.erase(this);
  if (!tee.listeners.empty() || stream_.rdbuf() != &tee) return;
  stream_.rdbuf(tee.original);
  tee.is_installed = false;
}

}  // namespace stretto
