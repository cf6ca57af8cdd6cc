/* Calls the dynamic BERT as docs/deploying.md declares it, on tokens and a mask from standard input.
 *
 * Its argument is how many bytes to take off the workspace. It writes both results, or after a trap
 * whether the buffers are as they were.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "declarations.h"

enum { BATCH = 2, LENGTH = 8, WIDTH = 16, POISON = 0xFE };

static int64_t inputs[2][BATCH * LENGTH];
static struct {
  _Alignas(64) unsigned char workspace[1 << 16];
  float hidden[BATCH * LENGTH * WIDTH], pooled[BATCH * WIDTH];
} memory;

static int is_poison(const unsigned char *start, const void *end) {
  while (start != end)
    if (*start++ != POISON) return 0;
  return 1;
}

static void on_trap(int number) {
  const char *verdict = is_poison(memory.workspace, &memory + 1) ? "untouched" : "written";
  _exit(write(1, verdict, strlen(verdict)) < 0);
}

int main(int count, char **arguments) {
  if (count != 2 || fread(inputs, sizeof inputs, 1, stdin) != 1) return 2;
  intptr_t n[3], bytes = _mlir_ciface_forward_workspace_size(BATCH, LENGTH, BATCH, LENGTH);
  _mlir_ciface_forward_result_sizes(n, BATCH, LENGTH, BATCH, LENGTH);
  if (bytes > (intptr_t)sizeof memory.workspace) return 3;

  Rank2 tokens = {0, inputs[0], 0, {BATCH, LENGTH}, {LENGTH, 1}};
  Rank2 mask = {0, inputs[1], 0, {BATCH, LENGTH}, {LENGTH, 1}};
  Rank3 hidden = {0, memory.hidden, 0, {n[0], n[1], WIDTH}, {n[1] * WIDTH, WIDTH, 1}};
  Rank2 pooled = {0, memory.pooled, 0, {n[2], WIDTH}, {WIDTH, 1}};
  Rank1 workspace = {0, memory.workspace, 0, bytes - atoi(arguments[1]), 1};
  memset(&memory, POISON, sizeof memory);
  signal(SIGILL, on_trap);
  signal(SIGTRAP, on_trap);
  _mlir_ciface_forward(&tokens, &mask, &hidden, &pooled, &workspace);

  if (!is_poison(memory.workspace + bytes, memory.hidden)) return 4;
  fwrite(memory.hidden, sizeof memory.hidden, 1, stdout);
  fwrite(memory.pooled, sizeof memory.pooled, 1, stdout);
  return 0;
}
