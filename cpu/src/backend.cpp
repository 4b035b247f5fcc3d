#include "stretto/cpu/backend.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "families.h"
#include "support/caching_allocator.h"
#include "support/check.h"
#include "support/text.h"

namespace stretto::cpu {
namespace {

void copy_bytes(void* destination, const void* source, int64_t bytes) {
  std::copy_n(static_cast<const std::byte*>(source), bytes, static_cast<std::byte*>(destination));
}

class FinishedDownload : public Download {
 public:
  FinishedDownload(const void* source, int64_t bytes) : copy_(allocate_host(bytes)) {
    copy_bytes(copy_->mutable_data(), source, bytes);
  }

  bool ready() const override { return true; }
  std::shared_ptr<Storage> wait() override { return copy_; }

 private:
  std::shared_ptr<Storage> copy_;
};

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) {
      return std::string(trimmed(line.substr(line.find(':') + 1)));
    }
  }
  return "processor";
}

class CpuBackend : public Backend {
 public:
  CpuBackend() {
    // From the most general to the most special, because the last to claim a call gets it.
    for (const auto add :
         {reference::add_batch_norm, reference::add_convolution, reference::add_elementwise,
          reference::add_indexing, reference::add_matmul, reference::add_optimizer,
          reference::add_random, reference::add_reduction, reference::add_softmax,
          reference::add_spatial, simd::add_batch_norm, simd::add_resample}) {
      add(kernels());
    }
#ifdef STRETTO_HAS_ONEDNN
    onednn::add_convolution(kernels());
    onednn::add_matmul(kernels());
    libraries_ = "oneDNN " + onednn::version();
#endif
    winograd::add_convolution(kernels());

    const char* requested = std::getenv("STRETTO_CPU_ISA");
    if (requested != nullptr && *requested != '\0') use_instruction_set(requested);
  }

  std::string name() const override { return "cpu"; }
  int device_count() const override { return 1; }
  std::string describe(Device /*device*/) const override {
    return fmt::format("{}; {} thread{}; instruction set {}; {}", processor_name(), thread_count(),
                       thread_count() == 1 ? "" : "s", instruction_set(), libraries_);
  }

  Stream current_stream(Device device) override { return {.device = device}; }
  void synchronize(Stream /*stream*/) override {}

  std::shared_ptr<Storage> allocate(int64_t bytes, Stream /*stream*/) override {
    return allocate_host(bytes);
  }
  MemoryStats memory_stats(Device /*device*/) const override { return host_allocator().stats(); }
  void empty_cache(Device /*device*/) override { host_allocator().empty_cache(); }

  void upload(void* destination, const void* source, int64_t bytes, Stream /*stream*/) override {
    copy_bytes(destination, source, bytes);
  }
  std::unique_ptr<Download> download(const void* source, int64_t bytes,
                                     Stream /*stream*/) override {
    return std::make_unique<FinishedDownload>(source, bytes);
  }

 private:
  std::string libraries_ = "no oneDNN (build with libdnnl-dev for fast matmul and convolution)";
};

}  // namespace

Backend& backend() {
  static CpuBackend instance;
  return instance;
}

}  // namespace stretto::cpu
