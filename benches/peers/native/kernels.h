// The C++ twins of the kernels in src/jobs, and the entry points of a runtime's library.
// The file that includes this one defines `start` and `parallel_for`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#define EXPORT extern "C" __attribute__((visibility("default")))

static void start(int threads);

// Calls `kernel(i)`, inlined, for each i below `kernel.items`.
template <class Kernel> static void parallel_for(Kernel kernel);

struct Empty {
  size_t items;

  void operator()(size_t i) const { asm volatile("" : : "r"(i)); }
};

template <unsigned Fixed> struct Work {
  size_t items;
  const uint32_t *steps;
  uint64_t *results;

  void operator()(size_t i) const {
    uint64_t value = 2 * i + 1;
    asm volatile("" : "+r"(value));
#pragma GCC unroll 32
    for (unsigned step = 0; step != Fixed; step++) {
      value *= 0x5851f42d4c957f2d;
      asm volatile("" : "+r"(value));
    }
    for (size_t left = Fixed ? 0 : steps[i]; left != 0; left--) {
      value *= 0x5851f42d4c957f2d;
      asm volatile("" : "+r"(value), "+r"(left));
    }
    if (results) results[i] += value;
  }
};

struct Fill {
  size_t items;
  uint32_t *out;
  uint32_t value;

  void operator()(size_t i) const { out[i] = value; }
};

struct Saxpy {
  size_t items, len, tile;
  const float *x;
  float *y;
  float a;
  void (*saxpy)(float a, const float *x, float *y, size_t len);

  void operator()(size_t i) const {
    size_t first = i * tile;
    saxpy(a, x + first, y + first, std::min(tile, len - first));
  }
};

EXPORT void peers_start(int threads) { start(threads); }
EXPORT void peers_empty(const Empty *kernel) { parallel_for(*kernel); }
EXPORT void peers_work(const Work<0> *kernel) { parallel_for(*kernel); }
EXPORT void peers_work_3(const Work<3> *kernel) { parallel_for(*kernel); }
EXPORT void peers_work_24(const Work<24> *kernel) { parallel_for(*kernel); }
EXPORT void peers_fill(const Fill *kernel) { parallel_for(*kernel); }
EXPORT void peers_saxpy(const Saxpy *kernel) { parallel_for(*kernel); }
