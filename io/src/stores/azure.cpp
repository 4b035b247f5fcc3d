#include <random>
#include <set>

#include "io/uri.h"
#include "stores/azure_address.h"
#include "stores/backend.h"
#include "stores/session.h"
#include "stores/signature.h"
#include "stores/xml.h"

namespace stretto::data {
namespace {

constexpr int64_t most_blocks = 50'000;

class AzureStore : public ObjectStore::Backend {
 public:
  AzureStore(const Location& location, const StoreOptions& options)
      : location_(location),
        address_(location),
        container_(address_.blobs.path.substr(0, address_.blobs.path.find('/'))),
        session_(location.uri(""), options) {}

  std::string uri(const std::string& name) const override { return location_.uri(name); }

  std::optional<int64_t> size(const std::string& name) override {
    const HttpReply reply = session_.send(call_for("find", name, "HEAD"));
    if (reply.status == 404) return std::nullopt;
    check(reply, "find", name);
    return reply.length;
  }

  std::optional<int64_t> modified(const std::string& name) override {
    return modified_in(session_.send(call_for("find", name, "HEAD")));
  }

  std::vector<StoredObject> list(int64_t most) override {
    const std::string prefix = address_.blobs.prefix().substr(container_.size() + 1);
    Parameters query{{"restype", "container"}, {"comp", "list"}};
    if (!prefix.empty()) query["prefix"] = prefix;
    std::vector<StoredObject> objects;
    std::set<std::string> markers;
    while (true) {
      const HttpReply reply =
          session_.send({"list " + uri(""), [&] { return request_for(container_, "GET", query); }});
      check(reply, "list", "");
      const pugi::xml_document document = xml_of(reply, "EnumerationResults", uri(""));
      for (const pugi::xml_node blob :
           document.document_element().child("Blobs").children("Blob")) {
        const std::string key = blob.child_value("Name");
        const int64_t bytes = blob.child("Properties").child("Content-Length").text().as_llong();
        if (key.starts_with(prefix)) objects.push_back({key.substr(prefix.size()), bytes});
      }
      const std::string marker = document.document_element().child_value("NextMarker");
      if (marker.empty() || std::ssize(objects) >= most) return objects;
      require<StoreError>(markers.insert(marker).second,
                          "cannot list {}: the server repeats a page", uri(""));
      query["marker"] = marker;
    }
  }

  void read(const std::string& name, const ObjectStore::Receiver& receive) override {
    check(session_.download(call_for("read", name, "GET"), receive), "read", name);
  }

  void write(const std::string& name, std::string_view bytes) override {
    const auto put = [&](const Parameters& query, std::string_view body) {
      check(session_.send(call_for("write", name, "PUT", query, body)), "write", name);
    };
    const int64_t block_bytes =
        std::max(session_.options().part_bytes, ceil_div(std::ssize(bytes), most_blocks));
    if (std::ssize(bytes) <= block_bytes) return put({}, bytes);
    const unsigned writer = std::random_device()();  // Two must not take each other's blocks.
    std::string blocks;
    for (int64_t first = 0; first < std::ssize(bytes); first += block_bytes) {
      // Sixteen hexadecimal digits are Base64 as they stand.
      const std::string id = fmt::format("{:08x}{:08x}", writer, first / block_bytes);
      put({{"comp", "block"}, {"blockid", id}}, bytes.substr(first, block_bytes));
      blocks += fmt::format("<Latest>{}</Latest>", id);
    }
    put({{"comp", "blocklist"}},
        fmt::format(R"(<?xml version="1.0" encoding="utf-8"?><BlockList>{}</BlockList>)", blocks));
  }

  void remove(const std::string& name) override {
    const HttpReply reply = session_.send(call_for("delete", name, "DELETE"));
    if (error_code_in(reply) != "BlobNotFound") check(reply, "delete", name);
  }

 private:
  HttpRequest request_for(const std::string& path, const std::string& method,
                          const Parameters& query, std::string_view body = {}) const {
    const std::string whole =
        query_of(query) + (query.empty() || address_.token.empty() ? "" : "&") + address_.token;
    HttpRequest request{.url = fmt::format("{}/{}{}{}", address_.endpoint, url_encoded(path),
                                           whole.empty() ? "" : "?", whole),
                        .headers = {"x-ms-version: 2021-08-06"},
                        .method = method,
                        .body = body};
    if (method == "PUT" && query.empty()) request.headers.emplace_back("x-ms-blob-type: BlockBlob");
    return request;
  }

  Call call_for(const char* verb, const std::string& name, const char* method,
                const Parameters& query = {}, std::string_view body = {}) const {
    return {fmt::format("{} {}", verb, uri(name)),
            [=, this] { return request_for(address_.blobs.key(name), method, query, body); }};
  }

  std::string why_denied() const {
    if (!address_.other_account.empty()) {
      return fmt::format(
          "it needs credentials, and AZURE_STORAGE_SAS_TOKEN was not sent, as it is for the "
          "account {}",
          in_quotes(address_.other_account));
    }
    return address_.token.empty()
               ? "it needs credentials, and there are none; set AZURE_STORAGE_SAS_TOKEN"
               : "the token in AZURE_STORAGE_SAS_TOKEN is wrong, has expired or does not allow it";
  }

  void check(const HttpReply& reply, const char* verb, const std::string& name) const {
    if (reply.succeeded()) return;
    const std::string code = reply.status == 0 ? "" : error_code_in(reply);
    const bool is_denied = reply.status == 401 || reply.status == 403 ||
                           code == "ResourceNotFound" || code == "PublicAccessNotPermitted";
    const std::string reason = code == "ContainerNotFound"
                                   ? "there is no container " + in_quotes(container_)
                               : code == "BlobNotFound" ? "there is no such object"
                               : !is_denied             ? reply.failure()
                                                        : why_denied();
    fail<UsageError>("cannot {} {}: {}{}", verb, uri(name), reason,
                     code.empty() ? "" : fmt::format(" ({})", code));
  }

  Location location_;
  AzureAddress address_;
  std::string container_;
  Session session_;
};

}  // namespace

BackendPtr azure_store(const Location& location, const StoreOptions& options) {
  return std::make_shared<AzureStore>(location, options);
}

}  // namespace stretto::data
