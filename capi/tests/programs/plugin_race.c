/* A library whose constructor uses the global pool while another thread makes that pool's first call.
 * With HOST defined, it is the program that loads that library. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

typedef void (*task)(void*, size_t);

static void nothing(void* context, size_t i) {}

#ifdef HOST
static void* load(void* path) { return dlopen(path, RTLD_NOW); }

int main(int argc, char** argv) {
  alarm(60);
  void* ours = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
  assert(argc == 3 && ours);
  void* (*global)(void) = dlsym(ours, "forkpool_global");
  int (*set_count)(size_t) = dlsym(ours, "forkpool_set_thread_count");
  void (*run)(void*, task, void*, size_t, uint32_t) = dlsym(ours, "pthreadpool_parallelize_1d");
  assert(set_count(2) == 0);
  void* pool = global();

  /* The constructor writes to descriptor 100 when it has begun. */
  int ends[2];
  char begun;
  assert(pipe(ends) == 0 && dup2(ends[1], 100) == 100);
  pthread_t loader;
  assert(pthread_create(&loader, NULL, load, argv[2]) == 0 && read(ends[0], &begun, 1) == 1);
  run(pool, nothing, NULL, 100, 0);
  assert(pthread_join(loader, NULL) == 0);
  puts("done");
  return 0;
}
#else
void* forkpool_global(void);
void pthreadpool_parallelize_1d(void*, task, void*, size_t, uint32_t);

__attribute__((constructor)) static void load(void) {
  assert(write(100, "", 1) == 1);
  usleep(200000);
  pthreadpool_parallelize_1d(forkpool_global(), nothing, NULL, 100, 0);
}
#endif
