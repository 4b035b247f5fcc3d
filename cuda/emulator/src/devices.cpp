#include <cstring>
#include <utility>

#include "internals.h"

namespace stretto::emulator {
namespace {

struct Errors {
  std::vector<std::string> violations;
  std::string running;
  std::string pending_fault;
};

thread_local int thread_device = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_reason;

cudaError_t check_driver() {
  if (machine().driver_version < CUDART_VERSION) return refuse(cudaErrorInsufficientDriver);
  return machine().devices > 0 ? cudaSuccess : refuse(cudaErrorNoDevice);
}

cudaError_t check_device(int device) {
  if (const cudaError_t status = check_driver()) return status;
  return device >= 0 && device < machine().devices ? cudaSuccess : refuse(cudaErrorInvalidDevice);
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  return std::unique_lock(lasting<std::recursive_mutex>());
}

MachineScope::MachineScope(const Machine& machine) {
  const auto held = lock();
  previous_ = std::exchange(emulator::machine(), machine);
}

MachineScope::~MachineScope() {
  const auto held = lock();
  machine() = std::move(previous_);
}

Activity take_activity() {
  const auto held = lock();
  return std::exchange(activity(), {});
}

std::vector<std::string> take_violations() {
  const auto held = lock();
  return std::exchange(lasting<Errors>().violations, {});
}

int current_device() { return thread_device; }

cudaError_t refuse(cudaError_t status) {
  last_reason = fmt::format("error {}", static_cast<int>(status));
  return last_error = status;
}

cudaError_t violation(const std::string& what, cudaError_t status) {
  lasting<Errors>().violations.push_back(what);
  last_reason = what;
  return last_error = status;
}

void blame(const std::string& name) { lasting<Errors>().running = name; }

void fault(const std::string& what) {
  auto& errors = lasting<Errors>();
  if (!errors.pending_fault.empty()) return;
  errors.pending_fault = errors.running + " " + what;
  errors.violations.push_back(errors.pending_fault);
}

cudaError_t pending_fault() {
  if (lasting<Errors>().pending_fault.empty()) return cudaSuccess;
  last_reason = std::exchange(lasting<Errors>().pending_fault, {});
  return last_error = cudaErrorLaunchFailure;
}

}  // namespace stretto::emulator

using namespace stretto::emulator;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "emulated"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return last_reason.c_str(); }

cudaError_t cudaDriverGetVersion(int* version) {
  const auto held = lock();
  *version = machine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const auto held = lock();
  if (const cudaError_t status = check_driver()) return status;
  *count = machine().devices;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  const auto held = lock();
  if (const cudaError_t status = check_device(device)) return status;
  thread_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  const auto held = lock();
  if (const cudaError_t status = check_device(device)) return status;
  *prop = {};
  std::strncpy(static_cast<char*>(prop->name), "emulated GPU", sizeof(prop->name));
  prop->uuid.bytes[0] = static_cast<char>(device);
  prop->major = machine().compute_capability / 10;
  prop->minor = machine().compute_capability % 10;
  prop->multiProcessorCount =
      2;  // So that small tensors make threads stride and blocks share lines.
  prop->totalGlobalMem = Machine().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
  const auto held = lock();
  *attr = {};
  return machine().compute_capability >= 80 ? cudaSuccess : refuse(cudaErrorNoKernelImageForDevice);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* count, const void* /*func*/,
                                                          int /*threads*/,
                                                          size_t /*shared_bytes*/) {
  *count = 3;
  return cudaSuccess;
}
