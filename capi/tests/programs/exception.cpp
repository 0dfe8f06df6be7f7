// Throws from a task: with a null pool, on the caller, or on a worker. "caught" throws in each
// task, and catches it there.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern "C" void* pthreadpool_create(size_t);
extern "C" void pthreadpool_parallelize_1d(void*, void (*)(void*, size_t), void*, size_t, uint32_t);

static void task(void* context, size_t i) {
  const char* place = static_cast<const char*>(context);
  if (strcmp(place, "caught") == 0) {
    try {
      throw 1;
    } catch (int) {
    }
  } else if (i == (strcmp(place, "worker") == 0)) {
    throw 1;
  } else {
    pause();
  }
}

int main(int, char** argv) {
  void* pool = strcmp(argv[1], "null") == 0 ? nullptr : pthreadpool_create(2);
  try {
    pthreadpool_parallelize_1d(pool, task, argv[1], 2, 0);
    puts("returned");
  } catch (int) {
    puts("passed through");
  }
}
