#include "counting.h"

#include <algorithm>
#include <atomic>

#include "core/check.h"
#include "core/memory/pager.h"
#include "core/memory/storage.h"
#include "core/rounding.h"
#include "cuda/backend.h"
#include "families.h"

namespace stretto::cuda {
namespace {

LaunchCounter& launch_counter() {
  require(LaunchCounter::current != nullptr, "nothing is counting this thread's launches");
  return *LaunchCounter::current;
}

/// Its tensors have addresses, which are aligned as real ones are, but no memory.
class CountingBackend : public Backend {
 public:
  CountingBackend() {
    for (const auto add_family : families) add_family(kernels());
    kernels().seal();
  }

  std::string name() const override { return "cuda"; }
  int device_count() const override { return 0; }
  std::string_view obstacle(Device /*device*/) const override {
    return LaunchCounter::current != nullptr ? "" : "there is no GPU with that index";
  }
  std::string describe(Device /*device*/) const override { return "a GPU that only counts"; }
  bool computes_in(Device /*device*/, DType dtype) const override { return is_floating(dtype); }

  Stream numbered_stream(Device device, int /*number*/) override { return {.device = device}; }
  Stream current_stream(Device device) override { return {.device = device}; }
  void set_current_stream(Stream /*stream*/) override {}
  void synchronize(Stream /*stream*/) override {}
  std::unique_ptr<StreamEvent> record_event(Stream /*stream*/) override { refuse("timed"); }

  std::shared_ptr<Storage> allocate(int64_t bytes, Stream stream) override {
    const uintptr_t address = next_address_.fetch_add(round_up(bytes + 1, 256));
    LaunchCounter* counter = &launch_counter();
    counter->peak_bytes = std::max(counter->peak_bytes, counter->live_bytes += bytes);
    const auto release = [counter, bytes](void* /*data*/) {
      if (LaunchCounter::current == counter) counter->live_bytes -= bytes;
    };
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing ever follows it.
    return std::make_shared<Storage>(reinterpret_cast<void*>(address), bytes, release,
                                     stream.device, this);
  }
  void share(const Storage& /*storage*/, Stream /*other*/) override {}
  MemoryStats memory_stats(Device /*device*/) const override { return {}; }
  void empty_cache(Device /*device*/) override {}

  std::shared_ptr<Storage> allocate_pinned(int64_t bytes, Device /*device*/) override {
    return allocate_host(bytes);
  }
  void upload(void* /*destination*/, std::shared_ptr<Storage> /*pinned*/,
              Stream /*stream*/) override {
    ++launch_counter().uploads;
  }
  std::unique_ptr<Download> download(const void* /*source*/, int64_t /*bytes*/,
                                     Stream /*stream*/) override {
    refuse("read");
  }
  std::unique_ptr<Recording> record(Device /*device*/, const std::function<void()>& /*work*/,
                                    const Recording* /*neighbour*/) override {
    refuse("captured in a graph");
  }

  void begin_range(const char* /*name*/) override {}
  void end_range() override {}

 private:
  [[noreturn]] static void refuse(const char* action) {
    fail<UsageError>("work that is only counted cannot be {}", action);
  }

  std::atomic<uintptr_t> next_address_ = uintptr_t{1} << 62U;  // No process can map these.
};

/// A sharded parameter is gathered when its address is taken, as a real call would do.
int64_t touched_bytes(const KernelWork& work) {
  for (const Tensor& x : work.tensors) {
    if (x.defined() && is_paged(x)) x.raw_data();
  }
  return work.bytes();
}

}  // namespace

Label::Label(const char* name, std::initializer_list<Tensor> tensors, double flops)
    : name_(name), flops_(flops) {
  if (LaunchCounter::current != nullptr) bytes_ = touched_bytes({tensors});
}

void Label::measure(const void* kernel) {
  const KernelWork work = work_of(name_, kernel).value_or(KernelWork());
  bytes_ = touched_bytes(work);
  flops_ = work.flops;
}

void Label::count_kernel(const void* function) const {
  launch_counter().launches.push_back({name_, "", bytes_, flops_, function});
}

void Label::count_call_of(const char* library) const {
  launch_counter().launches.push_back({name_, library, bytes_, flops_});
}

Backend& counting_backend() {
  static auto* instance = new CountingBackend;
  return *instance;
}

}  // namespace stretto::cuda
