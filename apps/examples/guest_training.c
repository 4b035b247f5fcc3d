/* Training as a guest, from C99. It teaches a model to tell stripes from checks, in slices of 50 ms
 * and within a budget of memory. Kill it at any time, and it goes on when it is started again.
 *
 *   cc guest_training.c $(pkg-config --cflags --libs stretto-c) -o guest_training
 *   ./guest_training timm/resnet18.a1_in1k runs/stripes 500 [KEY=VALUE ...] */

#include <stdio.h>
#include <stdlib.h>
#include <stretto/c_api.h>

enum { count = 64, side = 64 };

static float images[count][3][side][side];
static int64_t labels[count];

static void check(stretto_status status) {
  if (status == STRETTO_OK) return;
  fprintf(stderr, "%s\n", stretto_last_error());
  exit(status);
}

static void draw_images(void) {
  for (int i = 0; i < count; ++i) {
    const int width = 2 + i / 2 % 7;
    labels[i] = i % 2;
    for (int pixel = 0; pixel < 3 * side * side; ++pixel) {
      const int y = pixel / side % side;
      const int x = pixel % side;
      const int band = (x + i) / width + (labels[i] ? y / width : 0);
      images[i][pixel / (side * side)][y][x] = band % 2 ? 1.0F : -1.0F;
    }
  }
}

int main(int argc, char** argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: %s MODEL RUN_DIRECTORY MEBIBYTES [KEY=VALUE ...]\n", argv[0]);
    return 2;
  }
  draw_images();
  const stretto_array arrays[] = {
      {"input", images, sizeof images, STRETTO_FLOAT32, 4, {count, 3, side, side}},
      {"target", labels, sizeof labels, STRETTO_INT64, 1, {count}}};
  const stretto_training training = {.run_directory = argv[2],
                                     .overrides = (const char* const*)argv + 4,
                                     .arrays = arrays,
                                     .array_count = 2,
                                     .memory_bytes = strtoll(argv[3], NULL, 10) << 20,
                                     .threads = 2};
  stretto_trainer* trainer = NULL;
  check(stretto_trainer_from_model(argv[1], &training, &trainer));
  for (int32_t is_finished = 0; !is_finished;) {
    double progress = 0;
    double loss = 0;
    check(stretto_trainer_run(trainer, 0.05, &is_finished));
    /* The host has the processor to itself here, to draw a frame or to serve a request. */
    check(stretto_trainer_value(trainer, "progress", &progress));
    check(stretto_trainer_value(trainer, "loss", &loss));
    printf("%.1f%%, loss %.4f\n", 100 * progress, loss);
    fflush(stdout);
  }
  stretto_trainer_free(trainer);
  return 0;
}
