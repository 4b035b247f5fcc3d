#include "stretto/trainer/remote_loggers.h"

#include <cmath>
#include <set>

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
    json body = json::parse(request.body, nullptr, false);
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

class Keys {
  Variable wandb_{"WANDB_API_KEY", api_key + "\n"};
  Variable mode_{"WANDB_MODE", ""};
  Variable comet_{"COMET_API_KEY", api_key};
  Variable mlflow_{"MLFLOW_TRACKING_TOKEN", api_key};
};

LoggerDestinationPtr logger_for(const std::string& service, const std::string& url,
                                const DeliveryOptions& delivery = eagerly) {
  if (service == "mlflow") return mlflow_logger({.tracking_uri = url + "/", .delivery = delivery});
  if (service == "wandb")
    return wandb_logger({.group = "group", .tags = {"tag"}, .base_url = url, .delivery = delivery});
  return comet_logger({.tags = {"tag"}, .base_url = url + "/clientlib/", .delivery = delivery});
}

Integers loss_steps(Services& services) {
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
  const Variable no_key("WANDB_API_KEY", "");
  const Variable online("WANDB_MODE", "");
  const Variable no_server("MLFLOW_TRACKING_URI", "");
  CHECK_REFUSED(mlflow_logger(), "MLFLOW_TRACKING_URI");
  CHECK_REFUSED(mlflow_logger({.tracking_uri = "http://me:secret@127.0.0.1"}), "password",
                "MLFLOW_TRACKING_URI");
  CHECK_REFUSED(mlflow_logger({.tracking_uri = "http://me:sec/ret@127.0.0.1"}), "password");
  const Variable own_comet("COMET_API_KEY", "key*address");
  const Variable no_comet_server("COMET_URL_OVERRIDE", "");
  CHECK_REFUSED(comet_logger(), "a server of your own");
  CHECK_REFUSED(wandb_logger({.base_url = "http://127.0.0.1"}),
                STRETTO_HAS_CURL ? "WANDB_API_KEY" : "libcurl");
  CHECK_REFUSED(mlflow_logger({.tracking_uri = "file:./mlruns"}),
                STRETTO_HAS_CURL ? "http://" : "libcurl");
}

}  // namespace stretto::testing
