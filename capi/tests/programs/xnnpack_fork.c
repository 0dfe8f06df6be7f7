/* Runs a convolution and a fully connected layer, forks, and runs them again. It knows nothing of
 * forkpool. The argument is the number of seconds after which the child counts as hung. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "operators.h"

enum { THREADS = 4, LAYERS = 2 };

static struct layer watched;
static atomic_int writers;

/* A thread's first write to the watched output ends here, and waits for all the other threads'. */
static void on_write(int signal_number) {
  (void)signal_number;
  atomic_fetch_add(&writers, 1);
  while (atomic_load(&writers) < THREADS) usleep(100);
  mprotect(watched.output, watched.bytes, PROT_READ | PROT_WRITE);
}

static void run(struct layer layer, pthreadpool_t pool, int count_writers) {
  memset(layer.output, 0xff, layer.bytes);
  if (count_writers) {
    watched = layer;
    atomic_store(&writers, 0);
    CHECK(mprotect(layer.output, layer.bytes, PROT_READ) == 0);
  }
  XNN(xnn_run_operator(layer.op, pool));
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  setbuf(stdout, NULL);
  XNN(xnn_initialize(NULL));
  pthreadpool_t pool = pthreadpool_create(THREADS);
  struct layer layers[LAYERS];
  layers[0] = convolution(pool, 28, 3, 1, 16, 32);
  layers[1] = fully_connected(pool, 16, 128, 512);

  void* expected[LAYERS];
  for (int i = 0; i < LAYERS; i++) {
    run(layers[i], pool, 0);
    expected[i] = memcpy(malloc(layers[i].bytes), layers[i].output, layers[i].bytes);
    run(layers[i], NULL, 0);
    CHECK(memcmp(expected[i], layers[i].output, layers[i].bytes) == 0);
  }
  printf("parent: %llx %llx\n", digest(layers[0]), digest(layers[1]));

  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(atoi(argv[1]));
    signal(SIGSEGV, on_write);
    for (int count_writers = 0; count_writers < 2; count_writers++) {
      for (int i = 0; i < LAYERS; i++) {
        run(layers[i], pool, count_writers);
        CHECK(memcmp(expected[i], layers[i].output, layers[i].bytes) == 0);
        printf("child: layer %d matches", i);
        printf(count_writers ? ", from %d threads\n" : "\n", atomic_load(&writers));
      }
    }
    pthreadpool_destroy(pool);
    return 0;
  }

  int status;
  CHECK(waitpid(child, &status, 0) == child);
  int hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
  CHECK(hung || status == 0);
  puts(hung ? "child: hung" : "child: done");
  pthreadpool_destroy(pool);
  return 0;
}
