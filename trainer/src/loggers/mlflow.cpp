#include <algorithm>
#include <cctype>

#include "loggers/tracker.h"
#include "support/check.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace stretto {
namespace {

/// MLflow takes few characters, and nothing that would not do as a relative path.
std::string mlflow_key(const std::string& key) {
  constexpr size_t longest = 240;
  std::vector<std::string> parts = split(key.substr(0, longest), '/');
  for (std::string& part : parts) {
    std::ranges::replace_if(
        part,
        [](unsigned char letter) {
          return letter > 0x7F ||
                 (std::isalnum(letter) == 0 && letter != '-' && letter != '.' && letter != ' ');
        },
        '_');
    if (part.empty() || part.starts_with('.')) part.insert(part.begin(), '_');
  }
  return join(parts, "/");
}

class Mlflow : public Tracker {
 public:
  explicit Mlflow(const MlflowOptions& options)
      : Tracker("MLflow", server_of(options)), options_(options) {
    const std::string token = secret("MLFLOW_TRACKING_TOKEN", false);
    credentials().user = environment("MLFLOW_TRACKING_USERNAME");
    credentials().password = secret("MLFLOW_TRACKING_PASSWORD", false);
    if (credentials().user.empty() && !token.empty())
      credentials().headers = {"Authorization: Bearer " + token};
    options_.experiment_name =
        setting(options.experiment_name, "MLFLOW_EXPERIMENT_NAME", "Default");
  }

  // The server chooses its own identifier, so ours is a tag.
  void open(const std::string& run_id, const std::string& run_name) override {
    const Json experiment = find_experiment();
    Json run = api("runs/search", {{"experiment_ids", Json::array({experiment})},
                                   {"filter", fmt::format("tags.`stretto.run_id` = '{}'", run_id)},
                                   {"max_results", 1}})["runs"][0];
    if (run.is_null()) {
      run = api("runs/create",
                {{"experiment_id", experiment},
                 {"run_name", options_.run_name.empty() ? run_name : options_.run_name},
                 {"start_time", milliseconds(unix_seconds())},
                 {"tags", Json::array({{{"key", "stretto.run_id"}, {"value", run_id}}})}})["run"];
    }
    id_ = run["info"]["run_id"].get<std::string>();
    last_steps_.clear();
    parameters_.clear();
    for (const Json& metric : run["data"]["metrics"])
      last_steps_[metric.value("key", "")] = metric.value("step", int64_t{0});
    for (const Json& parameter : run["data"]["params"])
      parameters_[parameter.value("key", "")] = parameter.value("value", "");
    api("runs/update", {{"run_id", id_}, {"status", "RUNNING"}});
  }

  bool has(const MetricPoint& point) const override {
    const auto last = last_steps_.find(mlflow_key(point.key));
    return last != last_steps_.end() && point.step <= last->second;
  }

  // A parameter can never change, so a resumed run's new value becomes a tag.
  void send_parameters(const std::map<std::string, std::string>& values) override {
    constexpr size_t longest_value = 500;
    constexpr size_t most_in_a_request = 100;
    std::vector<std::pair<const char*, Json>> entries;
    std::map<std::string, std::string> known = parameters_;
    for (const auto& [name, whole] : values) {
      const std::string value = whole.substr(0, longest_value);
      const auto [entry, is_new] = known.try_emplace(mlflow_key(name), value);
      if (is_new) entries.emplace_back("params", Json{{"key", entry->first}, {"value", value}});
      if (entry->second != value)
        entries.emplace_back("tags", Json{{"key", "changed." + entry->first}, {"value", value}});
    }
    for (size_t first = 0; first < entries.size(); first += most_in_a_request) {
      Json batch{{"run_id", id_}};
      for (size_t i = first; i < std::min(entries.size(), first + most_in_a_request); ++i)
        batch[entries[i].first].push_back(entries[i].second);
      api("runs/log-batch", batch);
    }
    parameters_ = known;
  }

  void send_metrics(const std::vector<MetricPoint>& points) override {
    Json metrics = Json::array();
    for (const MetricPoint& point : points) {
      metrics.push_back({{"key", mlflow_key(point.key)},
                         {"value", number(point.value)},
                         {"timestamp", milliseconds(point.unix_time)},
                         {"step", point.step}});
    }
    api("runs/log-batch", {{"run_id", id_}, {"metrics", metrics}});
  }

  void finish(FitStatus status) override {
    const char* word = status == FitStatus::failed   ? "FAILED"
                       : status == FitStatus::paused ? "KILLED"
                                                     : "FINISHED";
    api("runs/update",
        {{"run_id", id_}, {"status", word}, {"end_time", milliseconds(unix_seconds())}});
  }

 private:
  static std::string server_of(const MlflowOptions& options) {
    std::string url = address(options.tracking_uri, "MLFLOW_TRACKING_URI", "");
    require<UsageError>(!url.empty(),
                        "MLflow needs a server: give tracking_uri, or set MLFLOW_TRACKING_URI");
    return url;
  }

  Json api(const std::string& method, const Json& body = nullptr) {
    return call("/api/2.0/mlflow/" + method, body);
  }

  Json find_experiment() {
    const std::string lookup =
        "experiments/get-by-name?experiment_name=" +
        percent_encoded(options_.experiment_name, R"( !"#$&'()*+,/:;<=>?@[\]^`{|})");
    try {
      return api(lookup)["experiment"]["experiment_id"];
    } catch (const TrackerFailure& failure) {
      if (failure.status != 404) throw;
    }
    try {
      return api("experiments/create", {{"name", options_.experiment_name}})["experiment_id"];
    } catch (const TrackerFailure& failure) {
      if (failure.status != 400) throw;
    }
    return api(lookup)["experiment"]["experiment_id"];  // Another run has just created it.
  }

  MlflowOptions options_;
  std::string id_;
  std::map<std::string, int64_t> last_steps_;
  std::map<std::string, std::string> parameters_;
};

}  // namespace

std::vector<Option> MlflowOptions::describe() {
  return with_delivery(
      {{"tracking_uri", tracking_uri, "The server; by default MLFLOW_TRACKING_URI"},
       {"experiment_name", experiment_name, "By default MLFLOW_EXPERIMENT_NAME, or Default"},
       {"run_name", run_name, "By default the run's"}},
      delivery);
}

LoggerDestinationPtr mlflow_logger(const MlflowOptions& options) {
  return remote_logger("MLFlowLogger", std::make_unique<Mlflow>(options), options.delivery);
}

}  // namespace stretto
