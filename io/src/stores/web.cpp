#include "core/check.h"
#include "io/uri.h"
#include "stores/backend.h"
#include "stores/session.h"

namespace stretto::data {
namespace {

/// Any web server, which can only be read.
class WebStore : public ObjectStore::Backend {
 public:
  WebStore(const std::string& url, const StoreOptions& options)
      : url_(url), session_("reading " + without_secrets(url), options) {}

  std::string uri(const std::string& name) const override {
    return without_secrets(uri_below(url_, name));
  }

  std::optional<int64_t> size(const std::string& name) override {
    const HttpReply reply = session_.send(call_for(name, "HEAD"));
    if (reply.status == 404 || reply.status == 410) return std::nullopt;
    check(reply, name);
    if (reply.length >= 0) return reply.length;
    int64_t bytes = 0;
    read(name, [&](std::string_view piece, int64_t /*size*/) {
      bytes += std::ssize(piece);
      return true;
    });
    return bytes;
  }

  std::optional<int64_t> modified(const std::string& name) override {
    return modified_in(session_.send(call_for(name, "HEAD")));
  }

  void read(const std::string& name, const ObjectStore::Receiver& receive) override {
    check(session_.download(call_for(name, "GET"), receive), name);
  }

  std::vector<StoredObject> list(int64_t /*most*/) override { refuse(); }
  void write(const std::string& /*name*/, std::string_view /*bytes*/) override { refuse(); }
  void remove(const std::string& /*name*/) override { refuse(); }

 private:
  Call call_for(const std::string& name, const char* method) const {
    return {"read " + uri(name), [url = uri_below(url_, name), method] {
              return HttpRequest{.url = url, .method = method, .follows_redirects = true};
            }};
  }

  void check(const HttpReply& reply, const std::string& name) const {
    require<UsageError>(reply.succeeded(), "cannot read {}: {}{}", uri(name), reply.failure(),
                        reply.status == 404 ? ", as there is no such file" : "");
  }

  [[noreturn]] void refuse() const {
    fail<UsageError>("{} cannot be written or listed; use s3://, gs://, azure:// or sftp://",
                     uri(""));
  }

  std::string url_;
  Session session_;
};

}  // namespace

BackendPtr http_store(const std::string& url, const StoreOptions& options) {
  return std::make_shared<WebStore>(url, options);
}

}  // namespace stretto::data
