/* A whole small image classifier of MobileNet's kind, on pseudo-random weights: 30 operators of very
 * different sizes, each of which reads what the last one wrote. */
#include "../tests/programs/operators.h"

enum { MAX_LAYERS = 64 };

struct network {
  struct layer layers[MAX_LAYERS];
  size_t count;
  /* The last layer's output: a square image. */
  const float* image;
  size_t side, channels;
};

/* Adds a layer with an output of this shape. The caller creates its operator. */
static struct layer* append(struct network* network, size_t side, size_t channels) {
  CHECK(network->count < MAX_LAYERS);
  struct layer* layer = &network->layers[network->count++];
  *layer = with_output(side * side * channels);
  network->image = layer->output;
  network->side = side;
  network->channels = channels;
  return layer;
}

/* A convolution to `channels` channels. Its output is clamped, which keeps the values in range. */
static void convolve(struct network* network, pthreadpool_t pool, uint32_t kernel, uint32_t stride,
                     uint32_t groups, size_t channels) {
  const float* input = network->image;
  size_t side = network->side, in = network->channels / groups, out = channels / groups;
  uint32_t pad = kernel / 2;
  struct layer* layer = append(network, (side + stride - 1) / stride, channels);
  float* weights = numbers(channels * kernel * kernel * in);
  XNN(xnn_create_convolution2d_nhwc_f32(pad, pad, pad, pad, kernel, kernel, stride, stride, 1, 1,
                                        groups, in, out, groups * in, channels, weights,
                                        numbers(channels), -1, 1, 0, &layer->op));
  XNN(xnn_setup_convolution2d_nhwc_f32(layer->op, 1, side, side, input, layer->output, pool));
}

/* Widens the image, filters each channel, narrows it, and adds the input if the shape is the same. */
static void bottleneck(struct network* network, pthreadpool_t pool, uint32_t stride,
                       size_t channels) {
  const float* input = network->image;
  size_t wide = 4 * network->channels;
  bool residual = stride == 1 && channels == network->channels;
  convolve(network, pool, 1, 1, 1, wide);
  convolve(network, pool, 3, stride, wide, wide);
  convolve(network, pool, 1, 1, 1, channels);
  if (!residual) return;
  const float* filtered = network->image;
  size_t shape[] = {network->side * network->side, channels};
  struct layer* sum = append(network, network->side, channels);
  XNN(xnn_create_add_nd_f32(-INFINITY, INFINITY, 0, &sum->op));
  XNN(xnn_setup_add_nd_f32(sum->op, 2, shape, 2, shape, input, filtered, sum->output, pool));
}

/* Averages the pixels, and turns the result into a probability for each class. */
static void classify(struct network* network, pthreadpool_t pool, size_t classes) {
  const float* input = network->image;
  size_t pixels = network->side * network->side, channels = network->channels;
  struct layer* mean = append(network, 1, channels);
  XNN(xnn_create_global_average_pooling_nwc_f32(channels, channels, channels, -INFINITY, INFINITY,
                                                0, &mean->op));
  XNN(xnn_setup_global_average_pooling_nwc_f32(mean->op, 1, pixels, input, mean->output, pool));
  convolve(network, pool, 1, 1, 1, classes);
  input = network->image;
  struct layer* softmax = append(network, 1, classes);
  XNN(xnn_create_softmax_nc_f32(classes, classes, classes, 0, &softmax->op));
  XNN(xnn_setup_softmax_nc_f32(softmax->op, 1, input, softmax->output, pool));
}

static struct network classifier(pthreadpool_t pool, size_t side) {
  struct network network = {.image = numbers(side * side * 3), .side = side, .channels = 3};
  convolve(&network, pool, 3, 2, 1, 8);
  bottleneck(&network, pool, 1, 8);
  for (size_t channels = 16; channels <= 32; channels += 8) {
    bottleneck(&network, pool, 2, channels);
    bottleneck(&network, pool, 1, channels);
  }
  convolve(&network, pool, 1, 1, 1, 256);
  classify(&network, pool, 100);
  return network;
}

static struct network single(struct layer layer) {
  return (struct network){.layers = {layer}, .count = 1};
}
