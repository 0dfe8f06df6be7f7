// OpenMP, with the schedule that the macro SCHEDULE names.
#include "kernels.h"

static int team_size;

static void start(int threads) { team_size = threads; }

template <class Kernel> static void parallel_for(Kernel kernel) {
#pragma omp parallel for schedule(SCHEDULE) num_threads(team_size) firstprivate(kernel)
  for (size_t i = 0; i < kernel.items; i++) kernel(i);
}
