#include "cuda/backend.h"

#include <array>
#include <mutex>
#include <utility>

#include "allocator.h"
#include "capture.h"
#include "devices.h"
#include "families.h"
#include "platform.h"
#include "streams.h"
#include "transfers.h"

namespace stretto::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  CudaBackend() {
    for (const auto add_family : families) add_family(kernels());
    kernels().seal();
  }

  std::string name() const override { return "cuda"; }
  int device_count() const override { return count_devices(); }

  std::string_view obstacle(Device device) const override {
    if (device.index < 0 || device.index >= most_devices) return "there is no GPU with that index";
    Diagnosis& diagnosis = diagnoses_.at(device.index);
    std::call_once(diagnosis.made, [&] { diagnosis.reason = diagnose(device.index); });
    return diagnosis.reason;
  }

  std::string describe(Device device) const override { return describe_device(device); }
  bool computes_in(Device device, DType dtype) const override {
    return is_floating(dtype) && (dtype != DType::bfloat16 || properties(device).major >= 8);
  }

  Stream numbered_stream(Device device, int number) override {
    return cuda::numbered_stream(device, number);
  }
  Stream current_stream(Device device) override { return cuda::current_stream(device); }
  void set_current_stream(Stream stream) override { cuda::set_current_stream(stream); }
  void synchronize(Stream stream) override { cuda::synchronize(stream); }
  std::unique_ptr<StreamEvent> record_event(Stream stream) override {
    Capture::forbid("recording an event");
    return std::make_unique<Event>(stream, Event::Timing::with);
  }

  std::shared_ptr<Storage> allocate(int64_t bytes, Stream stream) override {
    return allocator(stream.device).allocate(bytes, stream);
  }
  void share(const Storage& storage, Stream other) override {
    allocator(other.device).share(storage, other);
  }
  MemoryStats memory_stats(Device device) const override { return allocator(device).stats(); }
  void empty_cache(Device device) override { allocator(device).empty_cache(); }

  std::shared_ptr<Storage> allocate_pinned(int64_t bytes, Device device) override {
    return cuda::allocate_pinned(bytes, device);
  }
  void upload(void* destination, std::shared_ptr<Storage> pinned, Stream stream) override {
    cuda::upload(destination, std::move(pinned), stream);
  }
  std::unique_ptr<Download> download(const void* source, int64_t bytes, Stream stream) override {
    return cuda::download(source, bytes, stream);
  }

  std::unique_ptr<Recording> record(Device device, const std::function<void()>& work,
                                    const Recording* neighbour) override {
    return record_graph(device, work, neighbour);
  }

  void begin_range(const char* name) override { platform::push_range(name); }
  void end_range() override { platform::pop_range(); }

 private:
  struct Diagnosis {
    std::once_flag made;
    std::string reason;
  };

  mutable std::array<Diagnosis, most_devices> diagnoses_;
};

}  // namespace

Backend& backend() {
  static auto* instance = new CudaBackend;  // Tensors in static variables point to it.
  return *instance;
}

}  // namespace stretto::cuda
