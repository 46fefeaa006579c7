#define _GNU_SOURCE
#include "bridge.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "abi.h"

#define DECLARE_SCALAR(name, type) typedef type name;
#define DECLARE_CONSTANT(name, value) enum { name = value };
#define DECLARE_FIELD(type, name, value) type name;
#define DECLARE_ENTRY_POINT(result, name, parameters) static result(*name) parameters;

typedef unique_id ncclUniqueId;
typedef struct { CONFIG_FIELDS(DECLARE_FIELD) } ncclConfig_t;
SCALAR_TYPES(DECLARE_SCALAR)
CONSTANTS(DECLARE_CONSTANT)
ENTRY_POINTS(DECLARE_ENTRY_POINT)
SCATTER_ENTRY_POINTS(DECLARE_ENTRY_POINT)

// Package cuda checks these against cuda.h.
typedef struct CUctx_st *CUcontext;
static unsigned (*cuCtxPushCurrent_v2)(CUcontext);
static unsigned (*cuCtxPopCurrent_v2)(CUcontext *);

#define CALL(name, ...) ((status){.code = name(__VA_ARGS__), .call = #name})

#define IN(context, expression)                                                               \
  ({                                                                                          \
    status outcome = {cuCtxPushCurrent_v2((CUcontext)(context)), .call = "cuCtxPushCurrent"}; \
    if (!outcome.driver_code) {                                                               \
      outcome = expression;                                                                   \
      cuCtxPopCurrent_v2(&(CUcontext){0});                                                    \
    }                                                                                         \
    outcome;                                                                                  \
  })

// NCCL searches the topology on a thread of its own, which can overflow the 2 MiB
// of stack that glibc gives a thread under "ulimit -s unlimited".
static void widen_thread_stacks(void) {
  const size_t enough = 8 << 20;
  pthread_attr_t attributes;
  size_t size;
  if (pthread_getattr_default_np(&attributes)) return;
  if (!pthread_attr_getstacksize(&attributes, &size) && size < enough &&
      !pthread_attr_setstacksize(&attributes, enough))
    pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

load_result gorun_nccl_load(const char *library, int oldest) {
  load_result r = {0};
  void *loaded;
#define REQUIRE(found) \
  if (!(found)) return (load_result){.complaint = strdup(dlerror())};
#define RESOLVE(result, name, parameters) REQUIRE(name = dlsym(loaded, #name))

  REQUIRE(loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL))
  RESOLVE(, ncclGetVersion, )
  ncclGetVersion(&r.version);
  if (r.version < oldest) return r;
  ENTRY_POINTS(RESOLVE)
  if (r.version >= SCATTER_VERSION) {
    SCATTER_ENTRY_POINTS(RESOLVE)
  }

  REQUIRE(loaded = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))
  RESOLVE(, cuCtxPushCurrent_v2, )
  RESOLVE(, cuCtxPopCurrent_v2, )
  widen_thread_stacks();
  return r;
}

const char *gorun_nccl_last_error(void) { return ncclGetLastError(NULL); }

id_result gorun_nccl_new_id(handle context) {
  id_result r = {0};
  r.status = IN(context, CALL(ncclGetUniqueId, &r.id));
  return r;
}

comm_result gorun_nccl_join(handle context, unique_id id, int rank, int size) {
#define INITIALIZE_FIELD(type, name, value) .name = value,
  ncclConfig_t config = {CONFIG_FIELDS(INITIALIZE_FIELD)};
  ncclComm_t comm = NULL;
  status s = IN(context, CALL(ncclCommInitRankConfig, &comm, size, id, rank, &config));
  return (comm_result){s, (handle)comm};
}

static status state(ncclComm_t comm) {
  ncclResult_t code = ncclSuccess;
  status s = CALL(ncclCommGetAsyncError, comm, &code);
  if (s.code == ncclSuccess) s.code = code;
  return s;
}

status gorun_nccl_state(handle context, handle comm) { return IN(context, state((ncclComm_t)comm)); }

static status issue(const operation *o, ncclComm_t comm, cudaStream_t stream) {
  void *send = (void *)o->send, *recv = (void *)o->recv;
#define COLLECTIVE(name, ...) CALL(name, send, recv, o->count, o->datatype, ##__VA_ARGS__, comm, stream)
  switch (o->function) {
    case BROADCAST: return COLLECTIVE(ncclBroadcast, o->peer);
    case REDUCE: return COLLECTIVE(ncclReduce, o->op, o->peer);
    case ALL_REDUCE: return COLLECTIVE(ncclAllReduce, o->op);
    case SCATTER: return COLLECTIVE(ncclScatter, o->peer);
    case GATHER: return COLLECTIVE(ncclGather, o->peer);
    case ALL_GATHER: return COLLECTIVE(ncclAllGather);
    case REDUCE_SCATTER: return COLLECTIVE(ncclReduceScatter, o->op);
    case ALL_TO_ALL: return COLLECTIVE(ncclAlltoAll);
    case SEND: return CALL(ncclSend, send, o->count, o->datatype, o->peer, comm, stream);
    case RECV: return CALL(ncclRecv, recv, o->count, o->datatype, o->peer, comm, stream);
  }
  __builtin_trap();
}

static int failed(status s) { return s.code != ncclSuccess && s.code != ncclInProgress; }

static status issue_group(ncclComm_t comm, cudaStream_t stream, const operation *operations, size_t count) {
  status s = CALL(ncclGroupStart);
  if (failed(s)) return s;
  for (size_t i = 0; i < count && !failed(s); i++) s = issue(&operations[i], comm, stream);
  status end = CALL(ncclGroupEnd); // also after a failure, or the thread stays in the group
  return failed(s) ? s : end;
}

status gorun_nccl_launch(handle context, handle comm, handle stream, const operation *operations, size_t count) {
  return IN(context, issue_group((ncclComm_t)comm, (cudaStream_t)stream, operations, count));
}

status gorun_nccl_abort(handle context, handle comm) { return IN(context, CALL(ncclCommAbort, (ncclComm_t)comm)); }
