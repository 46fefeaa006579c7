// The part of the driver's ABI that only tests use, in the form of ../abi.h.

#define FOREIGN_SCALAR_TYPES(X)                       \
  X(CUmemGenericAllocationHandle, unsigned long long)

// X(name, size): a struct of which FOREIGN_FIELDS are set and the rest is zero
#define FOREIGN_STRUCTS(X)   \
  X(CUmemAllocationProp, 32) \
  X(CUmemAccessDesc, 12)

// X(name, struct, member, index): a member that is one of its struct's 32-bit words
#define FOREIGN_FIELDS(X)                                      \
  X(PROP_TYPE, CUmemAllocationProp, type, 0)                   \
  X(PROP_LOCATION_TYPE, CUmemAllocationProp, location.type, 2) \
  X(PROP_LOCATION_ID, CUmemAllocationProp, location.id, 3)     \
  X(ACCESS_LOCATION_TYPE, CUmemAccessDesc, location.type, 0)   \
  X(ACCESS_LOCATION_ID, CUmemAccessDesc, location.id, 1)       \
  X(ACCESS_FLAGS, CUmemAccessDesc, flags, 2)

#define FOREIGN_CONSTANTS(X)               \
  X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) \
  X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)      \
  X(CU_MEM_ATTACH_GLOBAL, 1)               \
  X(CU_MEM_LOCATION_TYPE_DEVICE, 1)

#define FOREIGN_ENTRY_POINTS(X)                                                                               \
  X(cuDeviceGet, , (CUdevice *, int))                                                                         \
  X(cuCtxDestroy, _v2, (CUcontext))                                                                           \
  X(cuCtxGetDevice, , (CUdevice *))                                                                           \
  X(cuCtxPushCurrent, _v2, (CUcontext))                                                                       \
  X(cuCtxPopCurrent, _v2, (CUcontext *))                                                                      \
  X(cuMemAllocAsync, , (CUdeviceptr *, size_t, CUstream))                                                     \
  X(cuMemAllocManaged, , (CUdeviceptr *, size_t, unsigned))                                                   \
  X(cuMemAddressReserve, , (CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long))                  \
  X(cuMemAddressFree, , (CUdeviceptr, size_t))                                                                \
  X(cuMemCreate, , (CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long)) \
  X(cuMemRelease, , (CUmemGenericAllocationHandle))                                                           \
  X(cuMemMap, , (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long))              \
  X(cuMemSetAccess, , (CUdeviceptr, size_t, const CUmemAccessDesc *, size_t))                                 \
  X(cuMemUnmap, , (CUdeviceptr, size_t))

// CUDA 13's header no longer declares this version, which its driver keeps.
#define FOREIGN_OLD_ENTRY_POINTS(X) X(cuCtxCreate, _v2, (CUcontext *, unsigned, CUdevice))
