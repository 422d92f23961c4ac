// Oarlock's C interface. docs/hosts/c.md is the guide.
//
// - A function that can fail returns a status, and then leaves its results as they were.
// - Set a struct's `size` to its sizeof, and unused fields to zero. Later versions only add fields.
// - Inputs are borrowed for the call, with any strides. They are in CPU memory, aligned to their
//   elements. A bool is true if its byte is not 0.
// - Threads may share a context or a session, but for the two calls that register.

#ifndef OARLOCK_TOOLS_HOSTS_C_OARLOCK_H_
#define OARLOCK_TOOLS_HOSTS_C_OARLOCK_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-*,performance-enum-size): this is C.

#define OARLOCK_API_VERSION 2
#define OARLOCK_MAX_RANK 12

// The library's OARLOCK_API_VERSION. It serves programs built with that version or an earlier one.
uint32_t oarlock_api_version(void);

// Later versions may add codes.
typedef enum oarlock_status {
  OARLOCK_OK = 0,
  OARLOCK_INVALID_ARGUMENT = 1,  // Wrong input, or a damaged file.
  OARLOCK_INVALID_OPTION = 2,
  OARLOCK_UNSUPPORTED = 3,    // A valid request that Oarlock cannot serve.
  OARLOCK_INTERNAL = 4,       // A fault in Oarlock.
  OARLOCK_OUT_OF_MEMORY = 5,  // Later calls may succeed. Since version 2.
} oarlock_status;

// Why this thread's last call failed. It is valid until the next one fails.
const char* oarlock_last_error(void);

// ---- Attributes and options

typedef enum oarlock_type {
  OARLOCK_BOOL = 1,    // integer
  OARLOCK_INT = 2,     // integer
  OARLOCK_FLOAT = 3,   // real
  OARLOCK_STRING = 4,  // text. An enum goes by its name.
  OARLOCK_INTS = 5,    // integers, count
  OARLOCK_FLOATS = 6,  // reals, count
} oarlock_type;

// A link of a list. NULL is the empty list.
typedef struct oarlock_attribute {
  size_t size;
  const char* name;
  oarlock_type type;
  int64_t integer;
  double real;
  const char* text;
  const int64_t* integers;
  const double* reals;
  size_t count;
  const struct oarlock_attribute* next;
} oarlock_attribute;

// ---- Contexts: the ops, the options, and the plans of single calls

typedef struct oarlock_context oarlock_context;

// The options have the names of the flags. Any may be given as text, as a flag would be.
oarlock_status oarlock_context_create(const oarlock_attribute* options, oarlock_context** context);
// Programs and sessions may outlive it. Like the other two, it takes NULL.
void oarlock_context_destroy(oarlock_context* context);

typedef void (*oarlock_task)(void* data, int32_t index);

// A host's own threads. Since version 2.
typedef struct oarlock_thread_pool {
  size_t size;
  // How many tasks it runs at once, counting the caller, or 0 for as many as there are CPUs. It is
  // the default of the option "threads".
  int32_t threads;
  // Calls task(data, i) once for each i below `count`, and returns when all are done. Tasks never
  // wait for each other, so they may run in any order and on any threads, or all on the caller. It
  // is called on the threads that call Oarlock, so perhaps on several at once.
  void (*run)(void* user, int32_t count, oarlock_task task, void* data);
  void* user;
} oarlock_thread_pool;

// A context whose calls and sessions run on `pool`, and start no threads. NULL is Oarlock's own
// pool. The struct is copied. What `user` points to must outlive the context, and its programs and
// sessions.
oarlock_status oarlock_context_create_with_pool(const oarlock_attribute* options,
                                                const oarlock_thread_pool* pool,
                                                oarlock_context** context);

typedef struct oarlock_op_info {
  size_t size;
  const char* name;
  size_t min_inputs;
  size_t max_inputs;
  size_t num_outputs;
  const oarlock_attribute* attributes;  // With their defaults.
  const char* kernel;                   // The name of its kernel of last resort, or "".
  int32_t has_gradient;
} oarlock_op_info;

// NULL past the last. It is valid until the next registration.
const oarlock_op_info* oarlock_context_op(const oarlock_context* context, size_t index);

// The idle workers of Oarlock's own pool spin briefly after a call or a run. This sends them to
// sleep at once, for a host whose own threads need the cores next.
oarlock_status oarlock_rest_threads(const oarlock_context* context);

// ---- One op by name

// Call each output's deleter when done. It has the strides that the kernel chose. The result of a
// view, such as "transpose", may share its input's memory, which must then outlive it.
oarlock_status oarlock_call(const oarlock_context* context, const char* op,
                            const oarlock_attribute* attributes, const DLTensor* inputs,
                            size_t num_inputs, DLManagedTensorVersioned** outputs,
                            size_t num_outputs);
// The same with no data: it reads and gives dtypes and shapes alone, with row-major strides.
oarlock_status oarlock_infer(const oarlock_context* context, const char* op,
                             const oarlock_attribute* attributes, const DLTensor* inputs,
                             size_t num_inputs, DLManagedTensorVersioned** outputs,
                             size_t num_outputs);
// Writes an op's only output to the caller's memory, which may have any strides and overlap an
// input.
oarlock_status oarlock_call_into(const oarlock_context* context, const char* op,
                                 const oarlock_attribute* attributes, const DLTensor* inputs,
                                 size_t num_inputs, const DLTensor* output);
// The same for the gradient of input `of`. The last input is the upstream gradient of output 0.
oarlock_status oarlock_gradient_into(const oarlock_context* context, const char* op,
                                     const oarlock_attribute* attributes, const DLTensor* inputs,
                                     size_t num_inputs, size_t of, const DLTensor* gradient);

// ---- Programs

typedef struct oarlock_program oarlock_program;
typedef int32_t oarlock_value;

typedef struct oarlock_value_info {
  size_t size;
  const char* name;
  DLDataType dtype;            // All zero for an output of which nothing is declared.
  int32_t ndim;                // -1 is any rank.
  const int64_t* shape;        // -1 is any size.
  const char* const* symbols;  // NULL, or for each axis a name such as "batch", or "".
  int32_t has_default;         // Only a loaded model's inputs do.
  // Since version 2. A loaded model's name may hold NULs, so a session gives its length too.
  size_t name_length;
} oarlock_value_info;

oarlock_status oarlock_program_create(const oarlock_context* context, oarlock_program** program);
// Reads an ONNX model from `bytes`, or if that is NULL from `path`. External data lies beside
// `path`.
oarlock_status oarlock_program_load(const oarlock_context* context, const char* path,
                                    const void* bytes, size_t size, oarlock_program** program);
void oarlock_program_destroy(oarlock_program* program);

oarlock_status oarlock_program_input(oarlock_program* program, const oarlock_value_info* input,
                                     oarlock_value* value);
// Copies the tensor.
oarlock_status oarlock_program_constant(oarlock_program* program, const DLTensor* tensor,
                                        oarlock_value* value);
oarlock_status oarlock_program_add(oarlock_program* program, const char* op,
                                   const oarlock_attribute* attributes, const oarlock_value* inputs,
                                   size_t num_inputs, oarlock_value* outputs, size_t num_outputs);
// Gives the gradient of `loss` for each parameter.
oarlock_status oarlock_program_backward(oarlock_program* program, oarlock_value loss,
                                        const oarlock_value* parameters, size_t count,
                                        oarlock_value* gradients);
oarlock_status oarlock_program_output(oarlock_program* program, const char* name,
                                      oarlock_value value);

// ---- Sessions

typedef struct oarlock_session oarlock_session;

// The program may be changed or destroyed afterwards.
oarlock_status oarlock_session_create(const oarlock_program* program, oarlock_session** session);
void oarlock_session_destroy(oarlock_session* session);

// NULL past the last. They are valid as long as the session.
const oarlock_value_info* oarlock_session_input(const oarlock_session* session, size_t index);
const oarlock_value_info* oarlock_session_output(const oarlock_session* session, size_t index);

// The absolute paths of the external data that its model has read, in the same way. Since
// version 2.
const char* oarlock_session_external_file(const oarlock_session* session, size_t index);

// An input that has a default may be all zero, or be left out at the end. The outputs are
// row-major, in new memory: call their deleters.
oarlock_status oarlock_session_run(const oarlock_session* session, const DLTensor* inputs,
                                   size_t num_inputs, DLManagedTensorVersioned** outputs,
                                   size_t num_outputs);
// The plan for such inputs, as `oarlock explain --json` prints it. It is valid until this thread
// asks again.
oarlock_status oarlock_session_explain(const oarlock_session* session, const DLTensor* inputs,
                                       size_t num_inputs, const char** json);

// ---- A host's own ops

typedef struct oarlock_invocation {
  size_t size;
  void* user;
  const oarlock_attribute* attributes;  // All of them, in the order of their names.
  const DLTensor* inputs;
  size_t num_inputs;
  DLTensor* outputs;
  size_t num_outputs;
} oarlock_invocation;

// Returns NULL, or the message of an OARLOCK_INVALID_ARGUMENT. The message is copied as soon as it
// returns. Threads may call it at once.
typedef const char* (*oarlock_callback)(const oarlock_invocation* invocation);

typedef struct oarlock_op {
  size_t size;
  const char* name;   // With a dot in it, which no built-in op has.
  size_t min_inputs;  // 1 or more.
  size_t max_inputs;
  size_t num_outputs;
  const oarlock_attribute* attributes;  // With their defaults.
  // Sets each output's dtype, ndim and shape, which has room for OARLOCK_MAX_RANK. They start as
  // those of input 0, so it may be NULL. No tensor has data.
  oarlock_callback infer;
  void* user;
} oarlock_op;

typedef struct oarlock_kernel {
  size_t size;
  const char* op;    // A host's own.
  DLDataType dtype;  // Of input 0.
  // Gets row-major tensors, and writes every element of the outputs.
  oarlock_callback run;
  void* user;
} oarlock_kernel;

// Both copy what they are given. Programs that exist already do not see it. What `user` points to
// must outlive the context, and its programs and sessions.
oarlock_status oarlock_register_op(oarlock_context* context, const oarlock_op* op);
oarlock_status oarlock_register_kernel(oarlock_context* context, const oarlock_kernel* kernel);

// NOLINTEND(modernize-*,performance-enum-size)

#ifdef __cplusplus
}
#endif

#endif  // OARLOCK_TOOLS_HOSTS_C_OARLOCK_H_
