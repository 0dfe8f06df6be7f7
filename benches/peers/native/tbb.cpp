// oneTBB, with its default partitioner.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "kernels.h"

// Only for more threads than cores, which the implicit arena never gives.
static tbb::task_arena *wide_arena;

static void start(int threads) {
  // The limit holds while this object lives: to the end of the process.
  new tbb::global_control(tbb::global_control::max_allowed_parallelism, threads);
  if (threads > tbb::info::default_concurrency()) wide_arena = new tbb::task_arena(threads);
}

template <class Kernel> static void parallel_for(Kernel kernel) {
  using Range = tbb::blocked_range<size_t>;
  auto loop = [&] {
    tbb::parallel_for(Range(0, kernel.items), [kernel](const Range &range) {
      // A local copy, which the kernel's stores cannot alias.
      const Kernel local = kernel;
      for (size_t i = range.begin(), end = range.end(); i < end; i++) local(i);
    });
  };
  if (wide_arena) {
    wide_arena->execute(loop);
  } else {
    loop();
  }
}
