#include "core/check.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "io/digests.h"
#include "io/uri.h"
#include "loggers/client_settings.h"
#include "loggers/tracker.h"

namespace stretto {
namespace {

/// The release of Comet's client whose requests these follow. The server asks for it.
constexpr const char* comet_protocol = "3.59.1";

class Comet : public Tracker {
 public:
  Comet(const CometOptions& options, const ClientSettings& client)
      : Tracker("Comet", server_of(options, client)),
        options_(options),
        key_(secret("COMET_API_KEY", client.text("COMET_API_KEY"), true)),
        given_experiment_(client.text("COMET_EXPERIMENT_KEY")) {
    credentials().headers = {"Authorization: " + key_};
    options_.project_name = either(options.project_name, client.text("COMET_PROJECT_NAME"));
    options_.workspace = either(options.workspace, client.text("COMET_WORKSPACE"));
  }

  void open(const std::string& run_id, const std::string& run_name) override {
    experiment_ = either(given_experiment_, run_id);
    run_ = call("/clientlib/logger/add/run", {{"apiKey", key_},
                                              {"local_timestamp", milliseconds(unix_seconds())},
                                              {"experimentKey", experiment_},
                                              {"offline", false},
                                              {"projectName", text_or_null(options_.project_name)},
                                              {"teamName", text_or_null(options_.workspace)},
                                              {"libVersion", comet_protocol},
                                              {"getOrCreateEnabled", true}});
    require(run_["runId"].is_string(), "the server's answer names no run");
    report(true);
    find_last_steps();
    call("/api/rest/v2/write/experiment/log-other",
         {{"experimentKey", experiment_},
          {"key", "Name"},
          {"value", options_.name.empty() ? run_name : options_.name}});
    if (options_.tags.empty()) return;
    call("/clientlib/tags/add-tags-to-experiment",
         {{"apiKey", key_}, {"experimentKey", experiment_}, {"addedTags", options_.tags}});
  }

  bool has(const MetricPoint& point) const override {
    const auto last = last_steps_.find(point.key);
    return last != last_steps_.end() && point.step <= last->second;
  }

  void send_parameters(const std::map<std::string, std::string>& values) override {
    Json list = Json::array();
    for (const auto& [name, value] : values) {
      list.push_back({{"parameterName", name},
                      {"parameterValue", value},
                      {"step", nullptr},
                      {"source", "manual"},
                      {"context", nullptr},
                      {"timestamp", milliseconds(unix_seconds())}});
    }
    call("/clientlib/batch/logger/experiment/parameter",
         {{"experimentKey", experiment_}, {"values", list}});
  }

  void send_metrics(const std::vector<MetricPoint>& points) override {
    Json list = Json::array();
    for (const MetricPoint& point : points) {
      list.push_back({{"metricName", point.key},
                      {"metricValue", number(point.value)},
                      {"step", point.step},
                      {"epoch", point.epoch},
                      {"context", nullptr},
                      {"timestamp", milliseconds(point.unix_time)}});
    }
    call("/clientlib/batch/logger/experiment/metric",
         {{"experimentKey", experiment_}, {"values", list}});
  }

  void show_life() override { report(true); }
  void finish(FitStatus /*status*/) override { report(false); }

 protected:
  bool is_key_in_requests() const override { return true; }

 private:
  /// After an asterisk, a key names its own server: as JSON, in Base64. Empty if that is
  /// unreadable.
  static std::string server_of_key(const std::string& key) {
    const size_t mark = key.find('*');
    if (mark == std::string::npos || key.ends_with('*')) return "https://www.comet.com";
    std::string encoded = key.substr(mark + 1, key.find('=', mark) - mark - 1);
    encoded.append((4 - encoded.size() % 4) % 4, '=');
    const Json attributes = Json::parse(data::from_base64(encoded), nullptr, false);
    const bool is_named = attributes.contains("baseUrl") && attributes["baseUrl"].is_string();
    return is_named ? attributes["baseUrl"].get<std::string>() : "";
  }

  /// Comet's setting usually ends in "/clientlib/".
  static std::string server_of(const CometOptions& options, const ClientSettings& client) {
    const std::string url =
        address(options.base_url, "COMET_URL_OVERRIDE",
                client.text("COMET_URL_OVERRIDE", server_of_key(client.text("COMET_API_KEY"))));
    require<UsageError>(!url.empty(),
                        "COMET_API_KEY is for a server of your own; name that in base_url, or in "
                        "COMET_URL_OVERRIDE");
    return url.substr(0, url.rfind("/clientlib"));
  }

  void find_last_steps() {
    last_steps_.clear();
    try {
      Json summary = call("/api/rest/v2/experiment/metrics/summary?experimentKey=" +
                          data::url_encoded(experiment_, false));
      for (Json& metric : summary["values"]) {
        if (metric["stepCurrent"].is_number())
          last_steps_[metric.value("name", "")] = metric["stepCurrent"].get<int64_t>();
      }
    } catch (const TrackerFailure& failure) {
      if (failure.status != 400 && failure.status != 404)
        throw;  // A new experiment may not be listed yet.
    }
  }

  void report(bool is_alive) {
    call("/clientlib/status-report/update", {{"apiKey", key_},
                                             {"runId", run_["runId"]},
                                             {"experimentKey", experiment_},
                                             {"projectId", run_["project_id"]},
                                             {"is_alive", is_alive},
                                             {"local_timestamp", milliseconds(unix_seconds())},
                                             {"offline", false}});
  }

  CometOptions options_;
  std::string key_;
  std::string given_experiment_;
  std::string experiment_;
  Json run_;
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace

std::vector<Option> CometOptions::describe() {
  return with_delivery(
      {{"project_name", project_name, "By default COMET_PROJECT_NAME"},
       {"workspace", workspace, "By default COMET_WORKSPACE, or the key's own"},
       {"name", name, "By default the run's"},
       {"tags", tags, "For the experiment"},
       {"base_url", base_url, "By default COMET_URL_OVERRIDE, or the hosted service"}},
      delivery);
}

LoggerDestinationPtr comet_logger(const CometOptions& options) {
  const ClientSettings client = ClientSettings::of_comet();
  if (!client.flag("COMET_START_ONLINE", true))
    return turned_off_logger("Comet", client.origin("COMET_START_ONLINE") + " is off");
  if (client.flag("COMET_AUTO_LOG_DISABLE", false))
    return turned_off_logger("Comet", client.origin("COMET_AUTO_LOG_DISABLE") + " is set");
  return remote_logger("CometMLLogger", std::make_unique<Comet>(options, client), options.delivery);
}

}  // namespace stretto
