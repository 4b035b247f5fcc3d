#include "checkpoint/surgery.h"

#include <array>

#include "tasks/surgery.h"

namespace stretto {
namespace {

class SilentLogger : public Logger {
 public:
  void log_hyperparameters(const std::map<std::string, std::string>& /*values*/) override {}

 private:
  void add_metrics(const std::map<std::string, LateScalar>& /*metrics*/,
                   std::optional<LogLevel> /*level*/) override {}
};

tasks::Methods methods_of(const Engine& engine) {
  return {engine.algorithms().begin(), engine.algorithms().end()};
}

}  // namespace

void Algorithm::set_up_model(tasks::SetupStage stage, tasks::ModelSetup& setup) {
  constexpr std::array events{Event::init, Event::before_load, Event::after_load};
  const Event event = events.at(static_cast<size_t>(stage));
  State state{.device = setup.device, .precision = setup.precision, .model = setup.model};
  SilentLogger logger;
  if (uses(event) && match(event, state)) apply(event, state, logger);
  setup.model = state.model;
}

void register_surgery(const std::string& name,
                      std::function<AlgorithmPtr(const OptionReader&)> make) {
  tasks::register_method(name, [make = std::move(make)](const tasks::OptionValues& saved) {
    return make([&](const std::vector<Option>& options) { tasks::set_values(options, saved); });
  });
}

void record_surgery(const nn::Module& model, const std::string& name,
                    const std::vector<Option>& options) {
  tasks::record_surgeries(model,
                          std::vector{tasks::SavedComponent{name, tasks::values_of(options)}});
}

void record_surgery(Engine& engine) {
  tasks::record_surgeries(*engine.state().model, methods_of(engine));
}

void repeat_surgery(Engine& engine, const nn::Metadata& saved,
                    const std::vector<std::string>& excluded, const std::string& source) {
  // Only register_surgery adds to the table, so each is an algorithm.
  for (const tasks::InferenceMethodPtr& method :
       tasks::missing_surgeries(saved, *engine.state().model, methods_of(engine), excluded, source))
    engine.add_late(std::static_pointer_cast<Algorithm>(method));
}

}  // namespace stretto
