/* The C interface of libhlod, which runs artifacts (.hlox) on a GPU or on the emulator. It needs no
 * daemon, compiler or CUDA headers. hlod.hpp wraps it for C++, and docs/embedding.md is the guide.
 *
 * Errors.   A function that can fail returns NULL, or an error that the caller destroys. After a
 *           failure the handles and addresses that it would have given are NULL. The functions that
 *           cannot fail need a handle that is not NULL, unless they say otherwise.
 * Threads.  Any thread may make any call. Those on one device and its programs take turns, and its
 *           runs follow each other even on different streams. Threads or streams that must not wait
 *           for each other open the same GPU once each; they can share memory.
 * CUDA.     A device uses its GPU's primary context, as the CUDA runtime, JAX and PyTorch do, so it
 *           takes their memory and streams. The thread's current context is left as it was.
 * Streams.  A `stream` is a CUstream or cudaStream_t, and NULL is CUDA's default stream. None is
 *           kept after the call. The emulator ignores it, and finishes all work at once.
 * Versions. Later versions add functions, error codes, and fields at the end of hlod_array
 *           and hlod_call. Nothing else changes.
 */
#ifndef HLOD_HLOD_H_
#define HLOD_HLOD_H_

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when something is added. A library serves headers up to its own hlod_api_version(). */
#define HLOD_API_VERSION 3

int hlod_api_version(void);
/* The release, such as "0.1.0". */
const char* hlod_version(void);

/* ---- Errors ---- */

/* Numbered as the status codes of gRPC and Abseil. */
typedef enum hlod_code {
  HLOD_OK = 0,
  HLOD_INVALID_ARGUMENT = 3,
  HLOD_NOT_FOUND = 5,
  HLOD_PERMISSION_DENIED = 7,
  HLOD_RESOURCE_EXHAUSTED = 8,
  HLOD_FAILED_PRECONDITION = 9, /* Such as an artifact that is too new, or for another GPU. */
  HLOD_UNIMPLEMENTED = 12,
  HLOD_INTERNAL = 13,
  HLOD_UNAVAILABLE = 14, /* No driver, no such GPU, or a library of NVIDIA's is missing. */
  HLOD_DATA_LOSS = 15    /* Such as an artifact that is damaged. */
} hlod_code;

typedef struct hlod_error hlod_error;

/* Each takes NULL too. The strings last as long as the error; the hint, a next step, may be "". */
hlod_code hlod_error_code(const hlod_error* error);
const char* hlod_error_message(const hlod_error* error);
const char* hlod_error_hint(const hlod_error* error);
void hlod_error_destroy(hlod_error* error);
/* For a handler to return. It copies the message. Since API version 3. */
hlod_error* hlod_error_create(hlod_code code, const char* message);

/* ---- Devices and their memory ---- */

typedef struct hlod_device hlod_device;

/* HLOD_UNAVAILABLE means that there is no driver or no such GPU. One that is full, busy or broken
 * gives another code. */
hlod_error* hlod_device_open_gpu(int ordinal, hlod_device** device);
/* Runs an artifact's PTX on the CPU, slowly, and fails on stray accesses and races. Its memory
 * comes from hlod_allocate alone, and only the copies below can reach it. */
hlod_error* hlod_device_open_emulator(hlod_device** device);
/* Takes NULL too. The device goes, with whatever memory was not freed, once its programs have. */
void hlod_device_close(hlod_device* device);

const char* hlod_device_name(const hlod_device* device);
/* The compute capability times ten, as in sm_90; 0 for the emulator, which runs any target. */
int hlod_device_sm(const hlod_device* device);

/* Ways of launching that may be faster (docs/running.md). Since API version 2. */
typedef enum hlod_mechanism {
  HLOD_EARLY_LAUNCH = 0,      /* A kernel starts beside the one before, and waits on the GPU. */
  HLOD_CONDITIONAL_NODES = 1, /* A graph holds loops and branches that depend on data. */
  HLOD_PARALLEL_BRANCHES = 2  /* In a graph, steps that share no written memory overlap. */
} hlod_mechanism;

/* Turns one on or off for the programs that are loaded afterwards. Each is off at first, unless the
 * environment variable of its name is 1 when the GPU is opened. The emulator uses none. */
hlod_error* hlod_device_set_mechanism(hlod_device* device, hlod_mechanism mechanism, int on);

/* Undefined memory, aligned to 256 bytes. No bytes give NULL. */
hlod_error* hlod_allocate(hlod_device* device, size_t bytes, void** address);
/* Takes NULL, or what hlod_allocate gave for this device. Waits for the device's runs. */
hlod_error* hlod_free(hlod_device* device, void* address);

/* These two come after the stream's earlier work, and return when the copy is complete. */
hlod_error* hlod_copy_to_device(hlod_device* device, void* to, const void* from, size_t bytes,
                                void* stream);
hlod_error* hlod_copy_to_host(hlod_device* device, void* to, const void* from, size_t bytes,
                              void* stream);
/* Queues a copy between two places on the device. */
hlod_error* hlod_copy_on_device(hlod_device* device, void* to, const void* from, size_t bytes,
                                void* stream);
/* Waits for the stream's work, and reports its failure. */
hlod_error* hlod_synchronize(hlod_device* device, void* stream);

/* ---- Programs ---- */

typedef struct hlod_program hlod_program;

/* Checks an artifact and loads its newest target that is not newer than the GPU, from the PTX if
 * the cubins do not suit. The bytes may lie anywhere, and are not needed afterwards. A program that
 * with its buffers would not fit the device is HLOD_RESOURCE_EXHAUSTED. */
hlod_error* hlod_program_load(hlod_device* device, const void* artifact, size_t bytes,
                              hlod_program** program);
hlod_error* hlod_program_load_file(hlod_device* device, const char* path, hlod_program** program);
/* Takes NULL too. Waits for the device's runs that are still queued. */
void hlod_program_destroy(hlod_program* program);

/* An array that a program takes or gives. Tuples are flattened depth first; tokens are left out. */
typedef struct hlod_array {
  const char* type;              /* As HLO names it: "f32", "bf16", "pred". */
  const char* shape;             /* As HLO writes it, for messages: "f32[8,4]". */
  size_t rank;                   /* The length of the next two. */
  const int64_t* dims;           /* The bound, for a dimension that is dynamic. */
  const int64_t* minor_to_major; /* The layout: rank - 1, ..., 0 is row-major. */
  size_t bytes;                  /* Of its buffer. */
  int32_t element_bits;          /* In the buffer: under 8 only if packed, from the lowest bit. */
  int32_t is_dynamic;            /* If not 0, its buffer needs `sizes`. */
  int64_t donor;                 /* For a result, the parameter that it can replace; else -1. */
} hlod_array;

/* What these point to lasts as long as the program. An index out of range gives NULL. */
size_t hlod_program_parameter_count(const hlod_program* program);
const hlod_array* hlod_program_parameter(const hlod_program* program, size_t index);
size_t hlod_program_result_count(const hlod_program* program);
const hlod_array* hlod_program_result(const hlod_program* program, size_t index);
/* The whole result as HLO writes it, for its tuple structure. */
const char* hlod_program_result_shape(const hlod_program* program);
/* It depends on the target that was loaded. */
size_t hlod_program_scratch_bytes(const hlod_program* program);
/* The target that was loaded: 90 for sm_90. */
int hlod_program_sm(const hlod_program* program);

/* Device memory for one array. */
typedef struct hlod_buffer {
  void* data;     /* Aligned to 16 bytes. May be NULL if the array has no bytes. */
  size_t bytes;   /* At least the array's. */
  int32_t* sizes; /* For a dynamic array, its actual dimensions: on the device, aligned alike. */
} hlod_buffer;

/* Queues one run on the stream, with a buffer for each parameter and for each result. The scratch
 * memory is aligned to 256 bytes, and need not be kept from run to run. Results and scratch memory
 * overlap nothing, with one exception: a result may have its donor's buffer, and then replaces the
 * argument. Given another buffer, it costs a copy and the argument stays as it was.
 *
 * The call waits for the stream only where the host has a part: feeds, handlers, solvers, and
 * loops and branches that depend on data. A program without those may run on a stream that is
 * capturing a CUDA graph; the program must then outlast the graph, whose launches the caller
 * orders.
 * Runs with the same addresses as a recent one are the cheapest. */
hlod_error* hlod_program_run(hlod_program* program, const hlod_buffer* arguments,
                             size_t argument_count, const hlod_buffer* results, size_t result_count,
                             void* scratch, size_t scratch_bytes, void* stream);

/* How a program's kernels were loaded, and how its latest run reached the device. A reason is ""
 * if the flag before it is set, and lasts as long as the program. Since API version 2. */
typedef struct hlod_path {
  int32_t from_cubins; /* If 0, a kernel came from its PTX. */
  const char* kernels_reason;
  int32_t as_graph; /* If 0, steps were launched one by one. */
  const char* launch_reason;
  int64_t early_launches; /* How often the run used each mechanism. */
  int64_t conditional_nodes;
  int64_t parallel_branches;
} hlod_path;

hlod_error* hlod_program_path(hlod_program* program, hlod_path* path);

/* Feeds are queues of arrays in the host's memory, row-major and with at least a byte an element.
 * `queue` is the instruction's config string, most often "". A run that finds an infeed queue empty
 * fails instead of waiting. */
hlod_error* hlod_program_push_infeed(hlod_program* program, const char* queue, const void* data,
                                     size_t bytes);
/* Sets `*bytes` to the size of the oldest array, and moves it to `data`; if `data` is NULL the
 * array stays. An empty queue is HLOD_NOT_FOUND. */
hlod_error* hlod_program_pop_outfeed(hlod_program* program, const char* queue, void* data,
                                     size_t capacity, size_t* bytes);

/* ---- Handlers: the caller's code for the custom calls of `--handler`. Since API version 3. ----
 */

/* One custom call. It lasts as long as the program. */
typedef struct hlod_call {
  const char* target;
  const char* config; /* The instruction's backend_config, which a 0 follows. */
  size_t config_bytes;
  /* Tuples are flattened, and a token has the type "token" and no bytes. A result with a `donor`
   * has the buffer of that operand. */
  size_t operand_count;
  const hlod_array* const* operands;
  size_t result_count;
  const hlod_array* const* results;
} hlod_call;

/* The program's calls, with those in loops and branches. An index out of range gives NULL. */
size_t hlod_program_call_count(const hlod_program* program);
const hlod_call* hlod_program_call(const hlod_program* program, size_t index);

/* Is called inside hlod_program_run, on its thread, with a device buffer for each operand and
 * result. It queues its work on `stream`, where the earlier steps may still be running, and returns
 * NULL, or an error that ends the run. The device is free meanwhile, so it may call any function of
 * this header, except to destroy the program. */
typedef hlod_error* (*hlod_handler)(void* context, const hlod_call* call,
                                    const hlod_buffer* operands, const hlod_buffer* results,
                                    void* stream);

/* Serves the program's calls of `target` from now on. A run fails, before it has queued anything,
 * unless every target has a handler. One that the program does not call is ignored. */
hlod_error* hlod_program_set_handler(hlod_program* program, const char* target,
                                     hlod_handler handler, void* context);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif /* HLOD_HLOD_H_ */
