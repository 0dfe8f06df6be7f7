/* What forkpool's libpthreadpool offers beyond pthreadpool.h: the global pool, and the no-pool
 * guard. Include it before or after your own pthreadpool.h. Any thread may call these functions,
 * and so may a forked child.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef FORKPOOL_H
#define FORKPOOL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct pthreadpool;

/* A pthreadpool_t for the global pool, or NULL while this thread is under the no-pool guard.
 *
 * It is valid for ever, across resizes and forks; destroying it does nothing. It keeps the thread
 * count that the pool had when it was fetched, and uses no more threads than that, so scratch
 * memory sized from pthreadpool_get_threads_count stays large enough. After the pool has grown,
 * fetch a new one. */
struct pthreadpool* forkpool_global(void);

/* Between these two calls, this thread's loops run on it alone and in order, whatever their
 * handle. The calls nest. A leave without an enter does nothing. */
void forkpool_no_pool_enter(void);
void forkpool_no_pool_leave(void);

/* The number of threads in the global pool, of which the caller of each loop is one. */
size_t forkpool_thread_count(void);

#define FORKPOOL_OK 0
#define FORKPOOL_ERROR_TOO_MANY_THREADS 1 /* The count is above 4096. */
#define FORKPOOL_ERROR_INSIDE_TASK 2      /* A task made the call. */

/* Sets that number; 0 means the default. Loops that are running finish on the old threads. Any
 * result but FORKPOOL_OK means that nothing changed. */
int forkpool_set_thread_count(size_t threads);

/* Joins the global pool's threads, once running loops have ended. The next loop starts them again.
 * Inside a task it does nothing. */
void forkpool_shutdown(void);

#ifdef __cplusplus
}
#endif

#endif /* FORKPOOL_H */
