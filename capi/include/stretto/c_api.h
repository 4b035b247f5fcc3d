/* Stretto's C interface, for C99 and for any language that can call C. Link with -lstretto_c.
 *
 * Its ABI is stable: later releases only add functions and constants. No exception leaves it, it
 * keeps no pointer unless it says so, and all texts are UTF-8. docs/c-api.md has examples. */
#ifndef STRETTO_C_API_H
#define STRETTO_C_API_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#define STRETTO_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t stretto_status;
enum {
  STRETTO_OK = 0,
  STRETTO_INVALID_ARGUMENT = 1, /* A null pointer, or a wrong shape, option, recipe or path. */
  STRETTO_BUFFER_TOO_SMALL = 2, /* The call has said what size it needs. */
  STRETTO_OUT_OF_MEMORY = 3,    /* The system's, or the budget's. */
  STRETTO_IO_ERROR = 4,
  STRETTO_CANCELLED = 5,
  STRETTO_FAILED = 6 /* Anything else. */
};

/* The message of the calling thread's last failure. It lasts until its next. */
STRETTO_API const char* stretto_last_error(void);
STRETTO_API const char* stretto_version(void);
/* For all calls but a trainer's, which has a budget of its own. */
STRETTO_API stretto_status stretto_set_threads(int32_t count);

/* It may be called from any thread. With none, warnings go to standard error. */
typedef void (*stretto_message_handler)(int32_t is_warning, const char* text, void* user);
STRETTO_API stretto_status stretto_set_message_handler(stretto_message_handler handler, void* user);

enum {
  STRETTO_FLOAT32 = 1,
  STRETTO_FLOAT64 = 2,
  STRETTO_INT32 = 3,
  STRETTO_INT64 = 4,
  STRETTO_UINT8 = 5,
  STRETTO_BOOL = 6, /* A byte that is 0 or 1. */
  STRETTO_TEXT = 7  /* A const char*. */
};
#define STRETTO_MAX_RANK 8

/* Elements in row-major order, in the host's memory. */
typedef struct stretto_array {
  const char* name; /* "input", "target", or an extra such as "attention_mask". */
  void* data;
  size_t bytes; /* The room at `data`. */
  int32_t type;
  int32_t rank;
  int64_t shape[STRETTO_MAX_RANK];
} stretto_array;

/* Models. Any number of threads may use one at once. A `device` is "cpu", "gpu", or null for the
 * best one. */
typedef struct stretto_model stretto_model;

/* `name` is a run directory, a model folder, a URI of one, or a name on the Hugging Face hub. */
STRETTO_API stretto_status stretto_model_load(const char* name, const char* device,
                                              stretto_model** model);

typedef struct stretto_file {
  const char* name; /* Within the folder, such as "config.json". */
  const void* data;
  size_t bytes;
} stretto_file;

/* From the files of a model folder. */
STRETTO_API stretto_status stretto_model_load_memory(const stretto_file* files, size_t count,
                                                     const char* device, stretto_model** model);
/* Null is no error. */
STRETTO_API void stretto_model_free(stretto_model* model);

/* The answer for an image's path or a text, as the JSON that `stretto predict` prints. `length`,
 * unless it is null, gets its bytes without the final zero, even if they did not fit. */
STRETTO_API stretto_status stretto_model_predict(const stretto_model* model, const char* input,
                                                 char* json, size_t capacity, size_t* length);

/* The model's main output, such as its logits, for a batch. An "input" of texts, or of images'
 * paths, is prepared as for `stretto_model_predict`. The caller sets the output's `data` and
 * `bytes`, and the call its type, rank and shape, even if the elements did not fit. */
STRETTO_API stretto_status stretto_model_run(const stretto_model* model,
                                             const stretto_array* inputs, size_t count,
                                             stretto_array* output);

/* Gets each piece of an answer, in whole letters. It returns 0 to end the answer there. */
typedef int32_t (*stretto_text_handler)(const char* text, size_t length, void* user);

/* `options` is null, or a list of "key=value" that ends with null. The keys are max_tokens, seed,
 * system, raw, temperature, top_k, top_p, min_p and repetition_penalty. */
STRETTO_API stretto_status stretto_model_generate(const stretto_model* model, const char* prompt,
                                                  const char* const* options,
                                                  stretto_text_handler handler, void* user);

/* Trainers. One works only within the calls below, which one thread at a time may make. If its run
 * directory has a checkpoint, it goes on from there. Once it has finished, that directory is a
 * model folder. */
typedef struct stretto_trainer stretto_trainer;

typedef struct stretto_training {
  const char* run_directory;
  const char* const* overrides; /* Null, or a list of a recipe's "key=value" that ends with null. */
  /* The data, with a sample in each row. They are not copied, and must outlast the trainer. */
  const stretto_array* arrays;
  size_t array_count;
  int64_t memory_bytes; /* How much the process may grow by, or 0 for no limit. */
  int32_t threads;      /* 0 means 1. */
} stretto_training;

/* `recipe` is a file's path, a bundled recipe's name, or YAML of more than one line. Any arrays
 * take the place of its training data. */
STRETTO_API stretto_status stretto_trainer_from_recipe(const char* recipe,
                                                       const stretto_training* training,
                                                       stretto_trainer** trainer);
/* Fine-tunes a model on the arrays. An "input" has prepared images, token ids or texts. A "target"
 * has labels, the names of classes, numbers, or for a language model the answers. */
STRETTO_API stretto_status stretto_trainer_from_model(const char* name,
                                                      const stretto_training* training,
                                                      stretto_trainer** trainer);
/* Ends the present batch, and saves. Null is no error. */
STRETTO_API void stretto_trainer_free(stretto_trainer* trainer);

/* These train for a slice of time, or to the end of a batch. `is_finished` may be null. */
STRETTO_API stretto_status stretto_trainer_run(stretto_trainer* trainer, double seconds,
                                               int32_t* is_finished);
STRETTO_API stretto_status stretto_trainer_step(stretto_trainer* trainer, int32_t* is_finished);
/* From any thread: has the present call of those two, or else the next, return STRETTO_CANCELLED.
 * Nothing is lost, and a later call goes on. */
STRETTO_API stretto_status stretto_trainer_cancel(stretto_trainer* trainer);
/* Ends the present batch, and writes a checkpoint. */
STRETTO_API stretto_status stretto_trainer_save(stretto_trainer* trainer);

/* "progress", from 0 to 1; "batch"; "epoch"; "loss"; or any key of the run's metrics.jsonl. It is
 * NaN until that has been logged. */
STRETTO_API stretto_status stretto_trainer_value(const stretto_trainer* trainer, const char* key,
                                                 double* value);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
