/* A library that uses pools in its constructor and destructor, under the dynamic loader's lock.
 * With HOST defined, it is the program that loads and unloads that library. */
#include <assert.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#ifdef HOST
int main(int argc, char** argv) {
  alarm(60);
  assert(argc == 3 && dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL));
  void* plugin = dlopen(argv[2], RTLD_NOW);
  assert(plugin && dlclose(plugin) == 0);
  puts("unloaded");
  return 0;
}
#else
void* pthreadpool_create(size_t);
void pthreadpool_destroy(void*);
void pthreadpool_parallelize_1d(void*, void (*)(void*, size_t), void*, size_t, uint32_t);

static void* kept;

static void nap(void* context, size_t i) { usleep(1000); }

static void* used_pool(void) {
  void* pool = pthreadpool_create(4);
  pthreadpool_parallelize_1d(pool, nap, NULL, 16, 0);
  return pool;
}

__attribute__((constructor)) static void load(void) {
  pthreadpool_destroy(used_pool());
  kept = used_pool();
}

__attribute__((destructor)) static void unload(void) {
  pthreadpool_destroy(kept);
  puts("destroyed");
}
#endif
