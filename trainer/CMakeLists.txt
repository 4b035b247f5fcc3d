stretto_module(trainer
  USES tasks distributed
  LINKS Threads::Threads ZLIB::ZLIB nlohmann_json::nlohmann_json stretto_deps::utf8proc
  SOURCES
    batches.cpp best_weights.cpp callback.cpp class_names.cpp engine.cpp evaluation.cpp
    interval.cpp json_text.cpp monitored_metric.cpp optimizers.cpp
    placeholders.cpp record_queue.cpp run.cpp state.cpp
    state_archive.cpp terminal.cpp trainer.cpp trainer_options.cpp
    peak_flops.cpp
    callbacks/answers.cpp callbacks/export.cpp callbacks/monitors.cpp callbacks/speed.cpp callbacks/stoppers.cpp
    checkpoint/claim.cpp checkpoint/file.cpp checkpoint/folder.cpp
    checkpoint/loading.cpp checkpoint/local_store.cpp checkpoint/optimizer_state.cpp
    checkpoint/parts.cpp checkpoint/remote_store.cpp checkpoint/saver.cpp checkpoint/snapshot.cpp
    checkpoint/surgery.cpp
    guest/guest.cpp guest/memory_meter.cpp guest/needs.cpp guest/turns.cpp
    loggers/client_settings.cpp loggers/comet.cpp loggers/console.cpp loggers/event_file.cpp
    loggers/in_memory.cpp loggers/jsonl.cpp loggers/log_mark.cpp loggers/logged_points.cpp
    loggers/mlflow.cpp loggers/progress_bar.cpp loggers/remote.cpp loggers/stream_tap.cpp
    loggers/tensorboard.cpp loggers/text_file.cpp loggers/tracker.cpp loggers/wandb.cpp
    loop/auto_microbatching.cpp loop/batch_trainer.cpp loop/begin_fit.cpp loop/divergence_check.cpp
    loop/evaluation_schedule.cpp loop/gradient_step.cpp loop/learning_rates.cpp
    loop/packed_buffers.cpp loop/pausing.cpp loop/saving.cpp loop/step_graphs.cpp
    loop/training_clock.cpp loop/training_log.cpp loop/training_loop.cpp
    profiler/json_trace.cpp profiler/profiler.cpp profiler/recorder.cpp profiler/system_sampler.cpp
    profiler/trace_table.cpp
    ranks/agreement.cpp ranks/config_keys.cpp ranks/deepspeed.cpp ranks/fsdp.cpp ranks/same_data.cpp)
