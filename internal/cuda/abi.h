// The part of the driver's ABI that gorun uses, as lists. bridge.c expands them
// into declarations, so a build needs no toolkit; testdata/check_abi.c expands
// them into assertions about the real cuda.h.

// X(name, underlying type)
#define SCALAR_TYPES(X)              \
  X(CUresult, unsigned)              \
  X(CUjit_option, unsigned)          \
  X(CUpointer_attribute, unsigned)   \
  X(CUdevice, int)                   \
  X(CUdeviceptr, unsigned long long) \
  X(CUcontext, struct CUctx_st *)    \
  X(CUstream, struct CUstream_st *)  \
  X(CUevent, struct CUevent_st *)    \
  X(CUmodule, struct CUmod_st *)     \
  X(CUfunction, struct CUfunc_st *)

// X(name, size): a struct that holds one array of char
#define BYTE_STRUCTS(X) \
  X(CUuuid, 16)         \
  X(CUipcMemHandle, 64)

// X(name, value)
#define CONSTANTS(X)                                     \
  X(CUDA_SUCCESS, 0)                                     \
  X(CU_EVENT_DISABLE_TIMING, 2)                          \
  X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)               \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                          \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)               \
  X(CU_LAUNCH_PARAM_END_AS_INT, 0)                       \
  X(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)            \
  X(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)               \
  X(CU_MEMHOSTALLOC_PORTABLE, 1)                         \
  X(CU_MEMORYTYPE_DEVICE, 2)                             \
  X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                     \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                 \
  X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                   \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                  \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)              \
  X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
  X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)           \
  X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                 \
  X(CU_POINTER_ATTRIBUTE_MAPPED, 13)                     \
  X(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, 17)             \
  X(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, 18)               \
  X(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, 19)          \
  X(CU_STREAM_NON_BLOCKING, 1)

// X(name, suffix, parameters): cuda.h maps name to the symbol name##suffix.
// Headers before CUDA 13 leave cuDeviceGetUuid unmapped, though only its _v2
// tells MIG instances apart.
#define ENTRY_POINTS(X)                                                                        \
  X(cuInit, , (unsigned))                                                                      \
  X(cuDeviceGetCount, , (int *))                                                               \
  X(cuDeviceGet, , (CUdevice *, int))                                                          \
  X(cuDeviceGetName, , (char *, int, CUdevice))                                                \
  X(cuDeviceGetUuid_v2, , (CUuuid *, CUdevice))                                                \
  X(cuDevicePrimaryCtxRetain, , (CUcontext *, CUdevice))                                       \
  X(cuCtxPushCurrent, _v2, (CUcontext))                                                        \
  X(cuCtxPopCurrent, _v2, (CUcontext *))                                                       \
  X(cuMemAlloc, _v2, (CUdeviceptr *, size_t))                                                  \
  X(cuMemFree, _v2, (CUdeviceptr))                                                             \
  X(cuMemGetInfo, _v2, (size_t *, size_t *))                                                   \
  X(cuPointerGetAttributes, , (unsigned, CUpointer_attribute *, void **, CUdeviceptr))         \
  X(cuMemHostAlloc, , (void **, size_t, unsigned))                                             \
  X(cuMemFreeHost, , (void *))                                                                 \
  X(cuIpcGetMemHandle, , (CUipcMemHandle *, CUdeviceptr))                                      \
  X(cuIpcOpenMemHandle, _v2, (CUdeviceptr *, CUipcMemHandle, unsigned))                        \
  X(cuIpcCloseMemHandle, , (CUdeviceptr))                                                      \
  X(cuStreamCreate, , (CUstream *, unsigned))                                                  \
  X(cuStreamDestroy, _v2, (CUstream))                                                          \
  X(cuStreamGetCtx, , (CUstream, CUcontext *))                                                 \
  X(cuStreamQuery, , (CUstream))                                                               \
  X(cuStreamSynchronize, , (CUstream))                                                         \
  X(cuStreamWaitEvent, , (CUstream, CUevent, unsigned))                                        \
  X(cuEventCreate, , (CUevent *, unsigned))                                                    \
  X(cuEventDestroy, _v2, (CUevent))                                                            \
  X(cuEventRecord, , (CUevent, CUstream))                                                      \
  X(cuEventQuery, , (CUevent))                                                                 \
  X(cuMemcpyDtoDAsync, _v2, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                      \
  X(cuMemcpyDtoHAsync, _v2, (void *, CUdeviceptr, size_t, CUstream))                           \
  X(cuMemcpyHtoDAsync, _v2, (CUdeviceptr, const void *, size_t, CUstream))                     \
  X(cuMemcpyDtoH, _v2, (void *, CUdeviceptr, size_t))                                          \
  X(cuMemcpyHtoD, _v2, (CUdeviceptr, const void *, size_t))                                    \
  X(cuMemsetD8Async, , (CUdeviceptr, unsigned char, size_t, CUstream))                         \
  X(cuModuleLoadDataEx, , (CUmodule *, const void *, unsigned, CUjit_option *, void **))       \
  X(cuModuleUnload, , (CUmodule))                                                              \
  X(cuModuleGetFunction, , (CUfunction *, CUmodule, const char *))                             \
  X(cuLaunchKernel, ,                                                                          \
    (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
     void **, void **))
