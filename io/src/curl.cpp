#include "curl.h"

#include <dlfcn.h>

#include "core/check.h"

namespace stretto::data {
namespace {

constexpr unsigned oldest_curl = 0x075500;  // 7.85, before which CURLOPT_PROTOCOLS_STR is ignored.

Curl load_curl() {
  void* library = dlopen("libcurl.so.4", RTLD_LAZY);
  if (library == nullptr) {
    const std::string reason = dlerror();
    library = dlopen(STRETTO_CURL_LIBRARY_DIR "/libcurl.so.4", RTLD_LAZY);
    require(library != nullptr, "libcurl cannot be loaded ({})", reason);
  }
  const auto load = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    require(function != nullptr, "libcurl has no function {}", name);
  };
  decltype(&curl_version_info) version_info = nullptr;
  load(version_info, "curl_version_info");
  const curl_version_info_data& found = *version_info(CURLVERSION_FIRST);
  require(found.version_num >= oldest_curl, "libcurl {} is too old", found.version);

  Curl all{};
  load(all.easy_init, "curl_easy_init");
  load(all.easy_cleanup, "curl_easy_cleanup");
  load(all.easy_setopt, "curl_easy_setopt");
  load(all.easy_getinfo, "curl_easy_getinfo");
  load(all.easy_strerror, "curl_easy_strerror");
  load(all.multi_init, "curl_multi_init");
  load(all.multi_cleanup, "curl_multi_cleanup");
  load(all.multi_add_handle, "curl_multi_add_handle");
  load(all.multi_remove_handle, "curl_multi_remove_handle");
  load(all.multi_perform, "curl_multi_perform");
  load(all.multi_poll, "curl_multi_poll");
  load(all.multi_info_read, "curl_multi_info_read");
  load(all.slist_append, "curl_slist_append");
  load(all.slist_free_all, "curl_slist_free_all");
  decltype(&curl_global_init) global_init = nullptr;
  load(global_init, "curl_global_init");
  require(global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK, "libcurl cannot start");
  return all;
}

}  // namespace

const Curl& curl(std::string_view purpose) try {
  static const Curl functions = load_curl();
  return functions;
} catch (const Error& error) {
  fail<UsageError>(
      "{} needs the network, but {}; install libcurl 7.85 or later (libcurl4), or make a "
      "standalone folder with NETWORK",
      purpose, error.what());
}

}  // namespace stretto::data
