#include "status.h"

#include <array>
#include <cstdio>
#include <new>
#include <system_error>

#include "stretto/core/version.h"
#include "stretto/io/object_store.h"
#include "stretto/runtime/devices.h"

namespace stretto::capi {
namespace {

// Of a fixed size, so that recording a lack of memory needs none.
thread_local std::array<char, 4096> last_error{};

}  // namespace

stretto_status status_of_exception(const char* function) noexcept {
  const auto recorded = [&](stretto_status status, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", function, message);
    return status;
  };
  try {
    throw;
  } catch (const StatusError& error) {
    return recorded(error.status, error.what());
  } catch (const UsageError& error) {
    return recorded(STRETTO_INVALID_ARGUMENT, error.what());
  } catch (const OutOfMemory& error) {
    return recorded(STRETTO_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return recorded(STRETTO_OUT_OF_MEMORY, "out of memory");
  } catch (const IoError& error) {
    return recorded(STRETTO_IO_ERROR, error.what());
  } catch (const data::StoreError& error) {
    return recorded(STRETTO_IO_ERROR, error.what());
  } catch (const std::exception& error) {
    return recorded(STRETTO_FAILED, error.what());
  } catch (...) {
    return recorded(STRETTO_FAILED, "an unknown exception");
  }
}

std::vector<std::string> strings_of(const char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

}  // namespace stretto::capi

const char* stretto_last_error() { return stretto::capi::last_error.data(); }
const char* stretto_version() { return STRETTO_VERSION; }

stretto_status stretto_set_threads(int32_t count) {
  return stretto::capi::guarded(__func__, [&] { stretto::set_num_threads(count); });
}

stretto_status stretto_set_message_handler(stretto_message_handler handler, void* user) {
  using namespace stretto;
  return capi::guarded(__func__, [&] {
    const MessageHandler forward = [=](Severity severity, std::string_view text) {
      handler(severity == Severity::warning ? 1 : 0, std::string(text).c_str(), user);
    };
    set_message_handler(handler != nullptr ? forward : nullptr);
  });
}
