// Roles and service accounts. Every address that a chain could reach is the test's own server.

#include <fmt/chrono.h>

#include <atomic>

#include "core/check.h"
#include "io/digests.h"
#include "stores/clean_cloud.h"
#include "stretto/io/object_store.h"
#include "testing/resuming.h"
#include "testing/servers.h"

namespace stretto::testing {
namespace {

/// A bucket, with the services that give credentials for it. It takes only the latest ones.
class Cloud {
 public:
  std::atomic<int> issued = 0;
  std::atomic<int> revoked = 0;  ///< Those up to this number have expired early.
  std::atomic<int> refusals = 0;
  std::atomic<int> life = 3600;
  std::atomic<int> outage = 0;  ///< Requests for credentials that are yet to fail.

  std::string host() const { return server.url.substr(7); }
  Request last_to(const std::string& path) const {
    std::vector<Request> all = server.requests();
    std::erase_if(all, [&](const Request& one) { return one.path != path; });
    REQUIRE(!all.empty());
    return all.back();
  }

 private:
  Reply answer(const Request& request) {
    const std::string& path = request.path;
    if (path.starts_with("/bucket")) return answer_as_bucket(request);
    if (path == "/latest/api/token") return {request.method == "PUT" ? 200 : 405, "session"};
    if (path.starts_with("/latest/") && request.header("X-aws-ec2-metadata-token") != "session")
      return {401};
    if (path.ends_with("security-credentials/")) return {200, "worker\n"};
    if (outage-- > 0) return {503};
    if (request.body.find("hidden") != std::string::npos)
      return {403,
              "<ErrorResponse><Error><Code>AccessDenied</Code><Message>hidden</Message></Error></"
              "ErrorResponse>"};

    const std::string token = fmt::format("token{}", ++issued);
    // In a zone two hours ahead.
    const std::string expiry =
        fmt::format("{:%FT%T}.000+02:00", fmt::gmtime(std::time(nullptr) + life + 7200));
    if (path != "/") {
      return {.body = json{{"AccessKeyId", "KEY"},
                           {"SecretAccessKey", "s"},
                           {"Token", token},
                           {"Expiration", expiry},
                           {"access_token", token},
                           {"expires_in", life.load()},
                           {"accessToken", token},
                           {"expireTime", expiry}}
                          .dump(),
              .headers = "Metadata-Flavor: Google\r\n"};
    }
    return {200,
            fmt::format(
                "<{0}Response><{0}Result><Credentials><AccessKeyId>ROLE{1}</"
                "AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>{2}</"
                "SessionToken><Expiration>{3}</Expiration></Credentials></{0}Result></{0}Response>",
                split(request.body, '&').front().substr(7), issued.load(), token, expiry)};
  }

  Reply answer_as_bucket(const Request& request) {
    const bool is_google = request.authorization.starts_with("Bearer");
    const std::string token =
        is_google ? request.authorization.substr(7) : request.header("x-amz-security-token");
    if (token != fmt::format("token{}", issued.load()) || issued <= revoked) {
      ++refusals;
      return is_google                  ? Reply{401}
             : request.method == "HEAD" ? Reply{400}
                                        : error_reply(400, "ExpiredToken");
    }
    if (request.path.starts_with("/bucket?")) {
      std::string page;
      for (const auto& [path, bytes] : objects_)
        page += fmt::format("<Contents><Key>{}</Key><Size>{}</Size></Contents>", path.substr(8),
                            bytes.size());
      return {200, "<ListBucketResult>" + page + "</ListBucketResult>"};
    }
    if (request.method == "PUT") objects_[request.path] = request.body;
    if (request.method == "DELETE") objects_.erase(request.path);
    if (request.method == "PUT" || request.method == "DELETE") return {};
    return objects_.contains(request.path) ? Reply{200, objects_[request.path]} : Reply{404};
  }

  std::map<std::string, std::string> objects_;

 public:
  HttpServer server{[this](const Request& request) { return answer(request); }};
  CleanCloud environment{server.url};
};

/// Whatever gives the credentials, a store outlives them three times, and asks no more than it
/// must.
void check_renewals(Cloud& cloud, const std::string& uri) {
  const data::ObjectStore store(uri);
  store.write("a", "x");
  for (int expiry = 0; expiry < 3; ++expiry) {
    const int issued = cloud.issued;
    CHECK(store.read("a", 1) == "x");
    CHECK(cloud.issued == issued);
    cloud.revoked = issued;
    CHECK((expiry == 1 ? store.size("a") == 1 : store.read("a", 1) == "x"));
    CHECK(cloud.issued > issued);
  }
}

std::string from_url_base64(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  return data::from_base64(text.append((4 - text.size() % 4) % 4, '='));
}

}  // namespace

TEST_CASE("AWS's credentials are looked for in the order of its own clients, and renewed") {
  if (skips_for_want_of_curl()) return;
  Cloud cloud;
  CleanCloud& settings = cloud.environment;
  settings.set("AWS_EC2_METADATA_SERVICE_ENDPOINT", cloud.server.url + "/");
  settings.set("AWS_EC2_METADATA_DISABLED", "false");
  check_renewals(cloud, "s3://bucket");
  CHECK(cloud.last_to("/latest/meta-data/iam/security-credentials/worker").method == "GET");

  settings.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", cloud.server.url + "/container");
  settings.set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", settings.home.write("pod", "first\n"));
  check_renewals(cloud, "s3://bucket");
  CHECK(cloud.last_to("/container").authorization == "first");

  settings.home.write("config",
                      "[default]\nrole_arn = arn:b\nsource_profile = a\nexternal_id = "
                      "e/1\n[profile a]\nrole_arn = arn:a\ncredential_source = EcsContainer\n");
  check_renewals(cloud, "s3://bucket");
  CHECK_MENTIONS(cloud.last_to("/").body, "Action=AssumeRole&", "RoleArn=arn%3Ab",
                 "ExternalId=e%2F1");
  CHECK_MENTIONS(cloud.last_to("/").authorization, "Credential=ROLE", "/us-east-1/sts/");

  settings.home.write("config", "");
  settings.set("AWS_ROLE_ARN", "arn:web");
  settings.set("AWS_WEB_IDENTITY_TOKEN_FILE", settings.home.write("web", "one"));
  check_renewals(cloud, "s3://bucket");
  const data::ObjectStore store("s3://bucket");
  settings.home.write("web", "two\r\n");
  store.size("a");
  CHECK_MENTIONS(cloud.last_to("/").body, "Action=AssumeRoleWithWebIdentity",
                 "WebIdentityToken=two");
  CHECK(cloud.last_to("/").authorization.empty());

  settings.home.write("web", "hidden");
  const std::string refusal =
      message_of<UsageError>([] { data::ObjectStore("s3://bucket").size("a"); });
  CHECK_MENTIONS(refusal, "the role arn:web", "AccessDenied");
  CHECK(refusal.find("hidden") == std::string::npos);
}

TEST_CASE("a profile's process gives credentials, and a wrong chain is refused") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{200, "x"});
  CleanCloud cloud(server.url);
  cloud.home.write(
      "config",
      "[default]\ncredential_process = cat " +
          shell_word(cloud.home.write(
              "keys", R"({"Version": 1, "AccessKeyId": "MADE", "SecretAccessKey": "s"})")));
  data::ObjectStore("s3://bucket").read("a", 1);
  CHECK_MENTIONS(server.requests().back().authorization, "Credential=MADE/");
  cloud.home.write("keys", "hidden");
  CHECK_REFUSED(data::ObjectStore("s3://bucket").read("a", 1), "credential_process",
                "no JSON object");

  cloud.home.write("config",
                   "[default]\nrole_arn = a\nsource_profile = b\n[profile b]\nrole_arn = "
                   "b\nsource_profile = default\n");
  CHECK_REFUSED(data::ObjectStore("s3://bucket"), "each other's source_profile");
  cloud.home.write("config", "");
  cloud.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1.invalid/");
  CHECK_REFUSED(data::ObjectStore("s3://bucket"), "must use https");
}

TEST_CASE("Google's default credentials are found in its own order, and renewed") {
  if (skips_for_want_of_curl()) return;
  Cloud cloud;
  CleanCloud& settings = cloud.environment;
  const std::string& url = cloud.server.url;
  settings.set("GCE_METADATA_HOST", cloud.host());
  settings.set("NO_GCE_CHECK", "false");
  check_renewals(cloud, "gs://bucket");
  CHECK(cloud.last_to("/computeMetadata/v1/instance/service-accounts/default/token")
            .header("Metadata-Flavor") == "Google");

  const json user{{"type", "authorized_user"},
                  {"client_id", "c"},
                  {"client_secret", "s"},
                  {"refresh_token", "r/1"},
                  {"token_uri", url + "/token"}};
  settings.home.write("application_default_credentials.json", user.dump());
  settings.set("CLOUDSDK_CONFIG", settings.home.path());
  check_renewals(cloud, "gs://bucket");
  CHECK_MENTIONS(cloud.last_to("/token").body, "grant_type=refresh_token", "refresh_token=r%2F1");

  const auto check_file = [&](const json& account) {
    settings.set("GOOGLE_APPLICATION_CREDENTIALS",
                 settings.home.write("account.json", "\xEF\xBB\xBF" + account.dump()));
    check_renewals(cloud, "gs://bucket");
  };
  check_file({{"type", "impersonated_service_account"},
              {"source_credentials", user},
              {"service_account_impersonation_url", url + "/other"}});
  CHECK(cloud.last_to("/other").authorization.starts_with("Bearer token"));
  check_file({{"type", "external_account"},
              {"audience", "pool"},
              {"subject_token_type", "jwt"},
              {"token_url", url + "/exchange"},
              {"credential_source", {{"file", settings.home.write("subject", "pod")}}}});
  CHECK_MENTIONS(cloud.last_to("/exchange").body, "audience=pool", "subject_token=pod");

  const auto openssl = [&](Strings words) {
    words.insert(words.begin(), "openssl");
    return Process(words, settings.home / "log").wait();
  };
  REQUIRE(openssl({"genrsa", "-out", settings.home / "key", "1024"}) == 0);
  check_file({{"type", "service_account"},
              {"client_email", "robot@example.com"},
              {"private_key", settings.home.read("key")},
              {"token_uri", url + "/token"}});
  const Strings parts = split(split(cloud.last_to("/token").body, '&').front().substr(10), '.');
  const json claims = json::parse(from_url_base64(parts.at(1)));
  CHECK(claims.at("iss").get<std::string>() == "robot@example.com");
  CHECK(claims.at("aud").get<std::string>() == url + "/token");
  CHECK(openssl({"dgst", "-sha256", "-prverify", settings.home / "key", "-signature",
                 settings.home.write("signature", from_url_base64(parts.at(2))),
                 settings.home.write("message", parts[0] + '.' + parts[1])}) == 0);

  settings.set("GOOGLE_APPLICATION_CREDENTIALS", R"({"private_key": "hidden"})");
  CHECK(message_of<UsageError>([] { data::ObjectStore{"gs://bucket"}; }) ==
        "GOOGLE_APPLICATION_CREDENTIALS is not the path of a file");
}

TEST_CASE("credentials are renewed before they expire, through an outage of their service") {
  if (skips_for_want_of_curl()) return;
  Cloud cloud;
  cloud.environment.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", cloud.server.url + "/container");
  cloud.life = 0;
  const data::ObjectStore store("s3://bucket");
  store.write("a", "x");
  cloud.outage = 3;
  for (int i = 0; i < 3; ++i) CHECK(store.read("a", 1) == "x");
  CHECK(cloud.issued == 4);
  CHECK(cloud.refusals == 0);
}

TEST_CASE("a run outlives three expiries of its credentials") {
  if (skips_for_want_of_curl()) return;
  Cloud cloud;
  cloud.environment.set("AWS_ROLE_ARN", "arn:web");
  cloud.environment.set("AWS_WEB_IDENTITY_TOKEN_FILE", cloud.environment.home.write("web", "one"));
  TrainerOptions options = tiny_run("8ep");
  options.save_folder = "s3://bucket/run";
  options.callbacks = {on_event(Event::epoch_end, [&](State& state, Logger&) {
    if (state.timestamp.epoch % 2 == 0 && state.timestamp.epoch < 8)
      cloud.revoked = cloud.issued.load();
  })};
  Trainer(options).fit();
  CHECK(cloud.refusals == 3);
  TrainerOptions later = tiny_run("9ep");
  later.load_path = "s3://bucket/run/ep8-ba16-rank0.safetensors";
  CHECK(relative_error(all_weights(*Trainer(later).state().model), all_weights(*options.model)) ==
        0);
}

}  // namespace stretto::testing
