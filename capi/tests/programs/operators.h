/* XNNPACK operators on fixed pseudo-random data, for the fork test and the benchmark. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <xnnpack.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: failed\n", __FILE__, __LINE__), exit(1)))
#define XNN(call) CHECK((call) == xnn_status_success)

/* An operator that is ready to run. Its output has pages to itself. */
struct layer {
  xnn_operator_t op;
  float* output;
  size_t bytes;
};

static inline float* numbers(size_t count) {
  static uint32_t state = 1;
  float* values = mmap(NULL, count * sizeof(float) + XNN_EXTRA_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(values != MAP_FAILED);
  for (size_t i = 0; i < count; i++) {
    state = state * 1664525 + 1013904223;
    values[i] = (float)(state >> 8) / (1 << 23) - 1;
  }
  return values;
}

static inline struct layer with_output(size_t count) {
  return (struct layer){NULL, numbers(count), count * sizeof(float)};
}

/* A square image, with `groups` times `in` channels. The padding keeps its size. */
static inline struct layer convolution(pthreadpool_t pool, size_t side, uint32_t kernel,
                                       uint32_t groups, size_t in, size_t out) {
  struct layer layer = with_output(side * side * groups * out);
  uint32_t pad = kernel / 2;
  float* weights = numbers(groups * out * kernel * kernel * in);
  float* bias = numbers(groups * out);
  XNN(xnn_create_convolution2d_nhwc_f32(pad, pad, pad, pad, kernel, kernel, 1, 1, 1, 1, groups, in,
                                        out, groups * in, groups * out, weights, bias, -INFINITY,
                                        INFINITY, 0, &layer.op));
  XNN(xnn_setup_convolution2d_nhwc_f32(layer.op, 1, side, side, numbers(side * side * groups * in),
                                       layer.output, pool));
  return layer;
}

static inline struct layer fully_connected(pthreadpool_t pool, size_t batch, size_t in,
                                           size_t out) {
  struct layer layer = with_output(batch * out);
  float* weights = numbers(in * out);
  XNN(xnn_create_fully_connected_nc_f32(in, out, in, out, weights, numbers(out), -INFINITY,
                                        INFINITY, 0, &layer.op));
  XNN(xnn_setup_fully_connected_nc_f32(layer.op, batch, numbers(batch * in), layer.output, pool));
  return layer;
}

/* Over 2 x 2 pixels. */
static inline struct layer max_pooling(pthreadpool_t pool, size_t side, size_t channels) {
  struct layer layer = with_output(side * side / 4 * channels);
  XNN(xnn_create_max_pooling2d_nhwc_f32(0, 0, 0, 0, 2, 2, 2, 2, 1, 1, channels, channels, channels,
                                        -INFINITY, INFINITY, 0, &layer.op));
  XNN(xnn_setup_max_pooling2d_nhwc_f32(layer.op, 1, side, side, numbers(side * side * channels),
                                       layer.output, pool));
  return layer;
}

/* Adds one row to each row of a matrix. */
static inline struct layer add_row(pthreadpool_t pool, size_t rows, size_t columns) {
  struct layer layer = with_output(rows * columns);
  size_t shape[] = {rows, columns};
  float* matrix = numbers(rows * columns);
  XNN(xnn_create_add_nd_f32(-INFINITY, INFINITY, 0, &layer.op));
  XNN(xnn_setup_add_nd_f32(layer.op, 2, shape, 1, &columns, matrix, numbers(columns), layer.output,
                           pool));
  return layer;
}

static inline struct layer softmax(pthreadpool_t pool, size_t rows, size_t columns) {
  struct layer layer = with_output(rows * columns);
  XNN(xnn_create_softmax_nc_f32(columns, columns, columns, 0, &layer.op));
  XNN(xnn_setup_softmax_nc_f32(layer.op, rows, numbers(rows * columns), layer.output, pool));
  return layer;
}

static inline struct layer sigmoid(pthreadpool_t pool, size_t count) {
  struct layer layer = with_output(count);
  XNN(xnn_create_sigmoid_nc_f32(count, count, count, 0, &layer.op));
  XNN(xnn_setup_sigmoid_nc_f32(layer.op, 1, numbers(count), layer.output, pool));
  return layer;
}

/* FNV-1a, of every bit of the output. */
static inline unsigned long long digest(struct layer layer) {
  unsigned long long hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < layer.bytes; i++) {
    hash = (hash ^ ((const unsigned char*)layer.output)[i]) * 0x100000001b3;
  }
  return hash;
}
