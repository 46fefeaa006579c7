// One C function for each method of Driver. The current context belongs to the
// OS thread, which a goroutine keeps only for the length of one C call, so each
// function sets the context, calls the driver and puts the old context back.
//
// Results return by value, which lets Go call without allocating.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A CUdeviceptr, or a driver object that Go never dereferences.
typedef uintptr_t handle;

typedef struct {
  unsigned code;    // a CUresult
  const char *call; // the driver function that returned code
} status;

typedef struct { unsigned x, y, z; } dim;
typedef struct { uint8_t bytes[64]; } ipc_handle;

typedef struct { status status; int count; } count_result;
typedef struct { status status; handle handle; } handle_result;
typedef struct { status status; uint8_t *memory; } pinned_result;
typedef struct { status status; ipc_handle handle; } export_result;
typedef struct { status status; size_t free, total; } mem_info_result;
typedef struct { status status; char name[256]; uint8_t uuid[16]; } identity_result;
typedef struct { status status; handle module; char log[4096]; } module_result;

typedef struct {
  status status;
  handle base, backed_end, context;
  size_t size;
  uint64_t id;
  int ordinal;
  bool on_device, exportable, reserved;
} lookup_result;

// Returns NULL, or the loader's complaint, which the caller frees. No other
// function may be called until it has succeeded.
char *gorun_cuda_load(const char *library);

status gorun_cuda_init(void);
count_result gorun_cuda_device_count(void);
identity_result gorun_cuda_identify(int ordinal);
handle_result gorun_cuda_retain_primary(int ordinal);

handle_result gorun_cuda_alloc(handle context, size_t bytes);
status gorun_cuda_free(handle context, handle ptr);
mem_info_result gorun_cuda_mem_info(handle context);
lookup_result gorun_cuda_lookup(handle ptr);
pinned_result gorun_cuda_alloc_pinned(handle context, size_t bytes);
status gorun_cuda_free_pinned(handle context, uint8_t *memory);
export_result gorun_cuda_export_memory(handle context, handle base);
handle_result gorun_cuda_open_memory(handle context, ipc_handle exported);
status gorun_cuda_close_memory(handle context, handle ptr);

handle_result gorun_cuda_new_stream(handle context);
status gorun_cuda_destroy_stream(handle context, handle stream);
handle_result gorun_cuda_stream_context(handle context, handle stream);
status gorun_cuda_query_stream(handle context, handle stream);
status gorun_cuda_sync_stream(handle context, handle stream);
handle_result gorun_cuda_new_event(handle context);
status gorun_cuda_destroy_event(handle context, handle event);
status gorun_cuda_record_event(handle context, handle event, handle stream);
status gorun_cuda_wait_event(handle context, handle stream, handle event);
status gorun_cuda_query_event(handle context, handle event);

status gorun_cuda_copy(handle context, handle dst, handle src, size_t bytes, handle stream);
status gorun_cuda_fill(handle context, handle dst, uint8_t value, size_t bytes, handle stream);
status gorun_cuda_copy_to_pinned(handle context, uint8_t *dst, handle src, size_t bytes, handle stream);
status gorun_cuda_copy_from_pinned(handle context, handle dst, uint8_t *src, size_t bytes, handle stream);
status gorun_cuda_upload(handle context, handle dst, uint8_t *src, size_t bytes);
status gorun_cuda_download(handle context, uint8_t *dst, handle src, size_t bytes);

module_result gorun_cuda_load_module(handle context, const char *ptx);
status gorun_cuda_unload_module(handle context, handle module);
handle_result gorun_cuda_function(handle context, handle module, const char *name);
status gorun_cuda_launch(handle context, handle function, dim grid, dim block, handle stream,
                         uint8_t *params, size_t params_size);
