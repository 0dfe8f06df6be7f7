// OpenMP, with the schedule that the macro SCHEDULE names.
#include "kernels.h"

static int team_size;

static void start(int threads) { team_size = threads; }

template <class Kernel> static void parallel_for(Kernel kernel) {
#pragma omp parallel for schedule(SCHEDULE) num_threads(team_size) firstprivate(kernel)
  for (size_t i = 0; i < kernel.items; i++) kernel(i);
}

// A Rust closure, through which the examples' kernels run the very code that the other pools run.
template <class Result> struct Callback {
  size_t items;
  Result (*call)(const void *task, size_t i);
  const void *task;

  Result operator()(size_t i) const { return call(task, i); }
};

EXPORT void peers_for_each(const Callback<void> *kernel) { parallel_for(*kernel); }

EXPORT double peers_sum(const Callback<double> *callback) {
  const Callback<double> kernel = *callback;
  double sum = 0;
#pragma omp parallel for schedule(SCHEDULE) num_threads(team_size) firstprivate(kernel) reduction(+ : sum)
  for (size_t i = 0; i < kernel.items; i++) sum += kernel(i);
  return sum;
}
