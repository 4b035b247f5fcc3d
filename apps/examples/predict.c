/* Inference from C99: it prints a model's answer for an image or a text, or a language model's
 * reply.
 *
 *   ./predict timm/resnet18.a1_in1k cat.jpg
 *   ./predict HuggingFaceTB/SmolLM2-135M-Instruct "Where is Lisbon?" --generate */

#include <stdio.h>
#include <stdlib.h>
#include <stretto/c_api.h>

static void check(stretto_status status) {
  if (status == STRETTO_OK) return;
  fprintf(stderr, "%s\n", stretto_last_error());
  exit(status);
}

static int32_t print(const char* text, size_t length, void* stream) {
  return fwrite(text, 1, length, stream) == length && fflush(stream) == 0;
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s MODEL INPUT [--generate]\n", argv[0]);
    return 2;
  }
  stretto_model* model = NULL;
  check(stretto_model_load(argv[1], NULL, &model));
  if (argc > 3) {
    const char* options[] = {"max_tokens=64", NULL};
    check(stretto_model_generate(model, argv[2], options, print, stdout));
    puts("");
  } else {
    static char json[1 << 16];
    check(stretto_model_predict(model, argv[2], json, sizeof json, NULL));
    puts(json);
  }
  stretto_model_free(model);
  return 0;
}
