#include "core/check.h"
#include "io/compression.h"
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
    const HttpReply reply = head_of(name);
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
    return modified_in(head_of(name));
  }

  void read(const std::string& name, const ObjectStore::Receiver& receive) override {
    check(session_.download(call_for(name, "GET"), receive), name);
  }

  std::vector<StoredObject> list(int64_t /*most*/) override { refuse(); }
  void write(const std::string& /*name*/, std::string_view /*bytes*/) override { refuse(); }
  void remove(const std::string& /*name*/) override { refuse(); }

 private:
  /// Some servers refuse HEAD, as do URLs that are signed for GET.
  HttpReply head_of(const std::string& name) {
    HttpReply reply = session_.send(call_for(name, "HEAD"));
    if (reply.succeeded() || reply.status == 404 || reply.status == 410) return reply;
    struct HeadHasCome {};
    const Call whole = call_for(name, "GET");
    try {
      return session_.send({whole.action, [&] {
                              HttpRequest request = whole.request();
                              request.start = [&](const HttpReply& head) { reply = head; };
                              request.receive = [](std::string_view, int64_t) {
                                throw HeadHasCome();
                              };
                              return request;
                            }});
    } catch (const HeadHasCome&) {
      return reply;
    }
  }

  Call call_for(const std::string& name, const char* method) const {
    // Some servers give the compression of a file such as x.tar.gz as the encoding of their reply.
    const std::filesystem::path file = uri(name);
    const bool decodes = !names_compressed_file(file) && file.extension() != ".tgz" &&
                         file.extension() != ".br" && file.extension() != ".zstd";
    return {"read " + uri(name), [url = uri_below(url_, name), method, decodes] {
              return HttpRequest{
                  .url = url, .method = method, .follows_redirects = true, .decodes = decodes};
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
