#include "download.h"
#include "support/check.h"

namespace stretto::data {

void download(const std::string& url, const std::filesystem::path& destination,
              const std::string& /*sha256*/) {
  fail<UsageError>(
      "cannot download: this build of Stretto has no libcurl. Rebuild it with libcurl4-openssl-dev "
      "and "
      "libssl-dev installed, or save {} as {} yourself",
      url, destination.string());
}

}  // namespace stretto::data
