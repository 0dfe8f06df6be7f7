/* A library that holds a toy pthreadpool (-DPOOL), uses one (-DCLIENT=name), or both.
 *
 * The client returns 3 if all its calls went to forkpool, and 77 if they all went to the toy. The
 * toy aborts on a handle that is not its own.
 *
 * -DEXTRA adds a function that forkpool lacks, -DCREATE=... and -DLOOP=... set the visibility of
 * two functions, and -DMODULE makes it the Python extension "client".
 *
 * With -DMALLOC or -DENVIRON it is a library to preload, which replaces that part of the C library.
 */
#ifdef MODULE
#include <Python.h>
#endif
#include <stddef.h>
#include <stdlib.h>

#ifndef CREATE
#define CREATE "default"
#endif
#ifndef LOOP
#define LOOP "default"
#endif

typedef void (*task)(void*, size_t);
__attribute__((visibility(CREATE))) void* pthreadpool_create(size_t);
__attribute__((visibility(LOOP))) void pthreadpool_parallelize_1d(void*, task, void*, size_t, int);
size_t pthreadpool_get_threads_count(void*);
void pthreadpool_extra(void*);

#ifdef POOL
static size_t toy[64] = {77};

void* pthreadpool_create(size_t threads) { return toy; }

size_t pthreadpool_get_threads_count(void* pool) {
  if (pool != toy) abort();
  return toy[0];
}

void pthreadpool_parallelize_1d(void* pool, task run, void* context, size_t range, int flags) {
  if (pool != toy) abort();
  while (range--) run(context, range);
}

#ifdef EXTRA
void pthreadpool_extra(void* pool) {
  if (pool != toy) abort();
}
#endif
#endif

#ifdef CLIENT
static void nothing(void* context, size_t item) {}

int CLIENT(void) {
  void* pool = pthreadpool_create(3);
  pthreadpool_parallelize_1d(pool, nothing, NULL, 10, 0);
#ifdef EXTRA
  pthreadpool_extra(pool);
#endif
  return pthreadpool_get_threads_count(pool);
}

size_t threads_of(void* pool) { return pthreadpool_get_threads_count(pool); }

size_t count_variables(void) {
  extern char** environ;
  size_t count = 0;
  while (environ[count]) count++;
  return count;
}
#endif

#ifdef ENVIRON
char** __environ;
extern char** environ __attribute__((alias("__environ")));
#endif

#ifdef MALLOC
void* __libc_malloc(size_t);
void* malloc(size_t size) { return __libc_malloc(size); }
#endif

#ifdef MODULE
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "client"};

PyMODINIT_FUNC PyInit_client(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", CLIENT());
  return module;
}
#endif
