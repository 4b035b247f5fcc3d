#include "loop/saving.h"

#include "best_weights.h"
#include "optimizers.h"
#include "ranks/agreement.h"
#include "stretto/runtime/streams.h"

namespace stretto {

void Saving::start() {
  if (saver_ != nullptr) saver_->start();
}

void Saving::schedule(Event event, const Timestamp& before) {
  run_.progress.save_is_due |= saver_ != nullptr && saver_->is_due(event, before);
}

void Saving::record_score(const std::string& label) {
  if (saver_ != nullptr) saver_->record_score(label);
  if (run_.options.save_folder.empty() && run_.state.communicator->rank() == 0)
    remember_if_best(run_, label);
}

void Saving::save(bool is_for_pause) {
  // After a pause within an evaluation, the save that follows that evaluation is still due.
  if (run_.progress.pending_event.empty()) run_.progress.save_is_due = false;
  const ProfileRange range(run_.state.device, "checkpoint");
  wait();
  pack_optimizers(run_.state);  // Under ZeRO, the first rank's snapshot could not do that alone.
  if (saver_ != nullptr) {
    saver_->save(is_for_pause);
  } else if (!run_.options.save_folder.empty()) {
    CheckpointSaver::join_save(run_, is_for_pause);
  }
}

void Saving::report_failure() {
  if (saver_ != nullptr) saver_->report_failure();
}

void Saving::wait() {
  if (run_.options.save_folder.empty()) return;
  wait_for_all_ranks(*run_.state.communicator, saver_ != nullptr ? &saver_->writing() : nullptr);
}

void Saving::finish() {
  if (saver_ == nullptr) return;
  saver_->wait();
  if (run_.progress.is_complete) saver_->remove_origin();
  saver_->release();
}

}  // namespace stretto
