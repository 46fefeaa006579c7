// Compiles only if abi.h agrees with ucp.h.
#include <stddef.h>
#include <ucp/api/ucp.h>

#include "../abi.h"

#define SAME_TYPE(a, b) __builtin_types_compatible_p(__typeof__(a), b)

#define CHECK_SCALAR(name, type) _Static_assert(SAME_TYPE(name, type), #name);
#define CHECK_CONSTANT(name, value) _Static_assert(name == value, #name);
#define CHECK_CALLBACK(name, result, parameters) _Static_assert(SAME_TYPE(name, result(*) parameters), #name);
#define CHECK_ENTRY_POINT(result, name, parameters) _Static_assert(SAME_TYPE(name, result parameters), #name);
#define CHECK_FIELD(structure, type, name, offset)                                \
  _Static_assert(SAME_TYPE((structure){0}.name, type), #structure " " #name " type"); \
  _Static_assert(offsetof(structure, name) == offset, #structure " " #name " offset");
#define CHECK_STRUCTURE(name)                             \
  _Static_assert(sizeof(name) <= STRUCTURE_BYTES, #name); \
  FIELDS_OF_##name(CHECK_FIELD, name)

// The two that bridge.c declares by hand.
typedef __typeof__((ucp_request_param_t){0}.cb) request_callback;
CHECK_FIELD(request_callback, ucp_send_nbx_callback_t, send, 0)
CHECK_FIELD(request_callback, ucp_am_recv_data_nbx_callback_t, recv_am, 0)
CHECK_FIELD(ucp_err_handler_t, ucp_err_handler_cb_t, cb, 0)
CHECK_FIELD(ucp_err_handler_t, void *, arg, 8)

SCALAR_TYPES(CHECK_SCALAR)
CONSTANTS(CHECK_CONSTANT)
CALLBACKS(CHECK_CALLBACK)
STRUCTURES(CHECK_STRUCTURE)
ENTRY_POINTS(CHECK_ENTRY_POINT)
