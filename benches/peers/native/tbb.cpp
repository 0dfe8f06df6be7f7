// oneTBB, with its default partitioner.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/task_arena.h>

#include <vector>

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

// A loop whose items each run a loop.
struct Nested {
  size_t items;
  const Work<0> *inner;

  void operator()(size_t i) const { parallel_for(inner[i]); }
};

EXPORT void peers_nested(const Nested *kernel) { parallel_for(*kernel); }

// The twin of src/jobs/reduce.rs.
struct ReduceVectors {
  size_t items, len;
  uint32_t *out;
};

EXPORT void peers_reduce_vectors(const ReduceVectors *job) {
  using Range = tbb::blocked_range<size_t>;
  using Vector = std::vector<uint32_t>;
  const size_t len = job->len;
  auto add = [len](Vector sum, const Vector &other) {
    for (size_t i = 0; i < len; i++) sum[i] += other[i];
    return sum;
  };
  auto fold = [&](const Range &range, Vector sum) {
    for (size_t item = range.begin(); item < range.end(); item++) {
      Vector made(len);
      for (uint32_t i = 0; i < len; i++) made[i] = i ^ item;
      sum = add(std::move(sum), made);
    }
    return sum;
  };
  Vector sum = tbb::parallel_reduce(Range(0, job->items), Vector(len), fold, add);
  std::copy(sum.begin(), sum.end(), job->out);
}
