#include <algorithm>
#include <set>
#include <sstream>

#include "io/digests.h"
#include "io/uri.h"
#include "stores/backend.h"
#include "stores/bucket_settings.h"
#include "stores/session.h"
#include "stores/signature.h"
#include "stores/xml.h"

namespace stretto::data {
namespace {

constexpr int64_t most_parts = 10'000;
constexpr int64_t smallest_part = 5 << 20;

struct BucketRequest {
  std::string method{};
  std::optional<std::string> name{};  ///< Without one, it is for the bucket.
  Parameters query{};
  std::string_view body{};
};

bool is_region(std::string_view text) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

/// Empty if it names none.
std::string region_named_in(const HttpReply& reply) {
  const pugi::xml_document document = xml_in(reply);
  const pugi::xml_node error = document.child("Error");
  for (const std::string& region :
       {reply.header("x-amz-bucket-region"), std::string(error.child_value("Region")),
        region_in_address(error.child_value("Endpoint")), region_in_address(reply.redirect)}) {
    if (!region.empty()) return region;
  }
  return "";
}

/// The answer to a HEAD has no code.
bool may_have_expired(const HttpReply& reply, const Credentials& used) {
  if (reply.status != 400 && reply.status != 403) return reply.status == 401;
  const std::string code = error_code_in(reply);
  return code.empty() || code.find("Token") != std::string::npos || code == "InvalidAccessKeyId" ||
         (reply.status == 403 && used.is_anonymous());
}

/// Amazon's protocol, which Cloud Storage's XML interface speaks too.
class S3Store : public ObjectStore::Backend {
 public:
  S3Store(const Location& location, const StoreOptions& options)
      : location_(location),
        settings_(is_google() ? BucketSettings::of_cloud_storage(options)
                              : BucketSettings::of_s3(options)),
        identity_(settings_.credentials),
        region_(settings_.region),
        session_(location.uri(""), options) {}

  std::string uri(const std::string& name) const override { return location_.uri(name); }

  std::optional<int64_t> size(const std::string& name) override {
    const HttpReply reply = exchange("find", {"HEAD", name});
    if (reply.status == 404) return std::nullopt;
    return checked(reply, "find", name).length;
  }

  std::optional<int64_t> modified(const std::string& name) override {
    return modified_in(exchange("find", {"HEAD", name}));
  }

  std::vector<StoredObject> list(int64_t most) override {
    const std::string prefix = location_.prefix();
    Parameters query{{"list-type", "2"}, {"prefix", prefix}};
    std::vector<StoredObject> objects;
    std::set<std::string> tokens;
    while (true) {
      const pugi::xml_document document =
          xml_of(perform("list", {"GET", std::nullopt, query}), "ListBucketResult", uri(""));
      const pugi::xml_node page = document.document_element();
      for (const pugi::xml_node item : page.children("Contents")) {
        const std::string key = item.child_value("Key");
        if (key.starts_with(prefix))
          objects.push_back({key.substr(prefix.size()), item.child("Size").text().as_llong()});
      }
      if (!page.child("IsTruncated").text().as_bool() || std::ssize(objects) >= most)
        return objects;
      const std::string token = page.child_value("NextContinuationToken");
      require<StoreError>(!token.empty() && tokens.insert(token).second,
                          "cannot list {}: the server gives no next page", uri(""));
      query["continuation-token"] = token;
    }
  }

  void read(const std::string& name, const ObjectStore::Receiver& receive) override {
    checked(exchange("read", {"GET", name}, &receive), "read", name);
  }

  void write(const std::string& name, std::string_view bytes) override {
    const int64_t part_bytes = std::max(
        {session_.options().part_bytes, smallest_part, ceil_div(std::ssize(bytes), most_parts)});
    if (std::ssize(bytes) <= part_bytes) {
      perform("write", {"PUT", name, {}, bytes});
      return;
    }
    const std::string upload = xml_of(perform("write", {"POST", name, {{"uploads", ""}}}),
                                      "InitiateMultipartUploadResult", uri(name))
                                   .document_element()
                                   .child_value("UploadId");
    try {
      write_parts(name, upload, bytes, part_bytes);
    } catch (const Error&) {
      abandon(name, upload);
      throw;
    }
  }

  void remove(const std::string& name) override {
    const HttpReply reply = exchange("delete", {"DELETE", name});
    if (reply.status != 404 || error_code_in(reply) == "NoSuchBucket")
      checked(reply, "delete", name);
  }

 private:
  bool is_google() const { return location_.scheme == "gs"; }

  void write_parts(const std::string& name, const std::string& upload, std::string_view bytes,
                   int64_t part_bytes) {
    pugi::xml_document document;
    pugi::xml_node parts = document.append_child("CompleteMultipartUpload");
    for (int64_t first = 0; first < std::ssize(bytes); first += part_bytes) {
      const std::string number = std::to_string(first / part_bytes + 1);
      const HttpReply reply = perform("write", {"PUT",
                                                name,
                                                {{"partNumber", number}, {"uploadId", upload}},
                                                bytes.substr(first, part_bytes)});
      pugi::xml_node part = parts.append_child("Part");
      part.append_child("PartNumber").text() = number.c_str();
      part.append_child("ETag").text() = reply.header("etag").c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw);
    join_parts(name, upload, text.str(), std::ssize(bytes));
  }

  /// It answers 200 at once, sends spaces for up to some minutes, and only then tells the outcome.
  void join_parts(const std::string& name, const std::string& upload, const std::string& parts,
                  int64_t bytes) {
    const auto is_joined = [](const HttpReply& reply) {
      return !xml_in(reply).child("CompleteMultipartUploadResult").empty();
    };
    const Call once = call_for("write", {"POST", name, {{"uploadId", upload}}, parts});
    int attempts = 0;
    const HttpReply reply = session_.send({.action = once.action,
                                           .request =
                                               [&] {
                                                 ++attempts;
                                                 return once.request();
                                               },
                                           .is_transient =
                                               [&](const HttpReply& answer) {
                                                 return once.is_transient(answer) ||
                                                        (answer.succeeded() && !is_joined(answer) &&
                                                         error_code_in(answer).empty());
                                               },
                                           .renews = once.renews,
                                           .slowness = 10});
    // An earlier attempt may have finished it, and lost only its answer.
    if (reply.status == 404 && attempts > 1 && size(name) == bytes) return;
    require<StoreError>(is_joined(checked(reply, "write", name)), "cannot write {}: {}", uri(name),
                        error_code_in(reply));
  }

  void abandon(const std::string& name, const std::string& upload) try {
    Call call = call_for("clear the parts of", {"DELETE", name, {{"uploadId", upload}}});
    call.may_repeat = false;
    session_.send(call);
  } catch (const Error& error) {
    warn("{}; a lifecycle rule can delete them", error.what());
  }

  HttpRequest signed_request(const BucketRequest& wanted, const std::string& body_sha256,
                             const Credentials& credentials) {
    const std::string region = this->region();
    const std::string& bucket = location_.host;
    // A certificate for a bucket's own host would not cover a name with dots.
    const bool has_own_host =
        settings_.is_virtual_hosted.value_or(settings_.endpoint.empty() && is_region(bucket));
    require<UsageError>(!has_own_host || std::ranges::all_of(split(bucket, '.'), is_region),
                        "the bucket {} cannot be named in a host; set addressing_style to path",
                        in_quotes(bucket));
    std::string base =
        settings_.endpoint.empty() ? "https://" + amazon_host("s3", region) : settings_.endpoint;
    if (has_own_host) base.insert(base.find("//") + 2, bucket + '.');
    const size_t host = base.find("//") + 2;
    const size_t slash = std::min(base.find('/', host), base.size());
    std::string path = base.substr(slash);
    if (!has_own_host) path.append("/").append(url_encoded(bucket, false));
    if (wanted.name || path.empty())
      path.append("/").append(url_encoded(wanted.name ? location_.key(*wanted.name) : ""));

    HttpRequest request{.url = base.substr(0, slash) + path + (wanted.query.empty() ? "" : "?") +
                               query_of(wanted.query),
                        .method = wanted.method,
                        .body = wanted.body,
                        .authorities = settings_.authorities};
    if (!credentials.key_id.empty()) {
      request.headers = signature_headers({wanted.method, base.substr(host, slash - host), path,
                                           wanted.query, body_sha256, region, std::time(nullptr)},
                                          credentials);
    } else if (!credentials.bearer_token.empty()) {
      request.headers = {"Authorization: Bearer " + credentials.bearer_token};
    }
    return request;
  }

  Call call_for(const char* verb, const BucketRequest& request) {
    const auto used = std::make_shared<Credentials>();
    return {fmt::format("{} {}", verb, uri(request.name.value_or(""))),
            [this, request, used, hash = hex_digest("sha256", request.body),
             checksum = request.method == "PUT" ? base64_digest("md5", request.body) : ""] {
              HttpRequest made = signed_request(request, hash, *used = identity_.current());
              // The one checksum that every such service verifies, however a request is signed.
              if (!checksum.empty()) made.headers.push_back("Content-MD5: " + checksum);
              return made;
            },
            [is_post = request.method == "POST"](const HttpReply& reply) {
              if (reply.succeeded() && !is_post) return false;
              const std::string code = error_code_in(reply);
              return code == "RequestTimeout" || code == "InternalError" || code == "SlowDown" ||
                     code == "IncompleteBody" || code == "BadDigest" ||
                     code == "XAmzContentSHA256Mismatch";
            },
            [this, used](const HttpReply& reply) {
              return may_have_expired(reply, *used) && identity_.renew(*used);
            }};
  }

  /// A bucket in another region says which, and is asked again there.
  HttpReply exchange(const char* verb, const BucketRequest& request,
                     const ObjectStore::Receiver* receive = nullptr) {
    const Call call = call_for(verb, request);
    const auto send = [&] {
      return receive != nullptr ? session_.download(call, *receive) : session_.send(call);
    };
    const std::string assumed = region();
    HttpReply reply = send();
    if (is_google() || (reply.status != 301 && reply.status != 307 && reply.status != 400))
      return reply;
    std::string actual = region_named_in(reply);
    if (actual.empty() &&
        (request.method == "HEAD" || error_code_in(reply) == "IllegalLocationConstraintException"))
      actual = region_named_in(session_.send(
          call_for("find", {"GET", std::nullopt, {{"list-type", "2"}, {"max-keys", "0"}}})));
    if (!is_region(actual) || actual == assumed) return reply;
    std::unique_lock lock(mutex_);
    region_ = actual;
    lock.unlock();
    return send();
  }

  HttpReply perform(const char* verb, const BucketRequest& request) {
    return checked(exchange(verb, request), verb, request.name.value_or(""));
  }

  HttpReply checked(HttpReply reply, const char* verb, const std::string& name) const {
    if (reply.succeeded()) return reply;
    const std::string code = reply.status == 0 ? "" : error_code_in(reply);
    // Whoever may not list a bucket is not told what it lacks.
    const bool may_be_missing = code == "AccessDenied" && std::string_view(verb) == "read";
    fail<UsageError>("cannot {} {}: {}{}{}", verb, uri(name), reason_for(reply, code),
                     may_be_missing ? "; or there is no such object" : "",
                     code.empty() ? "" : fmt::format(" ({})", code));
  }

  std::string reason_for(const HttpReply& reply, const std::string& code) const {
    if (code == "NoSuchBucket") return "there is no bucket " + in_quotes(location_.host);
    if (code == "NoSuchKey") return "there is no such object";
    if (code == "InvalidObjectState") return "it is in an archive, and must be restored first";
    if (code == "RequestTimeTooSkewed") return "this machine's clock is wrong";
    if (reply.status != 401 && reply.status != 403 && !code.ends_with("Token"))
      return reply.failure();
    const Credentials credentials = identity_.current();
    if (credentials.is_anonymous()) {
      return fmt::format(
          "it needs credentials, and there are none; set {}",
          is_google()
              ? "GOOGLE_APPLICATION_CREDENTIALS, GCS_KEY and GCS_SECRET, or GCS_ACCESS_TOKEN"
              : "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
    }
    return fmt::format("the credentials from {} are wrong, have expired or do not allow it",
                       credentials.origin);
  }

  std::string region() {
    const std::scoped_lock lock(mutex_);
    return region_;
  }

  Location location_;
  BucketSettings settings_;
  mutable Identity identity_;
  std::mutex mutex_;
  std::string region_;
  Session session_;
};

}  // namespace

BackendPtr s3_store(const Location& location, const StoreOptions& options) {
  return std::make_shared<S3Store>(location, options);
}

}  // namespace stretto::data
