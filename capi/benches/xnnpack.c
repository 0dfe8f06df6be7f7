/* Takes one sample of one row of benches/models, on the pthreadpool that LD_PRELOAD names. Its
 * arguments and its answer are those of benches/harness/src/request.rs. */
#include <dlfcn.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "network.h"

/* As in benches/harness/src/clock.rs, a sample is the median of several batches. */
enum { BATCHES = 5 };
static const double WARM_UP = 30e6;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The mean over `duration`, with runs back to back. */
static double time_a_run(const struct network* network, pthreadpool_t pool, double duration) {
  double started = now(), elapsed;
  long runs = 0;
  do {
    for (int i = 0; i < 4; i++, runs++) {
      for (size_t j = 0; j < network->count; j++) XNN(xnn_run_operator(network->layers[j].op, pool));
    }
  } while ((elapsed = now() - started) < duration);
  return elapsed / runs;
}

static struct network network_of(const char* row, pthreadpool_t pool) {
#define ROW(name, network) \
  if (strcmp(row, name) == 0) return network
  ROW("xnnpack-32", classifier(pool, 32));
  ROW("xnnpack-96", classifier(pool, 96));
  ROW("convolution-large", single(convolution(pool, 56, 3, 1, 64, 64)));
  ROW("convolution-small", single(convolution(pool, 14, 3, 1, 16, 16)));
  ROW("pointwise", single(convolution(pool, 28, 1, 1, 96, 96)));
  ROW("depthwise", single(convolution(pool, 56, 3, 96, 1, 1)));
  ROW("dense-large", single(fully_connected(pool, 1, 1024, 1000)));
  ROW("dense-small", single(fully_connected(pool, 1, 256, 256)));
  ROW("dense-batch", single(fully_connected(pool, 64, 512, 512)));
  ROW("max-pooling", single(max_pooling(pool, 56, 64)));
  ROW("add-row", single(add_row(pool, 3136, 32)));
  ROW("softmax", single(softmax(pool, 128, 1000)));
  ROW("sigmoid", single(sigmoid(pool, 100000)));
  puts("fails\tno such row");
  exit(0);
}

static int compare(const void* one, const void* other) {
  double a = *(const double*)one, b = *(const double*)other;
  return (a > b) - (a < b);
}

int main(int argc, char** argv) {
  CHECK(argc == 6);
  /* The loader only warns of a library that it cannot preload, and then takes the system's. */
  if (!dlopen(getenv("LD_PRELOAD"), RTLD_NOW | RTLD_NOLOAD)) {
    puts("missing\tit cannot be preloaded");
    return 0;
  }
  double span = atof(argv[5]) * 1e6;
  alarm(10 + 5 * span / 1e9);
  XNN(xnn_initialize(NULL));
  pthreadpool_t pool = pthreadpool_create(atoi(argv[4]));
  CHECK(pool != NULL);
  struct network network = network_of(argv[2], pool);

  time_a_run(&network, pool, WARM_UP);
  double times[BATCHES];
  for (size_t i = 0; i < BATCHES; i++) times[i] = time_a_run(&network, pool, span / BATCHES);
  qsort(times, BATCHES, sizeof *times, compare);
  unsigned long long hash = 0;
  for (size_t i = 0; i < network.count; i++) hash += digest(network.layers[i]);
  /* The CPU use is not measured. */
  printf("output %llx\n%.0f\t0\n", hash, times[BATCHES / 2]);
  pthreadpool_destroy(pool);
  return 0;
}
