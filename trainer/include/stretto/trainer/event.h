#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

namespace stretto {

/// The points at which algorithms, callbacks and loggers run. They are Composer's, in its order.
enum class Event : uint8_t {
  init,
  before_load,
  after_load,

  fit_start,
  iteration_start,
  epoch_start,
  before_dataloader,
  after_dataloader,
  batch_start,
  before_train_batch,
  before_forward,  // This and the next five come once for each microbatch.
  after_forward,
  before_loss,
  after_loss,
  before_backward,
  after_backward,
  after_train_batch,  // The gradients are complete, and the optimizer has not yet stepped.
  batch_end,
  batch_checkpoint,
  epoch_end,
  epoch_checkpoint,
  iteration_end,  // This and the next need an `iteration_length`.
  iteration_checkpoint,
  fit_end,

  eval_before_all,        // Around evaluation during a fit,
  eval_standalone_start,  // or around Trainer::eval.
  eval_start,
  eval_batch_start,
  eval_before_forward,
  eval_after_forward,
  eval_batch_end,
  eval_end,
  eval_standalone_end,
  eval_after_all,

  predict_start,
  predict_batch_start,
  predict_before_forward,
  predict_after_forward,
  predict_batch_end,
  predict_end,
};

std::string to_string(Event event);

/// Whether `event` comes between the start of a step and the optimizer's update.
constexpr bool is_within_step(Event event) {
  return event >= Event::before_train_batch && event <= Event::after_train_batch;
}

/// Whether `event` is the first of a call to `fit`, `eval` or `predict`.
constexpr bool starts_work(Event event) {
  return event == Event::fit_start || event == Event::eval_standalone_start ||
         event == Event::predict_start;
}

}  // namespace stretto

#pragma GCC visibility pop
