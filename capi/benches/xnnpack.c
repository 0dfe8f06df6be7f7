/* Prints each operator's name, nanoseconds a run and output digest, with whichever pthreadpool the
 * loader finds. The argument is the number of threads. */
#include <time.h>

#include "../tests/programs/operators.h"

static const double WARM_UP = 10e6, MEASURE = 40e6;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

/* The mean over `duration`, with runs back to back. */
static double time_a_run(struct layer layer, pthreadpool_t pool, double duration) {
  double started = now(), elapsed;
  long runs = 0;
  do {
    for (int i = 0; i < 4; i++, runs++) XNN(xnn_run_operator(layer.op, pool));
  } while ((elapsed = now() - started) < duration);
  return elapsed / runs;
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  XNN(xnn_initialize(NULL));
  pthreadpool_t pool = pthreadpool_create(atoi(argv[1]));
  struct {
    const char* name;
    struct layer layer;
  } rows[] = {
      {"convolution 3×3, 56×56, 64→64", convolution(pool, 56, 3, 1, 64, 64)},
      {"convolution 3×3, 14×14, 16→16", convolution(pool, 14, 3, 1, 16, 16)},
      {"convolution 1×1, 28×28, 96→96", convolution(pool, 28, 1, 1, 96, 96)},
      {"depthwise 3×3, 56×56×96", convolution(pool, 56, 3, 96, 1, 1)},
      {"fully connected 1×1024→1000", fully_connected(pool, 1, 1024, 1000)},
      {"fully connected 1×256→256", fully_connected(pool, 1, 256, 256)},
      {"fully connected 64×512→512", fully_connected(pool, 64, 512, 512)},
      {"max pooling 2×2, 56×56×64", max_pooling(pool, 56, 64)},
      {"add a row, 3136×32", add_row(pool, 3136, 32)},
      {"softmax 128×1000", softmax(pool, 128, 1000)},
      {"sigmoid 100,000", sigmoid(pool, 100000)},
  };
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    time_a_run(rows[i].layer, pool, WARM_UP);
    double time = time_a_run(rows[i].layer, pool, MEASURE);
    printf("%s\t%.0f\t%llx\n", rows[i].name, time, digest(rows[i].layer));
  }
  pthreadpool_destroy(pool);
  return 0;
}
