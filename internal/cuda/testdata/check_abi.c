// Compiles only if abi.h and cudatest/foreign_abi.h agree with cuda.h.
#include <cuda.h>
#include <stddef.h>

#include "../abi.h"
#include "../cudatest/foreign_abi.h"

#define EXPANDED_NAME(name) #name

#define CHECK_SCALAR(name, type) _Static_assert(__builtin_types_compatible_p(name, type), #name);
#define CHECK_STRUCT(name, size) _Static_assert(sizeof(name) == size && _Alignof(name) == 1, #name);
#define CHECK_CONSTANT(name, value) _Static_assert(name == value, #name);
#define CHECK_ENTRY_POINT(name, suffix, parameters)                                        \
  _Static_assert(__builtin_strcmp(EXPANDED_NAME(name), #name #suffix) == 0, #name " symbol"); \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name " type");

SCALAR_TYPES(CHECK_SCALAR)
BYTE_STRUCTS(CHECK_STRUCT)
CONSTANTS(CHECK_CONSTANT)
ENTRY_POINTS(CHECK_ENTRY_POINT)

#define CHECK_SIZE(name, size) _Static_assert(sizeof(name) == size && _Alignof(name) <= 8, #name);
#define CHECK_FIELD(name, type, member, index) \
  _Static_assert(offsetof(type, member) == 4 * index && sizeof((type){0}.member) == 4, #name);

FOREIGN_SCALAR_TYPES(CHECK_SCALAR)
FOREIGN_STRUCTS(CHECK_SIZE)
FOREIGN_FIELDS(CHECK_FIELD)
FOREIGN_CONSTANTS(CHECK_CONSTANT)
FOREIGN_ENTRY_POINTS(CHECK_ENTRY_POINT)
#if CUDA_VERSION < 13000
FOREIGN_OLD_ENTRY_POINTS(CHECK_ENTRY_POINT)
#endif

_Static_assert((size_t)CU_STREAM_LEGACY == 1 && (size_t)CU_STREAM_PER_THREAD == 2, "special streams");
