/* What forkpool's libpthreadpool offers beyond pthreadpool.h: the global pool, the no-pool guard,
 * and switches for forks and locking. Include it before or after your own pthreadpool.h. Any thread
 * may call these functions, and so may a forked child.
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

/* A limit on the threads of every later call, on every handle; 0 means none. The handles' counts
 * stay as they are. */
size_t forkpool_thread_limit(void);
void forkpool_set_thread_limit(size_t threads);

/* Makes each later fork() first join the threads of every handle that has no call in progress, for
 * a host that warns when it forks with threads. The next call starts them again. Threads that were
 * running before this call are not covered. A fork waits at most half a second for them. */
void forkpool_stop_idle_threads_before_fork(void);

/* If enabled is not 0, a call with one item, or on a handle of one thread, takes no lock, as in the
 * original library. Such calls may then overlap others on their handle. It acts on every handle.
 * FORKPOOL_LOCK_ELISION=1 turns it on when the library is loaded. */
void forkpool_set_lock_elision(int enabled);

#ifdef __linux__
/* Makes each later fork() first pause every loaded copy of libgomp, so that GNU OpenMP works in the
 * child. A copy that cannot be paused is named on standard error, once. Returns FORKPOOL_OK, or -1
 * if /proc/self/maps cannot be read. FORKPOOL_PAUSE_OPENMP=1 calls it when the library is loaded. */
int forkpool_openmp_pause_before_fork(void);

/* 1 if that has been done, in this process or before it was forked; otherwise 0. */
int forkpool_openmp_is_enabled(void);

/* Once that is so, pauses every copy now, for this thread. Called just before fork(), it has the
 * threads end before any library's fork handler holds a lock that they need. Otherwise such a fork
 * waits half a second, and goes on. Returns the number of copies that cannot be paused; later forks
 * do not name those on standard error. */
size_t forkpool_openmp_pause_now(void);

/* Calls report for each loaded libgomp that could not be paused if this thread forked now, and
 * returns their number. The message gives the path, the cause and the remedy. Both strings last
 * until report returns. It may be NULL. */
size_t forkpool_openmp_unpausable(void (*report)(void* context, const char* path, const char* message),
                                  void* context);
#endif

#ifdef __cplusplus
}
#endif

#endif /* FORKPOOL_H */
