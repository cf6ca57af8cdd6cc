/* Calls the small ResNet with static buffers. docs/deploying.md has the commands that build it.
 *
 * It reads 3x32x32 images of raw floats from standard input, and prints ten scores for each.
 */
#include <stdio.h>

/* Lowered with bare pointers: the arguments, then the out params, then the workspace. */
void forward(const float *image, float *scores, char *workspace);

static float image[3 * 32 * 32];
static float scores[10];
/* The build takes the size from the signature of @forward, where the alignment stands too. */
static _Alignas(64) char workspace[WORKSPACE_BYTES];

int main(void) {
  size_t got;
  while ((got = fread(image, 1, sizeof image, stdin)) == sizeof image) {
    forward(image, scores, workspace);
    for (int i = 0; i < 10; i++) printf("%f%c", scores[i], i < 9 ? ' ' : '\n');
  }
  if (got == 0 && !ferror(stdin)) return 0;
  fprintf(stderr, "error: an image has %zu bytes, but only %zu were read\n", sizeof image, got);
  return 1;
}
