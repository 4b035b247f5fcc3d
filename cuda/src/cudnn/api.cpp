#include "cudnn/api.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "cublas/api.h"
#include "platform.h"

namespace stretto::cuda::cudnn {
namespace {

template <class Function>
void load(Function& function, const char* name) {
  function = reinterpret_cast<Function>(platform::find_symbol(
      library_name(), fmt::format("cuDNN {} for CUDA {}", CUDNN_MAJOR, CUDART_VERSION / 1000),
      name));
}

Api load_all() {
  cublas::api();  // cuDNN looks for that by name alone, and aborts the process if it is not found.
  // So it does for NVRTC, without which it has no attention and fewer engines for convolutions.
  platform::load_library(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000));
  Api all{};
  load(all.get_version, "cudnnGetVersion");
  load(all.get_error_string, "cudnnGetErrorString");
  load(all.get_last_error_string, "cudnnGetLastErrorString");
  load(all.create, "cudnnCreate");
  load(all.set_stream, "cudnnSetStream");
  load(all.create_descriptor, "cudnnBackendCreateDescriptor");
  load(all.destroy_descriptor, "cudnnBackendDestroyDescriptor");
  load(all.set_attribute, "cudnnBackendSetAttribute");
  load(all.get_attribute, "cudnnBackendGetAttribute");
  load(all.finalize, "cudnnBackendFinalize");
  load(all.execute, "cudnnBackendExecute");
  return all;
}

}  // namespace

std::string library_name() { return fmt::format("libcudnn.so.{}", CUDNN_MAJOR); }

const Api& api() {
  static const Api functions = load_all();
  return functions;
}

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 2048> reason{};
  api().get_last_error_string(reason.data(), reason.size());
  fail<Refusal>("{}{}{}", api().get_error_string(status), reason[0] != 0 ? ": " : "",
                reason.data());
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  check(api().create_descriptor(type, &made));
  handle_.reset(made, api().destroy_descriptor);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            int64_t count, const void* values) {
  check(api().set_attribute(handle(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& other) {
  parts_.push_back(other);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.handle());
}

Descriptor& Descriptor::finalize() {
  check(api().finalize(handle()));
  return *this;
}

int64_t Descriptor::get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        int64_t most, void* values) const {
  int64_t count = 0;
  check(api().get_attribute(handle(), name, type, most, &count, values));
  return count;
}

int64_t Descriptor::get_integer(cudnnBackendAttributeName_t name) const {
  int64_t value = 0;
  get(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

std::vector<Descriptor> Descriptor::get_descriptors(cudnnBackendAttributeName_t name,
                                                    cudnnBackendDescriptorType_t type,
                                                    int64_t most) const {
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most; ++i) {
    handles.push_back(found.emplace_back(type).handle());
    found.back().parts_.push_back(*this);
  }
  const int64_t count =
      most > 0 ? get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()))
               : 0;
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

}  // namespace stretto::cuda::cudnn
