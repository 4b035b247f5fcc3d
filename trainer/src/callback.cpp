#include "stretto/trainer/callback.h"
#include "core/type_name.h"

#include <array>
#include <utility>

namespace stretto {
namespace {

class CallbackOnEvent : public Callback {
 public:
  CallbackOnEvent(Event event, std::function<void(State&, Logger&)> action)
      : event_(event), action_(std::move(action)) {}

  bool uses(Event event) const override { return event == event_; }
  void run_event(Event event, State& state, Logger& logger) override {
    if (event == event_) action_(state, logger);
  }

 private:
  Event event_;
  std::function<void(State&, Logger&)> action_;
};

}  // namespace

std::vector<std::string> enum_names(LogLevel /*any*/) { return {"fit", "epoch", "batch"}; }

std::string Participant::name() const { return type_name(typeid(*this)); }

CallbackPtr on_event(Event event, std::function<void(State&, Logger&)> action) {
  return std::make_shared<CallbackOnEvent>(event, std::move(action));
}

std::string to_string(Event event) {
  static constexpr std::array names{"init",
                                    "before_load",
                                    "after_load",
                                    "fit_start",
                                    "iteration_start",
                                    "epoch_start",
                                    "before_dataloader",
                                    "after_dataloader",
                                    "batch_start",
                                    "before_train_batch",
                                    "before_forward",
                                    "after_forward",
                                    "before_loss",
                                    "after_loss",
                                    "before_backward",
                                    "after_backward",
                                    "after_train_batch",
                                    "batch_end",
                                    "batch_checkpoint",
                                    "epoch_end",
                                    "epoch_checkpoint",
                                    "iteration_end",
                                    "iteration_checkpoint",
                                    "fit_end",
                                    "eval_before_all",
                                    "eval_standalone_start",
                                    "eval_start",
                                    "eval_batch_start",
                                    "eval_before_forward",
                                    "eval_after_forward",
                                    "eval_batch_end",
                                    "eval_end",
                                    "eval_standalone_end",
                                    "eval_after_all",
                                    "predict_start",
                                    "predict_batch_start",
                                    "predict_before_forward",
                                    "predict_after_forward",
                                    "predict_batch_end",
                                    "predict_end"};
  static_assert(names.size() == static_cast<size_t>(Event::predict_end) + 1);
  return names.at(static_cast<size_t>(event));
}

}  // namespace stretto
