// A plain loop, which shows whether a kernel costs the same in C++ as in Rust.
#include "kernels.h"

static void start(int) {}

template <class Kernel> static void parallel_for(Kernel kernel) {
  for (size_t i = 0; i < kernel.items; i++) kernel(i);
}
