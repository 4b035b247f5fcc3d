#include "platform.h"

#include "internals.h"

namespace stretto::cuda::platform {
namespace {

thread_local std::vector<std::string> open_ranges;

emulator::Symbols symbols_of(const std::string& library) {
#ifdef STRETTO_HAS_NCCL
  if (library.starts_with("libnccl")) return emulator::nccl_symbols();
#endif
  return library.starts_with("libcudnn") ? emulator::cudnn_symbols() : emulator::cublas_symbols();
}

}  // namespace

void* load_library(const std::string& /*library*/) { return &emulator::machine(); }

void* find_symbol(const std::string& library, const std::string& /*package*/, const char* symbol) {
  const emulator::Symbols symbols = symbols_of(library);
  require(symbols.contains(symbol), "the emulator's {} has no function {}", library, symbol);
  return symbols.at(symbol);
}

void push_range(const char* name) {
  open_ranges.push_back(open_ranges.empty() ? name : open_ranges.back() + "/" + name);
  const auto held = emulator::lock();
  emulator::activity().ranges.insert(open_ranges.back());
}

void pop_range() {
  const auto held = emulator::lock();
  open_ranges.empty()
      ? static_cast<void>(emulator::violation("a range was ended that had not begun"))
      : open_ranges.pop_back();
}

}  // namespace stretto::cuda::platform
