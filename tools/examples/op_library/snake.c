// An op library with the snake activation of vocoders, x + sin(alpha x)^2 / alpha, and its
// gradient.

#include <math.h>
#include <oarlock.h>

typedef struct {
  float alpha;
  const float* x;
  const float* upstream;  // It is NULL in the forward op.
  float* y;
} job;

static void compute(void* data, int64_t begin, int64_t end, int32_t worker) {
  const job j = *(const job*)data;
  (void)worker;
  for (int64_t i = begin; i < end; ++i) {
    const float angle = j.alpha * j.x[i];
    j.y[i] = j.upstream ? j.upstream[i] * (1 + sinf(2 * angle))
                        : j.x[i] + sinf(angle) * sinf(angle) / j.alpha;
  }
}

static const char* run(const oarlock_invocation* call) {
  job j = {(float)call->attributes->real, call->inputs[0].data,
           call->num_inputs > 1 ? call->inputs[1].data : NULL, call->outputs[0].data};
  int64_t count = 1;
  for (int axis = 0; axis < call->inputs[0].ndim; ++axis) count *= call->inputs[0].shape[axis];
  call->parallel_for(count, 4096, compute, &j);
  return NULL;
}

// The order of the elements does not matter, so every tensor may lie as x does.
static const char* prepare(oarlock_preparation* p) {
  if (p->attributes->real == 0) return "alpha is 0";
  for (size_t i = 0; i < p->num_inputs; ++i) p->input_layouts[i] = OARLOCK_LIKE_INPUT_0;
  p->output_layouts[0] = OARLOCK_LIKE_INPUT_0;
  p->in_place = 1;
  return NULL;
}

// The upstream gradient is read like x, so it must have the same shape and dtype.
static const char* infer_gradient(const oarlock_invocation* call) {
  const DLTensor* in = call->inputs;
  int same = in[0].ndim == in[1].ndim && in[0].dtype.code == in[1].dtype.code &&
             in[0].dtype.bits == in[1].dtype.bits;
  for (int axis = 0; same && axis < in[0].ndim; ++axis)
    same = in[0].shape[axis] == in[1].shape[axis];
  return same ? NULL : "the upstream gradient must have the type of x";
}

static const oarlock_attribute alpha = {sizeof alpha, "alpha", OARLOCK_FLOAT, .real = 1};
static const oarlock_op gradient = {sizeof gradient,        "acme.Snake_grad", .min_inputs = 2,
                                    .max_inputs = 2,        .num_outputs = 1,  .attributes = &alpha,
                                    .infer = infer_gradient};
static const oarlock_op snake = {sizeof snake,
                                 "acme.Snake",
                                 .min_inputs = 1,
                                 .max_inputs = 1,
                                 .num_outputs = 1,
                                 .attributes = &alpha,
                                 .gradient = "acme.Snake_grad"};
static const oarlock_kernel forward = {
    sizeof forward, "acme.Snake", {kDLFloat, 32, 1}, run, .prepare = prepare};
static const oarlock_kernel backward = {
    sizeof backward, "acme.Snake_grad", {kDLFloat, 32, 1}, run, .prepare = prepare};

const oarlock_op_library* oarlock_op_library_entry(void) {
  static const oarlock_op* const ops[] = {&gradient, &snake, NULL};
  static const oarlock_kernel* const kernels[] = {&forward, &backward, NULL};
  static const oarlock_op_library library = {OARLOCK_API_VERSION, ops, kernels};
  return &library;
}
