#include "cpu/backend.h"

#include <malloc.h>
#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "convolution/kept_weights.h"
#include "core/check.h"
#include "core/memory/caching_allocator.h"
#include "core/memory/storage.h"
#include "core/text.h"
#include "families.h"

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

class PastEvent : public StreamEvent {
 public:
  bool ready() const override { return true; }
  void wait() const override {}
  void precede(Stream /*stream*/) const override {}
  double seconds_since(const StreamEvent& earlier) const override {
    const auto* start = dynamic_cast<const PastEvent*>(&earlier);
    require(start != nullptr, "seconds_since: the events are on different devices");
    return std::chrono::duration<double>(time_ - start->time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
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
    for (const auto add : families) add(kernels());
#ifdef STRETTO_HAS_ONEDNN
    onednn::add_convolution(kernels());
    onednn::add_matmul(kernels());
    simd::add_matmul(kernels(), onednn::is_faster_for_product);
    convolution::add_kernels(kernels(), onednn::is_faster_for);
    libraries_ = "oneDNN " + onednn::version();
#else
    simd::add_matmul(kernels(), [](const Tensor&, const Tensor&) { return false; });
    convolution::add_kernels(kernels(), [](const Tensor&) { return false; });
#endif
    simd::add_depthwise(kernels());
    kernels().seal();

    const char* requested = std::getenv("STRETTO_CPU_ISA");
    if (requested != nullptr && *requested != '\0') use_instruction_set(requested);
  }

  std::string name() const override { return "cpu"; }
  int device_count() const override { return 1; }
  std::string_view obstacle(Device device) const override {
    return device.index == 0 ? "" : "there is one CPU device, with the index 0";
  }
  bool computes_in(Device /*device*/, DType dtype) const override { return is_floating(dtype); }
  std::string describe(Device /*device*/) const override {
    return fmt::format("{}; {} thread{}; instruction set {}; {}", processor_name(), thread_count(),
                       thread_count() == 1 ? "" : "s", instruction_set(), libraries_);
  }

  Stream numbered_stream(Device device, int /*number*/) override { return {.device = device}; }
  Stream current_stream(Device device) override { return {.device = device}; }
  void set_current_stream(Stream /*stream*/) override {}
  void synchronize(Stream /*stream*/) override {}
  std::unique_ptr<StreamEvent> record_event(Stream /*stream*/) override {
    return std::make_unique<PastEvent>();
  }

  std::shared_ptr<Storage> allocate(int64_t bytes, Stream /*stream*/) override {
    return allocate_host(bytes);
  }
  void share(const Storage& /*storage*/, Stream /*other*/) override {}
  MemoryStats memory_stats(Device /*device*/) const override {
    MemoryStats stats = host_allocator().stats();
    stats.free_bytes = sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return stats;
  }
  void empty_cache(Device /*device*/) override {
    convolution::forget_kept_weights();
    host_allocator().empty_cache();
#ifdef __GLIBC__
    malloc_trim(0);  // The tape and the loaders leave many small holes in the heap.
#endif
  }

  std::shared_ptr<Storage> allocate_pinned(int64_t bytes, Device /*device*/) override {
    return allocate_host(bytes);
  }
  void upload(void* destination, std::shared_ptr<Storage> pinned, Stream /*stream*/) override {
    copy_bytes(destination, pinned->data(), pinned->bytes());
  }
  std::unique_ptr<Download> download(const void* source, int64_t bytes,
                                     Stream /*stream*/) override {
    return std::make_unique<FinishedDownload>(source, bytes);
  }

  std::unique_ptr<Recording> record(Device /*device*/, const std::function<void()>& /*work*/,
                                    const Recording* /*neighbour*/) override {
    fail<UsageError>("a graph cannot be captured on the CPU, which does its work at once");
  }

  void begin_range(const char* /*name*/) override {}
  void end_range() override {}

 private:
  std::string libraries_ = "no oneDNN (build with libdnnl-dev for fast convolutions of every kind)";
};

}  // namespace

Backend& backend() {
  static CpuBackend instance;
  return instance;
}

}  // namespace stretto::cpu
