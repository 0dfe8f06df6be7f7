/* Prints each row's name, nanoseconds a run and output digest, with whichever pthreadpool the
 * loader finds. The argument is the number of threads. */
#include <time.h>

#include "network.h"

static const double WARM_UP = 10e6, MEASURE = 40e6;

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

int main(int argc, char** argv) {
  CHECK(argc == 2);
  XNN(xnn_initialize(NULL));
  pthreadpool_t pool = pthreadpool_create(atoi(argv[1]));
  struct {
    const char* name;
    struct network network;
  } rows[] = {
      {"whole network, 32×32 image", classifier(pool, 32)},
      {"whole network, 96×96 image", classifier(pool, 96)},
      {"convolution 3×3, 56×56, 64→64", single(convolution(pool, 56, 3, 1, 64, 64))},
      {"convolution 3×3, 14×14, 16→16", single(convolution(pool, 14, 3, 1, 16, 16))},
      {"convolution 1×1, 28×28, 96→96", single(convolution(pool, 28, 1, 1, 96, 96))},
      {"depthwise 3×3, 56×56×96", single(convolution(pool, 56, 3, 96, 1, 1))},
      {"fully connected 1×1024→1000", single(fully_connected(pool, 1, 1024, 1000))},
      {"fully connected 1×256→256", single(fully_connected(pool, 1, 256, 256))},
      {"fully connected 64×512→512", single(fully_connected(pool, 64, 512, 512))},
      {"max pooling 2×2, 56×56×64", single(max_pooling(pool, 56, 64))},
      {"add a row, 3136×32", single(add_row(pool, 3136, 32))},
      {"softmax 128×1000", single(softmax(pool, 128, 1000))},
      {"sigmoid 100,000", single(sigmoid(pool, 100000))},
  };
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    const struct network* network = &rows[i].network;
    time_a_run(network, pool, WARM_UP);
    double time = time_a_run(network, pool, MEASURE);
    unsigned long long hash = 0;
    for (size_t j = 0; j < network->count; j++) hash += digest(network->layers[j]);
    printf("%s\t%.0f\t%llx\n", rows[i].name, time, hash);
  }
  pthreadpool_destroy(pool);
  return 0;
}
