// Exits with 0 only if abi.h agrees with nccl.h. Most of it is checked by the compiler.
#include <nccl.h>
#include <stddef.h>

#include "../abi.h"

#define DECLARE_FIELD(type, name, value) type name;
typedef struct { CONFIG_FIELDS(DECLARE_FIELD) } our_config;

#define SAME_TYPE(a, b) __builtin_types_compatible_p(__typeof__(a), b)

#define CHECK_SCALAR(name, type) _Static_assert(SAME_TYPE(name, type), #name);
#define CHECK_STRUCT(name, size) _Static_assert(sizeof(name) == size && _Alignof(name) == 1, #name);
#define CHECK_CONSTANT(name, value) _Static_assert(name == value, #name);
#define CHECK_ENTRY_POINT(result, name, parameters) _Static_assert(SAME_TYPE(name, result parameters), #name);
#define CHECK_FIELD(type, name, value)                               \
  _Static_assert(SAME_TYPE((ncclConfig_t){0}.name, type), #name " type"); \
  _Static_assert(offsetof(ncclConfig_t, name) == offsetof(our_config, name), #name " offset");

SCALAR_TYPES(CHECK_SCALAR)
CONSTANTS(CHECK_CONSTANT)
CONFIG_FIELDS(CHECK_FIELD)
ENTRY_POINTS(CHECK_ENTRY_POINT)
#if NCCL_VERSION_CODE >= SCATTER_VERSION
SCATTER_ENTRY_POINTS(CHECK_ENTRY_POINT)
#endif

// Older headers give the magic number no name.
int main(void) {
#define INITIALIZE_FIELD(type, name, value) .name = value,
  our_config ours = {CONFIG_FIELDS(INITIALIZE_FIELD)};
  ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  return ours.magic != theirs.magic;
}
