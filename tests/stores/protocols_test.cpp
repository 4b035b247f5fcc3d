// What needs no real server: the local store, signatures, credentials, and the clouds' dialects.

#include "core/check.h"
#include "io/digests.h"
#include "io/ini.h"
#include "stores/azure_address.h"
#include "stores/clean_cloud.h"
#include "stores/contract.h"
#include "stores/signature.h"
#include "testing/http_server.h"

namespace stretto::testing {
namespace {

using data::ObjectStore;

}  // namespace

TEST_CASE("a directory is a store, and a wrong URI is refused without its secret") {
  const TempDir directory;
  check_store(directory / "new");
  check_store("file://" + directory / "other");
  CHECK_REFUSED(ObjectStore("oci://bucket"), "'oci://'", "s3, sftp");
  CHECK_REFUSED(ObjectStore("s3:///key"), "bucket");
  CHECK_REFUSED(ObjectStore("s3://bucket/../key"), "..");
  for (const char* uri :
       {"s3://key:hidden/x@bucket", "sftp://me:hidden@host/x", "azure://a/c?sig=hidden",
        "s3://hidden@bucket/x", "gs://bucket/x?token=hidden"}) {
    const std::string message = message_of<UsageError>([&] { ObjectStore{uri}; });
    CHECK_MENTIONS(message, "cannot hold");
    CHECK(message.find("hidden") == std::string::npos);
  }
}

TEST_CASE("the signature is that of the example in Amazon's documentation") {
  const Strings headers =
      data::signature_headers({"GET",
                               "examplebucket.s3.amazonaws.com",
                               "/",
                               {{"prefix", "J"}, {"max-keys", "2"}},
                               data::hex_digest("sha256", ""),
                               "us-east-1",
                               1369353600},
                              {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"});
  CHECK(
      headers.back().ends_with("34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST_CASE("credentials come from the environment, or from a profile as it is now") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{200, "x"});
  const CleanCloud cloud("");
  const auto authorization = [&](const ObjectStore& store) {
    store.read("key", 1);
    return server.requests().back().authorization;
  };
  cloud.home.write(
      "config",
      "\xEF\xBB\xBF[default]\r\nendpoint_url = " + server.url +
          "\r\n[profile  work]\r\n# region = no\r\nREGION=eu-west-1\r\nservices = own\r\n"
          "[services own]\r\ns3 =\r\n  endpoint_url = " +
          server.url +
          "/base/\r\nsqs =\r\n  endpoint_url = wrong\r\n[profile role]\r\nrole_arn = x\r\n");
  CHECK(authorization(ObjectStore("s3://bucket")).empty());

  const Variable profile("AWS_PROFILE", "work");
  const std::string keys =
      "[work]\naws_secret_access_key = s\naws_session_token = t\naws_access_key_id = ";
  cloud.home.write("credentials", keys + "OLD");
  const ObjectStore store("s3://bucket/a b/");
  CHECK_MENTIONS(authorization(store), "Credential=OLD/", "/eu-west-1/s3/", "x-amz-security-token");
  CHECK(server.requests().back().path == "/base/bucket/a%20b/key");
  cloud.home.write("credentials", keys + "NEW");
  CHECK_MENTIONS(authorization(store), "Credential=NEW/");
  for (const auto& [name, reason] : std::map<std::string, std::string>{
           {"absent", "no profile 'absent'"}, {"role", "role_arn"}}) {
    const Variable other("AWS_PROFILE", name);
    CHECK_REFUSED(ObjectStore("s3://bucket"), reason);
  }
  {
    const Variable region("AWS_REGION", "eu-west-1 # near");
    CHECK_REFUSED(ObjectStore("s3://bucket"), "not the name of a region");
  }
  const Variable id("AWS_ACCESS_KEY_ID", "GIVEN");
  CHECK_REFUSED(ObjectStore("s3://bucket"), "but not AWS_SECRET_ACCESS_KEY");
  const Variable secret("AWS_SECRET_ACCESS_KEY", "s");
  CHECK_MENTIONS(authorization(ObjectStore("s3://bucket")), "Credential=GIVEN/");
}

TEST_CASE("a bucket in another region is followed there, and Cloud Storage takes a bearer token") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server([](const Request& request) {
    const bool is_astray = request.authorization.find("us-east-1") != std::string::npos;
    return is_astray ? Reply{.status = 301, .headers = "x-amz-bucket-region: eu-north-1\r\n"}
                     : Reply{200, "x"};
  });
  const CleanCloud cloud(server.url);
  const Variable id("AWS_ACCESS_KEY_ID", "id");
  const Variable secret("AWS_SECRET_ACCESS_KEY", "s");
  const ObjectStore store("s3://bucket");
  CHECK(store.read("a", 1) + store.read("b", 1) == "xx");
  CHECK(server.requests().size() == 3);
  const Variable token("GCS_ACCESS_TOKEN", "ya29");
  ObjectStore("gs://bucket").read("a", 1);
  CHECK(server.requests().back().authorization == "Bearer ya29");
}

TEST_CASE("an upload in parts that fails at its end is an error, and its parts are cleared") {
  if (skips_for_want_of_curl()) return;
  Reply ending;
  const HttpServer server([&](const Request& request) {
    if (request.path.ends_with("uploads="))
      return Reply{
          200,
          "<InitiateMultipartUploadResult><UploadId>7</UploadId></InitiateMultipartUploadResult>"};
    return request.method == "POST" ? ending : Reply{};
  });
  const CleanCloud cloud(server.url);
  const ObjectStore store("s3://bucket", {.attempts = 1, .part_bytes = 1});
  const std::string bytes = noise_of(6 << 20);
  for (const auto& [reply, reason] : {std::pair(error_reply(200, "InvalidPart"), "InvalidPart"),
                                      std::pair(error_reply(404, "NoSuchUpload"), "NoSuchUpload"),
                                      std::pair(Reply{200, "   "}, "in 1 attempt")}) {
    ending = reply;
    CHECK_FAILS(store.write("key", bytes), reason);
    CHECK(server.requests().back().method + server.requests().back().path ==
          "DELETE/bucket/key?uploadId=7");
  }
  ending = {200, "  <CompleteMultipartUploadResult/>"};
  CHECK_NOTHROW(store.write("key", bytes));
}

TEST_CASE("a bucket's refusals are told apart") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server([](const Request& request) {
    return request.method == "DELETE"
               ? error_reply(404, "NoSuchBucket")
               : error_reply(403, request.path.substr(request.path.rfind('/') + 1));
  });
  const CleanCloud cloud(server.url);
  const ObjectStore store("s3://bucket");
  CHECK_REFUSED(store.remove("key"), "no bucket");
  CHECK_REFUSED(store.read("AccessDenied", 1), "credentials", "or there is no such object");
  CHECK_REFUSED(store.read("InvalidObjectState", 1), "restored");
}

TEST_CASE("Azure gets its token, its blocks and its pages, and no message has the token") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server([](const Request& request) {
    if (!request.path.ends_with("sv=1&sig=hidden")) return error_reply(403, "AuthenticationFailed");
    if (request.path.starts_with("/gone")) return error_reply(404, "ContainerNotFound");
    if (request.method == "PUT") return Reply{201};
    const bool is_last = request.path.find("marker=2") != std::string::npos;
    return Reply{
        200,
        std::string("<EnumerationResults><Blobs><Blob><Name>in/") + (is_last ? "b" : "a&amp;") +
            "</Name><Properties><Content-Length>3</Content-Length></Properties></Blob></Blobs>" +
            (is_last ? "<NextMarker/>" : "<NextMarker>2</NextMarker>") + "</EnumerationResults>"};
  });
  const CleanCloud cloud(server.url);
  CHECK_REFUSED(ObjectStore("azure://account/box").list(), "set AZURE_STORAGE_SAS_TOKEN");
  const Variable token("AZURE_STORAGE_SAS_TOKEN", "?sv=1&sig=hidden");
  const ObjectStore store("azure://account.blob.core.windows.net/box/in", {.part_bytes = 4});
  CHECK((store.list() == std::vector<data::StoredObject>{{"a&", 3}, {"b", 3}}));
  store.write("x", "abcdef");
  const std::vector<Request> requests = server.requests();
  CHECK(requests[requests.size() - 2].body == "ef");
  CHECK_MENTIONS(requests.back().path, "/box/in/x?comp=blocklist");
  CHECK_MENTIONS(requests.back().body, "00000000</Latest><Latest>",
                 "00000001</Latest></BlockList>");
  const std::string message =
      message_of<UsageError>([] { ObjectStore("azure://account/gone").read("x", 1); });
  CHECK_MENTIONS(message, "azure://account/gone/x", "no container 'gone'");
  CHECK(message.find("hidden") == std::string::npos);
}

TEST_CASE("a server that keeps failing is given up, and so is an object that changes meanwhile") {
  if (skips_for_want_of_curl()) return;
  const HttpServer busy(Reply{503});
  CHECK_MENTIONS(
      message_of<data::StoreError>([&] { ObjectStore(busy.url, {.attempts = 2}).read("x", 1); }),
      "in 2 attempts", "503");
  const HttpServer silent(Reply{0});
  CHECK_FAILS(ObjectStore(silent.url, {.attempts = 1, .stall_timeout = 0.1}).size("x"), "in time");
  int version = 0;
  const HttpServer changing([&](const Request&) {
    return Reply{200, "abc", 3, "ETag: " + std::to_string(++version) + "\r\n"};
  });
  CHECK_FAILS(ObjectStore(changing.url).read("x", 9), "has changed");
  const HttpServer touched([&](const Request&) {
    return Reply{200, "abc", 3,
                 fmt::format("Last-Modified: Mon, 0{} Jan 2024 00:00:00 GMT\r\n", ++version)};
  });
  CHECK_FAILS(ObjectStore(touched.url).read("x", 9), "has changed");
  const HttpServer astray(Reply{206, "abc", 0, "Content-Range: bytes 5-7/8\r\n"});
  CHECK_FAILS(ObjectStore(astray.url).read("x", 9), "another part");
}

TEST_CASE("an INI file is read whole, however long its lines and however it is indented") {
  const TempDir directory;
  const std::string token = std::string(190, 't') + " " + std::string(1500, 'u') + "==";
  const std::string name(80, 'n');
  auto sections = data::read_ini(directory.write(
      "a", fmt::format("; {0}\n[{1}1]\n  Token = {0}\n  url: http://a/#b\n[{1}2]\ns3 =\n\tx = 1\n"
                       "y = 2\n[empty]",
                       token, name)));
  CHECK((sections[name + "1"] == data::IniSection{{"token", token}, {"url", "http://a/#b"}}));
  CHECK((sections[name + "2"] == data::IniSection{{"s3", ""}, {"s3.x", "1"}, {"y", "2"}}));
  CHECK(sections.contains("empty"));
  CHECK(data::read_ini(directory.write("mac", "[a]\rb = c\r"))["a"]["b"] == "c");
  CHECK(data::read_ini(directory / "absent").empty());
  const std::string message = message_of<UsageError>(
      [&] { data::read_ini(directory.write("b", "[default]\nkey hidden\n")); });
  CHECK_MENTIONS(message, "b:2");
  CHECK(message.find("hidden") == std::string::npos);
}

TEST_CASE("a profile that asks for another identity never signs with the keys beside it") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{200, "x"});
  const CleanCloud cloud(server.url);
  const std::string keys = "aws_access_key_id = BASE\naws_secret_access_key = s\n";
  for (const std::string key :
       {"role_arn", "web_identity_token_file", "sso_role_name", "sso_start_url"}) {
    cloud.home.write("config", fmt::format("[default]\n{} = x\n{}", key, keys));
    CHECK_REFUSED(ObjectStore("s3://bucket"), key.starts_with("sso") ? key : "role_arn");
  }
  // Amazon's clients prefer these keys to signing in, but not to a role.
  cloud.home.write("credentials", "[default]\n" + keys);
  const ObjectStore store("s3://bucket");
  store.read("key", 1);
  CHECK_MENTIONS(server.requests().back().authorization, "Credential=BASE/");
  {
    const Variable role("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    CHECK_REFUSED(ObjectStore("s3://bucket"), "AWS_ROLE_ARN");
  }
  cloud.home.write("config", "[default]\nrole_arn = x\nsource_profile = default\n");
  CHECK_REFUSED(ObjectStore("s3://bucket").read("key", 1), "the role x");
  CHECK(server.requests().back().body.starts_with("Action=AssumeRole&"));
}

TEST_CASE("Azure's token goes only to its account, and Composer's URIs name a container") {
  const CleanCloud cloud("");
  const auto request_for = [](const std::string& host, const std::string& path) {
    const data::AzureAddress address({"azure", host, path});
    return fmt::format("{}/{}?{}", address.endpoint, address.blobs.path, address.token);
  };
  const Variable token("AZURE_STORAGE_SAS_TOKEN", "sig=1");
  CHECK(request_for("mine", "box/a") == "https://mine.blob.core.windows.net/box/a?sig=1");
  {
    const Variable account("AZURE_ACCOUNT_NAME", "mine");
    CHECK(request_for("box", "a") == "https://mine.blob.core.windows.net/box/a?sig=1");
    CHECK(request_for("box", "") == "https://mine.blob.core.windows.net/box?sig=1");
    CHECK(request_for("mine", "box/a") == "https://mine.blob.core.windows.net/box/a?sig=1");
    CHECK(request_for("other.blob.core.windows.net", "box") ==
          "https://other.blob.core.windows.net/box?");
  }
  {
    const Variable account("AZURE_STORAGE_ACCOUNT", "mine");
    CHECK(request_for("other", "box") == "https://other.blob.core.windows.net/box?");
  }
  const Variable url("AZURE_STORAGE_SAS_TOKEN", "https://mine.blob.core.windows.net/box?sig=1");
  CHECK(request_for("mine", "box") == "https://mine.blob.core.windows.net/box?sig=1");
  CHECK(request_for("other", "box") == "https://other.blob.core.windows.net/box?");

  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{200, "x"});
  const Variable endpoint("AZURE_STORAGE_BLOB_ENDPOINT", server.url);
  const Variable account("AZURE_ACCOUNT_NAME", "mine");
  ObjectStore("azure://box/in").read("x", 1);
  CHECK(server.requests().at(0).path == "/box/in/x?sig=1");
}

}  // namespace stretto::testing
