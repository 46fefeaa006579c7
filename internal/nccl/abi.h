// The part of NCCL's ABI that gorun uses, as lists. bridge.c expands them into
// declarations, so a build needs no NCCL; testdata/check_abi.c expands them into
// assertions about the real nccl.h.

// X(name, underlying type)
#define SCALAR_TYPES(X)            \
  X(ncclResult_t, unsigned)        \
  X(ncclDataType_t, unsigned)      \
  X(ncclRedOp_t, unsigned)         \
  X(ncclComm_t, struct ncclComm *) \
  X(cudaStream_t, struct CUstream_st *)

// X(name, value)
#define CONSTANTS(X) \
  X(ncclSuccess, 0)  \
  X(ncclInProgress, 7)

// X(type, name, value): ncclConfig_t as of 2.14. Later releases add fields at the
// end, and give their defaults to those that size does not cover.
#define CONFIG_FIELDS(X)                \
  X(size_t, size, sizeof(ncclConfig_t)) \
  X(unsigned, magic, 0xcafebeef)        \
  X(unsigned, version, 21400)           \
  X(int, blocking, 0)

#define BUFFERS const void *, void *, size_t, ncclDataType_t
#define QUEUE ncclComm_t, cudaStream_t

// X(result, name, parameters)
#define ENTRY_POINTS(X)                                                                           \
  X(ncclResult_t, ncclGetVersion, (int *))                                                        \
  X(const char *, ncclGetLastError, (ncclComm_t))                                                 \
  X(ncclResult_t, ncclGetUniqueId, (ncclUniqueId *))                                              \
  X(ncclResult_t, ncclCommInitRankConfig, (ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *)) \
  X(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t, ncclResult_t *))                            \
  X(ncclResult_t, ncclCommAbort, (ncclComm_t))                                                    \
  X(ncclResult_t, ncclGroupStart, (void))                                                         \
  X(ncclResult_t, ncclGroupEnd, (void))                                                           \
  X(ncclResult_t, ncclBroadcast, (BUFFERS, int, QUEUE))                                           \
  X(ncclResult_t, ncclReduce, (BUFFERS, ncclRedOp_t, int, QUEUE))                                 \
  X(ncclResult_t, ncclAllReduce, (BUFFERS, ncclRedOp_t, QUEUE))                                   \
  X(ncclResult_t, ncclAllGather, (BUFFERS, QUEUE))                                                \
  X(ncclResult_t, ncclReduceScatter, (BUFFERS, ncclRedOp_t, QUEUE))                               \
  X(ncclResult_t, ncclSend, (const void *, size_t, ncclDataType_t, int, QUEUE))                   \
  X(ncclResult_t, ncclRecv, (void *, size_t, ncclDataType_t, int, QUEUE))

#define SCATTER_VERSION 22803
#define SCATTER_ENTRY_POINTS(X)                       \
  X(ncclResult_t, ncclScatter, (BUFFERS, int, QUEUE)) \
  X(ncclResult_t, ncclGather, (BUFFERS, int, QUEUE))  \
  X(ncclResult_t, ncclAlltoAll, (BUFFERS, QUEUE))
