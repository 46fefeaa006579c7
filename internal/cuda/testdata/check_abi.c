// Compiles only if abi.h agrees with cuda.h.
#include <cuda.h>

#include "../abi.h"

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
