// One C function for each method of Library. NCCL takes its device from the OS
// thread's current context, and keeps an open group in that thread too. A
// goroutine has a thread only for the length of one C call, so each function
// sets the context, does all its work and puts the old context back.

#include <stddef.h>
#include <stdint.h>

// A CUdeviceptr, or an object of the driver or of NCCL that Go never dereferences.
typedef uintptr_t handle;

typedef struct {
  unsigned driver_code; // a CUresult
  unsigned code;        // an ncclResult_t
  const char *call;     // the function that returned either
} status;

typedef struct { uint8_t bytes[128]; } unique_id;

typedef struct { char *complaint; int version; } load_result;
typedef struct { status status; unique_id id; } id_result;
typedef struct { status status; handle comm; } comm_result;

typedef enum {
  BROADCAST, REDUCE, ALL_REDUCE, SCATTER, GATHER, ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, SEND, RECV,
} function;

typedef struct {
  function function;
  handle send, recv;
  size_t count;
  unsigned datatype, op;
  int peer;
} operation;

// The caller frees the complaint, which is the loader's. No other function may
// be called until there has been none. Of a library older than oldest, only the
// version is read.
load_result gorun_nccl_load(const char *library, int oldest);

// Returns the text of the last warning in this process, which NCCL owns.
const char *gorun_nccl_last_error(void);

id_result gorun_nccl_new_id(handle context);
comm_result gorun_nccl_join(handle context, unique_id id, int rank, int size);
status gorun_nccl_state(handle context, handle comm);
status gorun_nccl_launch(handle context, handle comm, handle stream, const operation *operations, size_t count);
status gorun_nccl_abort(handle context, handle comm);
