/* Loads a library, leaves it in the state that the second argument names, unloads it, and carries
 * on: with a late task, with time for workers to run, and with a fork. */
#include <assert.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void (*executor_task)(void*);
struct executor {
  int (*num_threads)(void*);
  void (*schedule)(void*, void*, executor_task);
};

static executor_task late;
static void* late_context;

static int one_thread(void* host) { return 1; }

static void keep(void* host, void* context, executor_task task) {
  late = task;
  late_context = context;
}

static void nothing(void* context, size_t i) {}

int main(int argc, char** argv) {
  assert(argc == 3);
  void* library = dlopen(argv[1], RTLD_NOW);
  assert(library);
  void* (*create)(struct executor*, void*, size_t) = dlsym(library, "pthreadpool_create_v2");
  void (*destroy)(void*) = dlsym(library, "pthreadpool_destroy");
  void (*loop)(void*, void (*)(void*, size_t), void*, size_t, uint32_t) =
      dlsym(library, "pthreadpool_parallelize_1d");

  int lent = strcmp(argv[2], "late-task") == 0;
  int workers = strcmp(argv[2], "live-workers") == 0;
  struct executor executor = {one_thread, keep};
  void* pool = create(lent ? &executor : NULL, NULL, lent || workers ? 4 : 1);
  loop(pool, nothing, NULL, 1000, 0);
  if (!workers) destroy(pool);
  assert(dlclose(library) == 0);

  if (lent) late(late_context);
  usleep(20000);
  int status;
  pid_t child = fork();
  if (child == 0) _exit(0);
  assert(waitpid(child, &status, 0) == child && status == 0);
  puts(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) ? "kept" : "unloaded");
  return 0;
}
