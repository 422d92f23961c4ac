// Oarlock's C interface. docs/hosts/c.md is the guide. These rules hold throughout:
//
// - A function that can fail returns a status. On failure it leaves its output arguments unchanged.
// - Set a struct's `size` field to its sizeof, and unused fields to zero. Later versions only add
//   fields at the end.
// - Input tensors are borrowed for the duration of the call, and may have any strides. They must be
//   in CPU memory, and aligned to the size of an element. A bool is true if its byte is not 0.
// - Threads may share a context or a session. The exceptions are the functions that register,
//   load a library or set an allocator, during which no other thread may use the context.

#ifndef OARLOCK_TOOLS_HOSTS_C_OARLOCK_H_
#define OARLOCK_TOOLS_HOSTS_C_OARLOCK_H_

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-*,performance-enum-size): this is C.

#define OARLOCK_API_VERSION 3
#define OARLOCK_MAX_RANK 12

// Returns the OARLOCK_API_VERSION of the loaded library. The library serves programs that were
// built with that version or an earlier one.
uint32_t oarlock_api_version(void);

// The result of a call. Later versions may add codes.
typedef enum oarlock_status {
  OARLOCK_OK = 0,
  OARLOCK_INVALID_ARGUMENT = 1,  // An input is wrong, or a file is damaged.
  OARLOCK_INVALID_OPTION = 2,    // An option is unknown, or has a bad value.
  OARLOCK_UNSUPPORTED = 3,       // The request is valid, but Oarlock cannot serve it.
  OARLOCK_INTERNAL = 4,          // Oarlock itself is at fault.
  OARLOCK_OUT_OF_MEMORY = 5,     // Later calls may succeed. Version 2 added this code.
  OARLOCK_CANCELLED = 6,         // The caller stopped the run. Version 3 added this code.
} oarlock_status;

// Returns the message of the last call that failed on this thread. The string is valid until
// another call fails on this thread.
const char* oarlock_last_error(void);

// ---- Attributes and options

// The type of an attribute, which says which fields of oarlock_attribute hold the value.
typedef enum oarlock_type {
  OARLOCK_BOOL = 1,    // The value is in `integer`.
  OARLOCK_INT = 2,     // The value is in `integer`.
  OARLOCK_FLOAT = 3,   // The value is in `real`.
  OARLOCK_STRING = 4,  // The value is in `text`. An enum is given by its name.
  OARLOCK_INTS = 5,    // `integers` points to `count` values.
  OARLOCK_FLOATS = 6,  // `reals` points to `count` values.
} oarlock_type;

// One named attribute or option, as a node of a singly linked list. NULL is the empty list.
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

// ---- Contexts

// A context holds the registered ops, the options, and the cached plans of single-op calls.

typedef struct oarlock_context oarlock_context;

// Creates a context. The options have the names of the flags in docs/flags.md. Any of them may be
// given as text, spelt as on a command line. One that is not given comes from the environment
// variable FLAGS_<name>, if that is set.
oarlock_status oarlock_context_create(const oarlock_attribute* options, oarlock_context** context);
// Destroys a context. Its programs and sessions may outlive it. Like the other destroy functions,
// this does nothing when given NULL.
void oarlock_context_destroy(oarlock_context* context);

// One task of a parallel loop, which Oarlock hands to a host's pool.
typedef void (*oarlock_task)(void* data, int32_t index);

// A thread pool that the host provides. Version 2 added it.
typedef struct oarlock_thread_pool {
  size_t size;
  // This is how many tasks the pool runs at once, counting the calling thread, or 0 for the number
  // of CPUs. It is the default of the option "threads".
  int32_t threads;
  // This must call task(data, i) once for each i below `count`, and return when all are done. Tasks
  // never wait for each other, so they may run in any order and on any threads, or all on the
  // caller. Oarlock calls it from the threads that call Oarlock, so perhaps from several at once.
  void (*run)(void* user, int32_t count, oarlock_task task, void* data);
  void* user;
} oarlock_thread_pool;

// Creates a context whose calls and sessions run on `pool`, and start no threads. NULL selects
// Oarlock's own pool. The struct is copied, but what `user` points to must outlive the context and
// its programs and sessions.
oarlock_status oarlock_context_create_with_pool(const oarlock_attribute* options,
                                                const oarlock_thread_pool* pool,
                                                oarlock_context** context);

// An allocator that the host provides. Version 3 added it.
typedef struct oarlock_allocator {
  size_t size;
  // This returns NULL if there is no such memory. Several threads may call both functions at once.
  void* (*allocate)(void* user, size_t bytes, size_t alignment);
  void (*release)(void* user, void* memory, size_t bytes);
  void* user;
} oarlock_allocator;

// Makes later calls and programs take the memory of results, arenas and packed weights from the
// host. The struct is copied, but what `user` points to must last until all that memory is
// released.
oarlock_status oarlock_context_set_allocator(oarlock_context* context,
                                             const oarlock_allocator* allocator);

// Turns oneDNN on or off for the calls that start from now on, in the context and all its sessions.
// Version 3 added this function.
oarlock_status oarlock_context_use_onednn(const oarlock_context* context, int32_t on);

// Describes a registered op.
typedef struct oarlock_op_info {
  size_t size;
  const char* name;
  size_t min_inputs;
  size_t max_inputs;
  size_t num_outputs;
  const oarlock_attribute* attributes;  // These hold the default values.
  // This names the op's kernel of lowest priority, or is "" if it has no kernel.
  const char* kernel;
  int32_t has_gradient;
  // This names the backends that have a kernel for it, with commas. Version 3 added this field.
  const char* backends;
} oarlock_op_info;

// Returns the op at `index`, or NULL past the last one. The result is valid until the next
// registration, or until the context is destroyed.
const oarlock_op_info* oarlock_context_op(const oarlock_context* context, size_t index);

// Puts the idle workers of Oarlock's own pool to sleep at once. They otherwise spin briefly after a
// call or a run, which delays a host whose own threads need the cores next.
oarlock_status oarlock_rest_threads(const oarlock_context* context);

// ---- Calling one op by name

// Runs an op, and stores its results in `outputs`. `num_outputs` must be the op's number of
// outputs. Each result has the strides that the kernel chose; call its deleter when you are done
// with it. The result of a view op, such as "transpose", may share its input's memory, which must
// then outlive the result.
oarlock_status oarlock_call(const oarlock_context* context, const char* op,
                            const oarlock_attribute* attributes, const DLTensor* inputs,
                            size_t num_inputs, DLManagedTensorVersioned** outputs,
                            size_t num_outputs);
// Infers the dtypes and shapes that oarlock_call would give, without reading any data. The results
// have row-major strides and no data; call their deleters. It returns OARLOCK_UNSUPPORTED if a
// shape depends on the data.
oarlock_status oarlock_infer(const oarlock_context* context, const char* op,
                             const oarlock_attribute* attributes, const DLTensor* inputs,
                             size_t num_inputs, DLManagedTensorVersioned** outputs,
                             size_t num_outputs);
// Runs an op that has one output, and writes the result to the caller's memory. `output` may have
// any strides, and may overlap an input.
oarlock_status oarlock_call_into(const oarlock_context* context, const char* op,
                                 const oarlock_attribute* attributes, const DLTensor* inputs,
                                 size_t num_inputs, const DLTensor* output);
// Like oarlock_call_into, but writes the gradient with respect to input number `of`. `inputs` holds
// the op's inputs, followed by the upstream gradient of output 0.
oarlock_status oarlock_gradient_into(const oarlock_context* context, const char* op,
                                     const oarlock_attribute* attributes, const DLTensor* inputs,
                                     size_t num_inputs, size_t of, const DLTensor* gradient);

// A constant is a tensor that the host promises not to change, such as a weight. Kernels then pack
// it once, and not on each call. Version 3 added constants, and oarlock_call_with.
typedef struct oarlock_constant oarlock_constant;

// Creates a constant, without a copy. The memory must stay as it is until the constant is
// destroyed, which also frees its packed copies. After a weight has changed, create a new constant.
oarlock_status oarlock_constant_create(const oarlock_context* context, const DLTensor* tensor,
                                       oarlock_constant** constant);
void oarlock_constant_destroy(oarlock_constant* constant);

// Hashes memory on the context's threads, for a host that cannot tell otherwise whether a weight
// has changed. Fingerprints can be compared only within one process.
oarlock_status oarlock_fingerprint(const oarlock_context* context, const void* memory, size_t bytes,
                                   uint64_t* fingerprint);

// What a caller may add to one call.
typedef struct oarlock_call_options {
  size_t size;
  // This is NULL, or has an entry for each input. One that is not NULL stands for that input, and
  // must come from the same context.
  const oarlock_constant* const* constants;
  // If it is not NULL, it receives the op's one output as in oarlock_call_into, and `outputs` is
  // unused.
  const DLTensor* target;
} oarlock_call_options;

// Works like oarlock_call.
oarlock_status oarlock_call_with(const oarlock_context* context,
                                 const oarlock_call_options* options, const char* op,
                                 const oarlock_attribute* attributes, const DLTensor* inputs,
                                 size_t num_inputs, DLManagedTensorVersioned** outputs,
                                 size_t num_outputs);

// ---- Programs

// A program is a graph of ops. Build or load one, and then create a session to run it.
typedef struct oarlock_program oarlock_program;
// Identifies a tensor within one program.
typedef int32_t oarlock_value;

// Describes an input or an output of a program.
typedef struct oarlock_value_info {
  size_t size;
  const char* name;
  DLDataType dtype;            // This is all zero for an output whose type is not declared.
  int32_t ndim;                // -1 allows any rank.
  const int64_t* shape;        // A dim of -1 allows any size.
  const char* const* symbols;  // This is NULL, or has for each axis a name such as "batch", or "".
  int32_t has_default;         // Only the inputs of a loaded model can have a default value.
  // A name in a loaded model may contain NULs, so a session reports its length too. Version 2 added
  // this field.
  size_t name_length;
  // Version 3 added the fields below, which only a loaded model sets. A sequence is two values:
  // this one has its elements, and the next their shapes. An optional without a value is a tensor
  // of 12 dims of 0.
  int32_t is_sequence;
  int32_t is_optional;
} oarlock_value_info;

// Creates an empty program with the context's ops and options.
oarlock_status oarlock_program_create(const oarlock_context* context, oarlock_program** program);
// Creates a program from an ONNX or Paddle model. It reads the `size` bytes at `bytes`, or the file
// or Paddle folder `path` if `bytes` is NULL. In both cases, external data and Paddle's parameters
// are looked for beside `path`. A node of the domain "acme" and the op "Cube" becomes the context's
// op "acme.Cube", with the node's attributes.
oarlock_status oarlock_program_load(const oarlock_context* context, const char* path,
                                    const void* bytes, size_t size, oarlock_program** program);
void oarlock_program_destroy(oarlock_program* program);

// Adds an input. A session takes its inputs in the order in which they were added.
oarlock_status oarlock_program_input(oarlock_program* program, const oarlock_value_info* input,
                                     oarlock_value* value);
// Adds a constant, which is a copy of `tensor`.
oarlock_status oarlock_program_constant(oarlock_program* program, const DLTensor* tensor,
                                        oarlock_value* value);
// Adds an op that reads `inputs`, and stores the values that it produces in `outputs`.
oarlock_status oarlock_program_add(oarlock_program* program, const char* op,
                                   const oarlock_attribute* attributes, const oarlock_value* inputs,
                                   size_t num_inputs, oarlock_value* outputs, size_t num_outputs);
// Works like oarlock_program_add, for an op of ONNX with the meaning of its newest opset. Such ops
// take sizes as values, so "Shape" and "Reshape" can follow shapes that change. An optional input
// that is left out is -1. Version 3 added this function and the next two.
oarlock_status oarlock_program_add_onnx(oarlock_program* program, const char* op,
                                        const oarlock_attribute* attributes,
                                        const oarlock_value* inputs, size_t num_inputs,
                                        oarlock_value* outputs, size_t num_outputs);
// Adds the gradient of an op with respect to input number `of`. `inputs` is as in
// oarlock_gradient_into.
oarlock_status oarlock_program_add_gradient(oarlock_program* program, const char* op,
                                            const oarlock_attribute* attributes,
                                            const oarlock_value* inputs, size_t num_inputs,
                                            size_t of, oarlock_value* gradient);
// Turns the input with this name into a constant. Unless `copy` is set, the constant is the
// caller's memory, which must stay as it is while the program or a session of it is in use.
oarlock_status oarlock_program_make_constant(oarlock_program* program, const char* input,
                                             const DLTensor* tensor, int32_t copy);
// Adds the ops that compute the gradient of `loss` with respect to each of `count` parameters, and
// stores the resulting values in `gradients`.
oarlock_status oarlock_program_backward(oarlock_program* program, oarlock_value loss,
                                        const oarlock_value* parameters, size_t count,
                                        oarlock_value* gradients);
// Makes `value` the program's next output.
oarlock_status oarlock_program_output(oarlock_program* program, const char* name,
                                      oarlock_value value);

// ---- Sessions

// A session runs a program, on inputs of any shapes that it accepts.
typedef struct oarlock_session oarlock_session;

// Creates a session from a copy of the program, which may be changed or destroyed afterwards.
oarlock_status oarlock_session_create(const oarlock_program* program, oarlock_session** session);
void oarlock_session_destroy(oarlock_session* session);

// These return the input or the output at `index`, or NULL past the last one. The results are valid
// as long as the session.
const oarlock_value_info* oarlock_session_input(const oarlock_session* session, size_t index);
const oarlock_value_info* oarlock_session_output(const oarlock_session* session, size_t index);

// Returns the absolute path of a file of external data that the model has read, or NULL past the
// last one. The result is valid as long as the session. Version 2 added this function.
const char* oarlock_session_external_file(const oarlock_session* session, size_t index);

// Runs the program. To use an input's default value, pass a DLTensor that is all zero, or leave the
// input off the end of the list. The outputs are row-major and in new memory; call their deleters.
oarlock_status oarlock_session_run(const oarlock_session* session, const DLTensor* inputs,
                                   size_t num_inputs, DLManagedTensorVersioned** outputs,
                                   size_t num_outputs);

// A state carries tensors from one run to the next, such as a decoder's keys and values. It ties
// outputs to inputs: what a run gives for the output, the next run gets for the input. If the
// output is that input with something concatenated, only the new part is written. Only one thread
// at a time may use a state. Version 3 added states, and oarlock_session_run_with.
typedef struct oarlock_state oarlock_state;

// Creates a state that ties output number outputs[i] to input number inputs[i], for each i below
// `count`.
oarlock_status oarlock_state_create(const oarlock_session* session, const size_t* outputs,
                                    const size_t* inputs, size_t count, oarlock_state** state);
void oarlock_state_destroy(oarlock_state* state);
// Copies what the next run would get for input number `input`. Call the result's deleter.
oarlock_status oarlock_state_get(const oarlock_state* state, size_t input,
                                 DLManagedTensorVersioned** value);

// What a caller may add to one run.
typedef struct oarlock_run_options {
  size_t size;
  // The state supplies the tied inputs that the run leaves out, and keeps the tied outputs. If the
  // run fails, the state stays as it was.
  oarlock_state* state;
  // This is NULL, or has a tensor for each output. Each that is not all zero receives its output,
  // whose dtype and shape it must have. It may have any strides, and may overlap an input.
  const DLTensor* targets;
  // It is called on the calling thread, between steps and before each iteration of a loop. Once it
  // returns something other than 0, the run ends with OARLOCK_CANCELLED.
  int32_t (*cancelled)(void* user);
  void* user;
  // Unless it is NULL, it takes the place of `targets`, for a caller who does not know the shapes.
  // It gets an output's dtype and shape, and returns row-major memory for it, or NULL for none.
  void* (*place_output)(void* user, size_t output, const DLTensor* type);
} oarlock_run_options;

// Works like oarlock_session_run. An output that the state keeps, or that has a target, is set to
// NULL.
oarlock_status oarlock_session_run_with(const oarlock_session* session,
                                        const oarlock_run_options* options, const DLTensor* inputs,
                                        size_t num_inputs, DLManagedTensorVersioned** outputs,
                                        size_t num_outputs);

// Stores in `json` the plan for these inputs, as `oarlock explain --json` prints it. The string is
// valid until this thread calls the function again.
oarlock_status oarlock_session_explain(const oarlock_session* session, const DLTensor* inputs,
                                       size_t num_inputs, const char** json);

// ---- A host's own ops

// The arguments of a host's callback.
typedef struct oarlock_invocation {
  size_t size;
  void* user;
  const oarlock_attribute* attributes;  // All of the op's attributes are listed, sorted by name.
  const DLTensor* inputs;
  size_t num_inputs;
  DLTensor* outputs;
  size_t num_outputs;
  // Version 3 added the fields below. They are set only for a kernel's `run`.
  void* scratch;  // This is the memory that `prepare` asked for. It starts on a cache line.
  // This divides [0, count) into ranges of at least `grain`, and calls `body` for each on the
  // threads of the run. `worker` is below the preparation's `threads`.
  void (*parallel_for)(int64_t count, int64_t grain,
                       void (*body)(void* data, int64_t begin, int64_t end, int32_t worker),
                       void* data);
} oarlock_invocation;

// A callback returns NULL on success. Otherwise it returns a message, and the call fails with
// OARLOCK_INVALID_ARGUMENT. The message is copied as soon as the callback returns. Several threads
// may be in a callback at once.
typedef const char* (*oarlock_callback)(const oarlock_invocation* invocation);

// Defines an op of the host's.
typedef struct oarlock_op {
  size_t size;
  const char* name;   // The name must contain a dot, which no built-in op's name does.
  size_t min_inputs;  // This must be at least 1.
  size_t max_inputs;
  size_t num_outputs;
  const oarlock_attribute* attributes;  // These declare the attributes and their defaults.
  // This sets each output's dtype, ndim and shape; `shape` has room for OARLOCK_MAX_RANK dims. Each
  // output starts with the type of input 0, so this may be NULL if that is right. The tensors that
  // it gets have no data.
  oarlock_callback infer;
  void* user;
  // Version 3 added the fields below. `gradient` is NULL, or names the op that computes this one's
  // gradients, which must be registered first. That op gets the attributes that it shares with this
  // one. It takes this op's inputs, then its outputs if `gradient_reads_outputs` is set, and then
  // an upstream gradient for each output. Its output i is the gradient of input i.
  const char* gradient;
  int32_t gradient_reads_outputs;
} oarlock_op;

// A layout that a kernel may ask for. Version 3 added layouts and preparations.
typedef enum oarlock_layout {
  OARLOCK_ROW_MAJOR = 0,
  OARLOCK_CHANNELS_LAST = 1,  // Axis 1 is innermost in memory. The shape stays [N, C, spatial...].
  // The tensor has no gaps, and its axes lie in the same order as those of input 0 as the kernel
  // gets it, whose rank it must have. If input 0 has this layout too, it keeps its own order.
  OARLOCK_LIKE_INPUT_0 = 2,
  OARLOCK_ANY_STRIDES = 3,  // An input is passed as it lies, and the kernel follows its strides.
  // Axis 1 is cut into blocks, as in oneDNN's nChw8c and nChw16c, and strides[1] steps from block
  // to block. Zeros pad the last block, and the kernel must write them in an output.
  OARLOCK_BLOCKED_8 = 4,
  OARLOCK_BLOCKED_16 = 5,
} oarlock_layout;

// What a kernel is asked once for each set of shapes and layouts, and its answers.
typedef struct oarlock_preparation {
  size_t size;
  void* user;
  const oarlock_attribute* attributes;
  // These tensors have no data. The strides of the inputs show how they lie now.
  const DLTensor* inputs;
  size_t num_inputs;
  const DLTensor* outputs;
  size_t num_outputs;
  int32_t threads;
  // The kernel may change the fields below, which start as zeros. Oarlock reorders each input that
  // lies otherwise than it is wanted.
  oarlock_layout* input_layouts;
  oarlock_layout* output_layouts;
  int64_t scratch_bytes;
  int32_t in_place;  // Output 0 may be given the memory of input 0.
} oarlock_preparation;

// Defines a kernel for one dtype of an op. If that is a built-in op, the kernel is asked before all
// of Oarlock's, and sees the op in its canonical form: NCHW, with operands of equal rank.
typedef struct oarlock_kernel {
  size_t size;
  const char* op;
  DLDataType dtype;  // The kernel serves calls whose input 0 has this dtype.
  // This must write every element of the outputs. The tensors are in the layouts that `prepare`
  // chose.
  oarlock_callback run;
  void* user;
  // Version 3 added the fields below, each of which may be NULL.
  // This returns NULL to accept. Otherwise it returns the reason why it declines, and the op's next
  // kernel is asked. Without it, the kernel accepts everything, in row-major layout.
  const char* (*prepare)(oarlock_preparation* preparation);
  // An op's kernels for one dtype need different names. The default is "callback".
  const char* name;
  // The default is "native" for a host's op, and "host" for a built-in one. A kernel of "onednn"
  // comes before the native ones, and is turned off with oneDNN.
  const char* backend;
} oarlock_kernel;

// These copy the struct that they are given. Programs that already exist do not see the new op or
// kernel. What `user` points to must outlive the context and its programs and sessions.
oarlock_status oarlock_register_op(oarlock_context* context, const oarlock_op* op);
oarlock_status oarlock_register_kernel(oarlock_context* context, const oarlock_kernel* kernel);

// ---- Op libraries, which version 3 added

// An op library is a shared object that defines oarlock_op_library_entry. It needs only this
// header, and does not link to Oarlock. docs/hosts/op-libraries.md is the guide.
typedef struct oarlock_op_library {
  uint32_t api_version;  // Set this to OARLOCK_API_VERSION.
  // Each list ends with NULL, or is NULL. They are registered in order.
  const oarlock_op* const* ops;
  const oarlock_kernel* const* kernels;
} oarlock_op_library;

// Oarlock does not define this function. It calls that of each library.
__attribute__((visibility("default"))) const oarlock_op_library* oarlock_op_library_entry(void);

// Loads an op library, and registers all that it lists, or nothing if that fails. Loading one again
// changes nothing. The library stays in the process, and its code runs with the process's rights.
oarlock_status oarlock_context_load_op_library(oarlock_context* context, const char* path);

// ---- Testing an op, which version 3 added

// The inputs of one case of a test.
typedef struct oarlock_test_case {
  // Only their ndim and shape count, and their dtype unless that is all zero. An input without a
  // dtype gets each one that a kernel is tested for.
  const DLTensor* inputs;
  size_t num_inputs;
} oarlock_test_case;

// A record for the test harness, which docs/testing.md describes.
typedef struct oarlock_op_test {
  size_t size;
  const char* op;
  const oarlock_attribute* attributes;
  const oarlock_test_case* cases;
  size_t num_cases;
  // This gets row-major inputs in f64. It sets the ndim, shape and data of each output to the right
  // answer, also row-major in f64, in memory that stays valid until it is called again. A message
  // from either callback ends the test with OARLOCK_CANCELLED.
  oarlock_callback reference;
  // If it is not NULL, it may change the random inputs, which lie in [-3, 3], before they are used.
  oarlock_callback adjust;
  void* user;
  double tolerance;  // For f32 results. 0 takes the default.
  int32_t check_gradient;
  const char* may_decline;  // These backends, with commas, may decline every case. It may be NULL.
  // These narrow the run to one layout and to one backend, unless they are NULL.
  const char* layout;
  const char* backend;
  uint32_t seed;
} oarlock_op_test;

typedef enum oarlock_verdict {
  OARLOCK_PASSED = 0,
  OARLOCK_FAILED = 1,
  OARLOCK_SKIPPED = 2
} oarlock_verdict;

// Runs the test under the context's options. `report` says what failed or was skipped, and is valid
// until this thread calls the function again. The harness handles SIGSEGV from then on, for its
// guard pages, and passes any other fault to the earlier handler.
oarlock_status oarlock_test_op(const oarlock_context* context, const oarlock_op_test* test,
                               oarlock_verdict* verdict, const char** report);

// NOLINTEND(modernize-*,performance-enum-size)

#ifdef __cplusplus
}
#endif

#endif  // OARLOCK_TOOLS_HOSTS_C_OARLOCK_H_
