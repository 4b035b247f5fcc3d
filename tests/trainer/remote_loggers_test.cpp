#include "stretto/trainer/remote_loggers.h"

#include <cmath>
#include <list>
#include <set>

#include "core/check.h"
#include "io/digests.h"
#include "testing/http_server.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

const std::string api_key(40, 'k');  // As in the recording of the official clients.
const DeliveryOptions eagerly{.send_interval_seconds = 0.01, .close_timeout_seconds = 30};

/// Plays all three services, and keeps what they would.
class Services {
 public:
  Reply answer(const Request& request) {
    json body = json::parse(request.body.empty() ? "{}" : request.body);
    const std::string& path = request.path;
    if (path.starts_with("/api/2.0/mlflow/")) return mlflow(path.substr(16), body);
    if (path == "/graphql") return {200, json{{"data", graphql(body)}}.dump()};
    if (path.ends_with("/file_stream") && body.contains("files")) {
      const json& file = body["files"]["wandb-history.jsonl"];
      history.resize(file["offset"]);
      for (const json& row : file["content"]) history.push_back(row);
    }
    if (path.ends_with("/add/run")) runs.insert(body["experimentKey"].get<std::string>());
    if (path.find("/metrics/summary") != std::string::npos) {
      json summary{{"values", json::array()}};
      for (const auto& [key, list] : steps)
        summary["values"].push_back({{"name", key}, {"stepCurrent", list.back()}});
      return {200, summary.dump()};
    }
    if (path.ends_with("/metric")) {
      for (const json& point : body["values"]) steps[point["metricName"]].push_back(point["step"]);
    }
    return {200, R"({"runId": "run", "project_id": "project"})"};
  }

  std::set<std::string> runs;
  Strings history;
  std::map<std::string, Integers> steps;
  std::string status;

 private:
  json graphql(const json& body) {
    runs.insert(body["variables"]["name"].get<std::string>());
    if (body["operationName"] == "UpsertBucket")
      return json::parse(
          R"({"upsertBucket": {"bucket": {"project": {"name": "proj", "entity": {"name": "team"}}}}})");
    if (history.empty()) return {{"model", nullptr}};
    return {{"model",
             {{"bucket",
               {{"historyLineCount", history.size()},
                {"historyTail", json::array({history.back()}).dump()}}}}}};
  }

  Reply mlflow(const std::string& method, json& body) {
    json run{{"info", {{"run_id", "theirs"}}}};
    for (const auto& [key, list] : steps)
      run["data"]["metrics"].push_back({{"key", key}, {"step", list.back()}});
    if (method.starts_with("experiments/get-by-name")) return {404};
    if (method == "runs/search") return {200, runs.empty() ? "{}" : json{{"runs", {run}}}.dump()};
    if (method == "runs/create") runs.insert(std::to_string(runs.size()));
    if (method == "runs/update") status = body["status"];
    for (const json& point : body["metrics"]) steps[point["key"]].push_back(point["step"]);
    return {200, json{{"experiment_id", "1"}, {"run", run}}.dump()};
  }
};

/// A home and a working directory with none of the machine's own settings.
struct Keys {
  Keys() {
    fs::current_path(work.path());
    variables.emplace_back("HOME", home.path());
    variables.emplace_back("WANDB_API_KEY", api_key + "\n");
    for (const char* name : {"COMET_API_KEY", "MLFLOW_TRACKING_TOKEN"})
      variables.emplace_back(name, api_key);
    for (const char* name : {"WANDB_MODE", "WANDB_BASE_URL", "WANDB_CONFIG_DIR", "WANDB_DIR",
                             "COMET_URL_OVERRIDE", "COMET_CONFIG"})
      variables.emplace_back(name, "");
    // Should a test's own address be ignored, nothing may reach the hosted services.
    variables.emplace_back("https_proxy", "none://");
  }
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;
  ~Keys() {
    std::error_code ignored;
    fs::current_path(previous, ignored);
  }

  fs::path previous = fs::current_path();
  TempDir home;
  TempDir work;
  std::list<Variable> variables;
};

/// Two batches, which also log `more`.
void fit_logging_to(const LoggerDestinationPtr& logger, const MetricValues& more = {}) {
  TrainerOptions options = tiny_run("1ep");
  options.loggers = {logger};
  options.callbacks = {on_event(
      Event::fit_end, [&](State&, Logger& log) { log.log_metrics({more.begin(), more.end()}); })};
  Trainer(options).fit();
}

LoggerDestinationPtr logger_for(const std::string& service, const std::string& url,
                                const DeliveryOptions& delivery = eagerly) {
  if (service == "mlflow") return mlflow_logger({.tracking_uri = url + "/", .delivery = delivery});
  if (service == "wandb")
    return wandb_logger({.group = "group", .tags = {"tag"}, .base_url = url, .delivery = delivery});
  return comet_logger({.tags = {"tag"}, .base_url = url + "/clientlib/", .delivery = delivery});
}

Integers loss_steps(Services services) {
  Integers steps = services.steps["loss/train/total"];
  for (const std::string& row : services.history) {
    if (row.find("loss/train/total") != std::string::npos)
      steps.push_back(json::parse(row)["_step"]);
  }
  return steps;
}

/// As tests/oracles/make_trackers.py names them.
void gather_types(const json& value, const std::string& path, std::set<std::string>& types) {
  if (!value.is_structured()) {
    types.insert(path + ": " + value.type_name());
    return;
  }
  for (const auto& item : value.items())
    gather_types(item.value(), path + "/" + (value.is_array() ? "0" : item.key()), types);
}

/// The words of a GraphQL query, with each argument joined to its value or type.
Strings words_in(std::string query) {
  for (size_t at = 0; (at = query.find(": ", at)) != std::string::npos;) query.erase(++at, 1);
  std::ranges::replace_if(
      query,
      [](char letter) { return std::string_view("(){},]").find(letter) != std::string_view::npos; },
      ' ');
  Strings words;
  for (std::string word : split(query, ' ')) {
    if (word.starts_with('$')) word.erase(0, 1);
    if (word.ends_with(':')) word.pop_back();
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

}  // namespace

TEST_CASE("every request to Weights & Biases and Comet is one that their own clients make") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  Services services;
  const HttpServer server([&](const Request& request) { return services.answer(request); });
  TrainerOptions options = tiny_run("2ep");
  options.loggers = {logger_for("wandb", server.url), logger_for("comet", server.url)};
  options.callbacks = {
      on_event(Event::init,
               [](State& state, Logger&) { state.run_id = "0123456789abcdef0123456789abcdef"; }),
      on_event(Event::fit_end, [](State&, Logger& logger) { logger.log_metrics({{"bad", NAN}}); })};
  Trainer(options).fit();

  const json official = read_golden("trackers");
  std::set<std::string> kinds;
  for (const Request& request : server.requests()) {
    const json body = json::parse(request.body.empty() ? "{}" : request.body);
    const std::string kind(trimmed(request.method + " " + split(request.path, '?')[0] + " " +
                                   body.value("operationName", "")));
    CAPTURE(kind);
    kinds.insert(kind);
    REQUIRE(official.contains(kind));
    CHECK(request.authorization == official[kind]["authorization"].get<std::string>());
    std::set<std::string> types;
    gather_types(body, "", types);
    for (const std::string& type : types)
      CHECK_MESSAGE(std::ranges::count(official[kind]["types"].get<Strings>(), type) == 1, type);
    for (const std::string& word : words_in(body.value("query", "")))
      CHECK_MESSAGE(std::ranges::count(official[kind]["words"].get<Strings>(), word) == 1, word);
  }
  CHECK(kinds.size() == 10);
  CHECK(services.history.size() == 5);
  for (const json& key : official["history"][0])
    CHECK_MENTIONS(services.history[0], key.get<std::string>());
  CHECK_MENTIONS(services.history.back(), R"("bad":NaN)", "metrics/eval/Accuracy");
}

TEST_CASE("a resumed run continues the same remote run, and a server that stumbles loses nothing") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  for (const std::string service : {"mlflow", "wandb", "comet"}) {
    CAPTURE(service);
    const TempDir directory;
    Services services;
    int count = 0;
    const HttpServer server([&](const Request& request) {
      ++count;
      return count == 2   ? Reply{409}
             : count == 9 ? Reply{200, "<html>Log in"}
                          : services.answer(request);
    });
    const HttpServer down(Reply{502});
    // What the first life could not send is in its checkpoint. The second is killed past its own.
    for (const int64_t last : {4, 8, 0}) {
      TrainerOptions options = run_with_everything(directory.path());
      options.loggers = {logger_for(service, last == 4 ? down.url : server.url)};
      options.callbacks = {on_event(Event::batch_end, [=](State& state, Logger&) {
        if (state.timestamp.batch == last) throw Error("the machine is gone");
      })};
      options.autoresume = true;
      CHECK(message_of<Error>([&] { Trainer(options).fit(); }).empty() == (last == 0));
    }
    CHECK(loss_steps(services) == Integers{0, 1, 2, 3, 4, 5, 6, 7, 8});
    CHECK(services.runs.size() == 1);
    CHECK(services.status == (service == "mlflow" ? "FINISHED" : ""));
    for (const std::string& name : files_in(directory / "checkpoints"))
      CHECK(directory.read("checkpoints/" + name).find(api_key) == std::string::npos);
  }
}

TEST_CASE(
    "what a finished run could not send goes when it is run again, and a logger can serve a second "
    "run") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  const TempDir directory;
  Services services;
  const HttpServer server([&](const Request& request) { return services.answer(request); });
  const HttpServer down(Reply{502});
  const LoggerDestinationPtr logger = logger_for("mlflow", server.url);
  for (const LoggerDestinationPtr& destination : {logger_for("mlflow", down.url), logger, logger}) {
    TrainerOptions options = run_with_everything(directory.path(), "1ep");
    options.loggers = {destination};
    options.autoresume = true;
    Trainer trainer(options);
    trainer.fit();
    trainer.close();
    CHECK_REFUSED(trainer.eval(), "closed");
  }
  CHECK((loss_steps(services) == Integers{0, 1, 2} && services.status == "FINISHED"));

  services = {};
  TrainerOptions options = tiny_run("1ep");
  options.loggers = {logger};
  Trainer(options).fit();
  CHECK(loss_steps(services) == Integers{0, 1});
}

TEST_CASE("training ends whatever the server does, and no message has the key") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  const std::map<int, std::string> complaints{{0, "did not answer"},
                                              {500, "500: bad ***"},
                                              {401, "nothing more will be sent"},
                                              {200, "will be tried again"}};
  for (const auto& [status, complaint] : complaints) {
    const HttpServer server({status, "bad " + api_key});
    TrainerOptions options = tiny_run("9ep");
    for (const char* service : {"mlflow", "wandb", "comet"}) {
      options.loggers.push_back(
          logger_for(service, server.url,
                     {.close_timeout_seconds = status == 0 ? 0.1 : 30, .queue_size = 10}));
    }
    const Messages messages;
    Trainer(options).fit();
    CHECK_MENTIONS(messages.text, complaint, "MLflow: 140 values were not sent",
                   "Weights & Biases: 140 values", "Comet: 140 values");
    CHECK(messages.text.find(api_key) == std::string::npos);
  }
}

TEST_CASE("a remote logger that cannot work is refused before training") {
  const Keys keys;
  const Variable no_key("WANDB_API_KEY", "");
  const Variable no_server("MLFLOW_TRACKING_URI", "");
  CHECK_REFUSED(mlflow_logger(), "MLFLOW_TRACKING_URI");
  CHECK_REFUSED(mlflow_logger({.tracking_uri = "http://me:secret@127.0.0.1"}), "password",
                "MLFLOW_TRACKING_URI");
  CHECK_REFUSED(mlflow_logger({.tracking_uri = "http://me:sec/ret@127.0.0.1"}), "password");
  const Variable own_comet("COMET_API_KEY", "key*address");
  CHECK_REFUSED(comet_logger(), "a server of your own");
  CHECK_REFUSED(wandb_logger({.base_url = "http://127.0.0.1"}),
                STRETTO_HAS_CURL ? "WANDB_API_KEY" : "libcurl");
  CHECK_REFUSED(mlflow_logger({.tracking_uri = "file:./mlruns"}),
                STRETTO_HAS_CURL ? "http://" : "libcurl");
}

TEST_CASE("what the queue had no room for is sent from the log, once and in order") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  for (const std::string service : {"mlflow", "wandb", "comet"}) {
    for (const char* duration : {"2ep", "3ep"}) {  // The run was finished, or it goes on.
      CAPTURE(service);
      const TempDir directory;
      Services services;
      const HttpServer server([&](const Request& request) { return services.answer(request); });
      const HttpServer down(Reply{401});
      for (const bool is_down : {true, false}) {
        TrainerOptions options = run_with_everything(directory.path(), is_down ? "2ep" : duration);
        DeliveryOptions delivery = eagerly;
        delivery.queue_size = 12;
        options.loggers.push_back(logger_for(service, is_down ? down.url : server.url, delivery));
        options.autoresume = true;
        const Messages messages;
        Trainer(options).fit();
        CHECK((messages.text.find("were not sent") != std::string::npos) == is_down);
      }
      CHECK(loss_steps(services) == arange(duration[0] == '2' ? 6 : 9).to_vector<int64_t>());
    }
  }
}

TEST_CASE("a client that has been turned off, in a variable or a file, sends nothing") {
  if (skips_for_want_of_curl()) return;
  const HttpServer server(Reply{401});
  const auto check_silent = [&](const char* service, const std::string& cause) {
    const Messages messages;
    fit_logging_to(logger_for(service, server.url));
    CHECK_MENTIONS(messages.text, cause, "nothing is sent");
    CHECK(server.requests().empty());
  };
  for (const auto& [name, value] :
       std::map<std::string, std::string>{{"WANDB_MODE", "disabled"},
                                          {"WANDB_DISABLED", "true"},
                                          {"COMET_START_ONLINE", "0"},
                                          {"COMET_AUTO_LOG_DISABLE", "1"}}) {
    const Keys keys;
    const Variable variable(name, value);
    check_silent(name.starts_with('W') ? "wandb" : "comet", name);
  }
  for (const auto& [file, text] : std::map<std::string, std::string>{
           {"wandb/settings", "[default]\nmode = offline\n"},
           {".wandb/settings", "[default]\r\nmode = disabled\r\n"},
           {"~/.config/wandb/settings", "[default]\nmode = offline\n"},
           {".env", "OTHER=1\nCOMET_START_ONLINE='false'\n"},
           {".comet.config", "[comet_auto_log]\ndisable = True  # for now\n"},
           {"~/.comet.config", "[comet]\n  [[start]]\n  online = no\n"}}) {
    const Keys keys;
    file.starts_with('~') ? keys.home.write(file.substr(2), text) : keys.work.write(file, text);
    check_silent(file.find("wandb") != std::string::npos ? "wandb" : "comet", file);
  }
  const Keys keys;
  const Variable mode("WANDB_MODE", "ofline");
  const Variable online("COMET_START_ONLINE", "never");
  CHECK_REFUSED(logger_for("wandb", server.url), "WANDB_MODE is 'ofline'");
  CHECK_REFUSED(logger_for("comet", server.url), "COMET_START_ONLINE is 'never'");
}

TEST_CASE("a server of one's own is found where its client would find it") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  Services services;
  const HttpServer server([&](const Request& request) { return services.answer(request); });
  const HttpServer overridden(Reply{401});
  keys.home.write(".config/wandb/settings",
                  "[default]\nmode = offline\nbase_url = " + overridden.url);
  keys.work.write("wandb/settings", "[default]\nbase_url = " + server.url);
  const Variable online("WANDB_MODE", "online");
  fit_logging_to(wandb_logger({.delivery = eagerly}));
  CHECK(loss_steps(std::exchange(services, {})) == Integers{0, 1});

  {
    const std::string attributes = json{{"baseUrl", server.url}}.dump();
    std::string key = "key*";
    for (size_t bit = 0; bit < 8 * attributes.size(); bit += 6) {
      const unsigned pair = 256U * attributes[bit / 8] + attributes[bit / 8 + 1];
      key += "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[(pair >>
                                                                                 (10 - bit % 8)) %
                                                                                64];
    }
    const Variable own_key("COMET_API_KEY", key);
    fit_logging_to(comet_logger({.delivery = eagerly}));
    CHECK(loss_steps(std::exchange(services, {})) == Integers{0, 1});
  }
  keys.home.write(".comet.config", "[comet]\nurl_override = " + overridden.url);
  keys.work.write(".comet.config", "[comet]\nurl_override = " + server.url + "/clientlib/");
  fit_logging_to(comet_logger({.delivery = eagerly}));
  CHECK(loss_steps(services) == Integers{0, 1});
  CHECK(overridden.requests().empty());
}

TEST_CASE("a run or an experiment that the environment names is the one that gets the values") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  const auto requests_with = [](const char* service, const char* name, Services& services) {
    const HttpServer server([&](const Request& request) { return services.answer(request); });
    const Variable variable(name, "given");
    fit_logging_to(logger_for(service, server.url));
    std::string all;
    for (const Request& request : server.requests())
      all += request.path + " " + request.body + "\n";
    return all;
  };
  Services services;
  CHECK_MENTIONS(requests_with("wandb", "WANDB_RUN_ID", services), "/given/file_stream");
  requests_with("comet", "COMET_EXPERIMENT_KEY", services);
  CHECK(services.runs == std::set<std::string>{"given"});
  services = {};
  CHECK_MENTIONS(requests_with("mlflow", "MLFLOW_EXPERIMENT_ID", services),
                 R"(runs/create {"experiment_id":"given")");
  CHECK_MENTIONS(requests_with("mlflow", "MLFLOW_RUN_ID", services), "runs/get?run_id=given");
  CHECK(services.runs.size() == 1);
  CHECK(loss_steps(services) == Integers{0, 1, 0, 1});
}

TEST_CASE("MLflow's keys stay apart, and one that it refuses takes no other with it") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  Services services;
  const HttpServer server([&](const Request& request) {
    return request.body.find("unwelcome") != std::string::npos ? Reply{400}
                                                               : services.answer(request);
  });
  const std::string long_key(300, 'x');
  const Strings kept{"f1/新闻", "f1/评论", "a:b", "a_b", "é/.x", "a b-٣"};
  const Strings changed{"a(b", "a[b", "a//b", "/a",           "a/../b",
                        "..a", "😀",  "\xFF", long_key + "1", long_key + "2"};
  MetricValues values{{"unwelcome", 1}};
  for (const Strings& list : {kept, changed}) {
    for (const std::string& key : list) values[key] = 1;
  }
  fit_logging_to(logger_for("mlflow", server.url), values);
  for (const std::string& key : kept) CHECK(services.steps[key] == Integers{2});
  const Strings stems{"a_b",
                      "a_b",
                      "a/b",
                      "a",
                      "a/__/b",
                      "_.a",
                      "_",
                      "_",
                      long_key.substr(0, 230),
                      long_key.substr(0, 230)};
  for (size_t i = 0; i < changed.size(); ++i)
    CHECK(services.steps[stems[i] + "-" + data::hex_digest("xxh32", changed[i])] == Integers{2});
  CHECK(loss_steps(services) == Integers{0, 1});
}

TEST_CASE("a tracker's redirect is followed, and its key stays with its own server") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  for (const std::string service : {"mlflow", "wandb", "comet"}) {
    CAPTURE(service);
    Services services;
    const HttpServer elsewhere([&](const Request& request) { return services.answer(request); });
    const HttpServer server([&](const Request& request) {
      const std::string rest = request.path.substr(5);
      if (request.path.starts_with("/here"))
        return Reply{.status = 301, .headers = "Location: " + rest + "\r\n"};
      if (request.path.starts_with("/away"))
        return Reply{.status = 307, .headers = "Location: " + elsewhere.url + rest + "\r\n"};
      return request.authorization.empty() ? Reply{401} : services.answer(request);
    });
    fit_logging_to(logger_for(service, server.url + "/here"));
    CHECK(loss_steps(std::exchange(services, {})) == Integers{0, 1});

    const Messages messages;
    fit_logging_to(logger_for(service, server.url + "/away"));
    CHECK(loss_steps(services) == (service == "comet" ? Integers() : Integers{0, 1}));
    if (service == "comet") CHECK_MENTIONS(messages.text, elsewhere.url, "must not get the key");
    for (const Request& request : elsewhere.requests())
      CHECK((request.authorization.empty() && request.body.find(api_key) == std::string::npos));
  }
}

TEST_CASE("a password in a tracker's address or in a setting reaches no message, file or server") {
  if (skips_for_want_of_curl()) return;
  const Keys keys;
  const HttpServer server([](const Request& request) {
    return request.path.find("log-batch") != std::string::npos
               ? Reply{400, "hid@den token=hidden"}
               : Reply{200, R"({"run": {"info": {"run_id": "1"}}})"};
  });
  const Variable no_token("MLFLOW_TRACKING_TOKEN", "");
  const Variable uri("MLFLOW_TRACKING_URI",
                     "http://me:hid%40den@" + server.url.substr(7) + "/?token=hidden");
  TrainerOptions options = tiny_run("1ep");
  options.run_directory = keys.work.path();
  options.loggers = {mlflow_logger({.delivery = eagerly}), file_logger(), tensorboard_logger()};
  options.callbacks = {on_event(Event::fit_start, [](State&, Logger& logger) {
    logger.log_hyperparameters({{"source", "https://me:hidden@host/weights?token=hidden"}});
  })};
  Trainer(options).fit();
  std::string all;
  for (const Request& request : server.requests()) {
    CHECK(request.authorization == "Basic bWU6aGlkQGRlbg==");
    CHECK((request.path.starts_with("/api/") && request.path.ends_with("token=hidden")));
    all += request.body;
  }
  CHECK_MENTIONS(all, "https://host/weights");
  for (const auto& entry : fs::recursive_directory_iterator(keys.work.path())) {
    if (entry.is_regular_file()) all += keys.work.read(entry.path());
  }
  CHECK_MENTIONS(all, "source: https://host/weights", "400: *** ***");
  CHECK((all.find("hidden") == std::string::npos && all.find("hid@den") == std::string::npos));
}

}  // namespace stretto::testing
