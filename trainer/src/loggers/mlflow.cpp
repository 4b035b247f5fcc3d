#include <utf8proc.h>

#include <algorithm>

#include "core/check.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "io/digests.h"
#include "io/uri.h"
#include "loggers/tracker.h"

namespace stretto {
namespace {

constexpr const char* identity_tag = "stretto.run_id";

/// The letters and digits of any script, and a few marks.
bool is_taken_by_mlflow(utf8proc_int32_t letter) {
  const utf8proc_category_t category = utf8proc_category(letter);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
         (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) ||
         std::u32string_view(U"/_.- :").find(static_cast<char32_t>(letter)) !=
             std::u32string_view::npos;
}

/// MLflow takes 250 characters that would do as a normal relative path. A key that must change for
/// that ends in a hash, so that no two become one.
std::string mlflow_key(const std::string& key) {
  constexpr int longest = 230;  // With room for the hash, and for "changed." before it.
  std::string taken;
  size_t at = 0;
  for (int count = 0; count < longest && at < key.size(); ++count) {
    utf8proc_int32_t letter = 0;
    const utf8proc_ssize_t bytes =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&key[at]),
                         static_cast<utf8proc_ssize_t>(key.size() - at), &letter);
    taken += bytes > 0 && is_taken_by_mlflow(letter) ? key.substr(at, bytes) : "_";
    at += std::max<utf8proc_ssize_t>(bytes, 1);
  }
  std::vector<std::string> parts = split(taken, '/');
  for (std::string& part : parts) {
    if (part.empty() || part == "." || part == "..") part.assign(part.size(), '_');
  }
  std::erase(parts, "");
  taken = join(parts, "/");
  if (taken.starts_with("..")) taken[0] = '_';
  return taken == key && !key.empty() ? key : taken + "-" + data::hex_digest("xxh32", key);
}

class Mlflow : public Tracker {
 public:
  explicit Mlflow(const MlflowOptions& options)
      : Tracker("MLflow", server_of(options)), options_(options) {
    const auto hidden = [&](const char* name) { return secret(name, environment(name), false); };
    const std::string token = hidden("MLFLOW_TRACKING_TOKEN");
    const std::string password = hidden("MLFLOW_TRACKING_PASSWORD");
    if (const std::string user = environment("MLFLOW_TRACKING_USERNAME"); !user.empty()) {
      credentials().user = user;
      credentials().password = password;
    } else if (!token.empty()) {
      credentials().headers = {"Authorization: Bearer " + token};
    }
    if (!options.experiment_name.empty()) return;
    given_experiment_ = environment("MLFLOW_EXPERIMENT_ID");
    options_.experiment_name =
        environment("MLFLOW_EXPERIMENT_NAME", given_experiment_.empty() ? "Default" : "");
  }

  void open(const std::string& run_id, const std::string& run_name) override {
    Json run = given_run_.empty() ? own_run(run_id, run_name) : adopted_run(run_id);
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
    std::string url =
        address(options.tracking_uri, "MLFLOW_TRACKING_URI", environment("MLFLOW_TRACKING_URI"));
    require<UsageError>(!url.empty(),
                        "MLflow needs a server: give tracking_uri, or set MLFLOW_TRACKING_URI");
    return url;
  }

  Json api(const std::string& method, const Json& body = nullptr) {
    return call("/api/2.0/mlflow/" + method, body);
  }

  // The server chooses its own identifier, so ours is a tag.
  Json own_run(const std::string& run_id, const std::string& run_name) {
    const Json experiment =
        options_.experiment_name.empty() ? Json(given_experiment_) : find_experiment();
    require(given_experiment_.empty() || experiment == given_experiment_,
            "MLFLOW_EXPERIMENT_NAME and MLFLOW_EXPERIMENT_ID name different experiments");
    Json run =
        api("runs/search", {{"experiment_ids", Json::array({experiment})},
                            {"filter", fmt::format("tags.`{}` = '{}'", identity_tag, run_id)},
                            {"max_results", 1}})["runs"][0];
    if (!run.is_null()) return run;
    return api("runs/create",
               {{"experiment_id", experiment},
                {"run_name", either(options_.run_name, run_name)},
                {"start_time", milliseconds(unix_seconds())},
                {"tags", Json::array({{{"key", identity_tag}, {"value", run_id}}})}})["run"];
  }

  /// The one in MLFLOW_RUN_ID. Steps that another program has logged there are not ours to skip.
  Json adopted_run(const std::string& run_id) {
    Json run = api("runs/get?run_id=" + data::url_encoded(given_run_, false))["run"];
    Json tag{{"key", identity_tag}, {"value", run_id}};
    const Json& tags = run["data"]["tags"];
    if (std::ranges::count(tags, tag) > 0) return run;
    tag["run_id"] = given_run_;
    api("runs/set-tag", tag);
    run["data"].erase("metrics");
    return run;
  }

  Json find_experiment() {
    const std::string lookup = "experiments/get-by-name?experiment_name=" +
                               data::url_encoded(options_.experiment_name, false);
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
  std::string given_run_ = environment("MLFLOW_RUN_ID");
  std::string given_experiment_;
  std::string id_;
  std::map<std::string, int64_t> last_steps_;
  std::map<std::string, std::string> parameters_;
};

}  // namespace

std::vector<Option> MlflowOptions::describe() {
  return with_delivery(
      {{"tracking_uri", tracking_uri, "The server; by default MLFLOW_TRACKING_URI"},
       {"experiment_name", experiment_name,
        "By default MLFLOW_EXPERIMENT_NAME, MLFLOW_EXPERIMENT_ID, or Default"},
       {"run_name", run_name, "By default the run's"}},
      delivery);
}

LoggerDestinationPtr mlflow_logger(const MlflowOptions& options) {
  return remote_logger("MLFlowLogger", std::make_unique<Mlflow>(options), options.delivery);
}

}  // namespace stretto
