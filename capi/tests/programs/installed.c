/* Uses all of forkpool.h, and prints the sum of a loop. It is C89 and C++ alike. */
#include <assert.h>
#include <forkpool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
size_t pthreadpool_get_threads_count(struct pthreadpool*);
void pthreadpool_parallelize_1d(struct pthreadpool*, void (*)(void*, size_t), void*, size_t,
                                uint32_t);
#ifdef __cplusplus
}
#endif

static void add(void* sum, size_t i) {
  assert(forkpool_set_thread_count(2) == FORKPOOL_ERROR_INSIDE_TASK);
  __atomic_fetch_add((size_t*)sum, i, __ATOMIC_RELAXED);
}

int main(void) {
  size_t sum = 0;
  assert(forkpool_set_thread_count(3) == FORKPOOL_OK);
  assert(forkpool_set_thread_count(5000) == FORKPOOL_ERROR_TOO_MANY_THREADS);
  assert(forkpool_thread_count() == 3 && pthreadpool_get_threads_count(forkpool_global()) == 3);
  forkpool_no_pool_enter();
  assert(forkpool_global() == NULL);
  forkpool_no_pool_leave();
  pthreadpool_parallelize_1d(forkpool_global(), add, &sum, 1000, 0);
  forkpool_shutdown();
  printf("%lu\n", (unsigned long)sum);
  return 0;
}
