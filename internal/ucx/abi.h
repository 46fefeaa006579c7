// The part of UCX's ABI that gorun uses, as lists. bridge.c expands them into
// declarations, so a build needs no UCX; testdata/check_abi.c expands them into
// assertions about the real ucp.h.

// X(name, underlying type)
#define SCALAR_TYPES(X)                  \
  X(ucs_status_t, signed char)           \
  X(ucs_status_ptr_t, void *)            \
  X(ucs_memory_type_t, unsigned)         \
  X(ucs_thread_mode_t, unsigned)         \
  X(ucp_err_handling_mode_t, unsigned)   \
  X(ucp_config_t, struct ucp_config)     \
  X(ucp_address_t, struct ucp_address)   \
  X(ucp_context_h, struct ucp_context *) \
  X(ucp_worker_h, struct ucp_worker *)   \
  X(ucp_ep_h, struct ucp_ep *)           \
  X(ucp_mem_h, struct ucp_mem *)

// X(name, value)
#define CONSTANTS(X)                              \
  X(UCS_OK, 0)                                    \
  X(UCS_INPROGRESS, 1)                            \
  X(UCS_ERR_LAST, -100)                           \
  X(UCS_MEMORY_TYPE_HOST, 0)                      \
  X(UCS_MEMORY_TYPE_CUDA, 1)                      \
  X(UCS_THREAD_MODE_SERIALIZED, 1)                \
  X(UCP_PARAM_FIELD_FEATURES, 1 << 0)             \
  X(UCP_PARAM_FIELD_ESTIMATED_NUM_EPS, 1 << 6)    \
  X(UCP_FEATURE_WAKEUP, 1 << 4)                   \
  X(UCP_FEATURE_AM, 1 << 6)                       \
  X(UCP_ATTR_FIELD_MEMORY_TYPES, 1 << 2)          \
  X(UCP_WORKER_PARAM_FIELD_THREAD_MODE, 1 << 0)   \
  X(UCP_WORKER_ATTR_FIELD_ADDRESS, 1 << 1)        \
  X(UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, 1 << 0)    \
  X(UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, 1 << 1) \
  X(UCP_EP_PARAM_FIELD_ERR_HANDLER, 1 << 2)       \
  X(UCP_ERR_HANDLING_MODE_PEER, 1)                \
  X(UCP_EP_CLOSE_FLAG_FORCE, 1 << 0)              \
  X(UCP_MEM_MAP_PARAM_FIELD_ADDRESS, 1 << 0)      \
  X(UCP_MEM_MAP_PARAM_FIELD_LENGTH, 1 << 1)       \
  X(UCP_MEM_MAP_PARAM_FIELD_PROT, 1 << 3)         \
  X(UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE, 1 << 4)  \
  X(UCP_MEM_MAP_PROT_LOCAL_READ, 1 << 0)          \
  X(UCP_MEM_MAP_PROT_LOCAL_WRITE, 1 << 1)         \
  X(UCP_MEM_MAP_PROT_REMOTE_READ, 1 << 8)         \
  X(UCP_MEM_MAP_PROT_REMOTE_WRITE, 1 << 9)        \
  X(UCP_OP_ATTR_FIELD_CALLBACK, 1 << 1)           \
  X(UCP_OP_ATTR_FIELD_USER_DATA, 1 << 2)          \
  X(UCP_OP_ATTR_FIELD_FLAGS, 1 << 4)              \
  X(UCP_OP_ATTR_FIELD_MEMORY_TYPE, 1 << 6)        \
  X(UCP_OP_ATTR_FIELD_MEMH, 1 << 8)               \
  X(UCP_AM_HANDLER_PARAM_FIELD_ID, 1 << 0)        \
  X(UCP_AM_HANDLER_PARAM_FIELD_FLAGS, 1 << 1)     \
  X(UCP_AM_HANDLER_PARAM_FIELD_CB, 1 << 2)        \
  X(UCP_AM_HANDLER_PARAM_FIELD_ARG, 1 << 3)       \
  X(UCP_AM_FLAG_WHOLE_MSG, 1 << 0)                \
  X(UCP_AM_SEND_FLAG_EAGER, 1 << 1)               \
  X(UCP_AM_SEND_FLAG_RNDV, 1 << 2)                \
  X(UCP_AM_RECV_ATTR_FLAG_RNDV, 1 << 17)

// X(name, result, parameters)
#define CALLBACKS(X)                                                                 \
  X(ucp_send_nbx_callback_t, void, (void *, ucs_status_t, void *))                   \
  X(ucp_am_recv_data_nbx_callback_t, void, (void *, ucs_status_t, size_t, void *))   \
  X(ucp_err_handler_cb_t, void, (void *, ucp_ep_h, ucs_status_t))                    \
  X(ucp_am_recv_callback_t, ucs_status_t,                                            \
    (void *, const void *, size_t, void *, size_t, const ucp_am_recv_param_t *))

// The structures, each as its size, with room for later releases to add fields,
// and X(structure, type, field, offset) for the fields that are used. UCX reads only
// those that a structure's mask names.
#define STRUCTURE_BYTES 512
#define STRUCTURES(X)       \
  X(ucp_params_t)           \
  X(ucp_context_attr_t)     \
  X(ucp_worker_params_t)    \
  X(ucp_worker_attr_t)      \
  X(ucp_ep_params_t)        \
  X(ucp_mem_map_params_t)   \
  X(ucp_request_param_t)    \
  X(ucp_am_handler_param_t) \
  X(ucp_am_recv_param_t)

#define FIELDS_OF_ucp_params_t(X, S) \
  X(S, uint64_t, field_mask, 0)      \
  X(S, uint64_t, features, 8)        \
  X(S, size_t, estimated_num_eps, 56)
#define FIELDS_OF_ucp_context_attr_t(X, S) \
  X(S, uint64_t, field_mask, 0)            \
  X(S, uint64_t, memory_types, 24)
#define FIELDS_OF_ucp_worker_params_t(X, S) \
  X(S, uint64_t, field_mask, 0)             \
  X(S, ucs_thread_mode_t, thread_mode, 8)
#define FIELDS_OF_ucp_worker_attr_t(X, S) \
  X(S, uint64_t, field_mask, 0)           \
  X(S, ucp_address_t *, address, 16)      \
  X(S, size_t, address_length, 24)
#define FIELDS_OF_ucp_ep_params_t(X, S)       \
  X(S, uint64_t, field_mask, 0)               \
  X(S, const ucp_address_t *, address, 8)     \
  X(S, ucp_err_handling_mode_t, err_mode, 16) \
  X(S, ucp_err_handler_t, err_handler, 24)
#define FIELDS_OF_ucp_mem_map_params_t(X, S) \
  X(S, uint64_t, field_mask, 0)              \
  X(S, void *, address, 8)                   \
  X(S, size_t, length, 16)                   \
  X(S, unsigned, prot, 28)                   \
  X(S, ucs_memory_type_t, memory_type, 32)
#define FIELDS_OF_ucp_request_param_t(X, S) \
  X(S, uint32_t, op_attr_mask, 0)           \
  X(S, uint32_t, flags, 4)                  \
  X(S, request_callback, cb, 16)            \
  X(S, void *, user_data, 32)               \
  X(S, ucs_memory_type_t, memory_type, 48)  \
  X(S, ucp_mem_h, memh, 64)
#define FIELDS_OF_ucp_am_handler_param_t(X, S) \
  X(S, uint64_t, field_mask, 0)                \
  X(S, unsigned, id, 8)                        \
  X(S, uint32_t, flags, 12)                    \
  X(S, ucp_am_recv_callback_t, cb, 16)         \
  X(S, void *, arg, 24)
#define FIELDS_OF_ucp_am_recv_param_t(X, S) X(S, uint64_t, recv_attr, 0)

#define REQUEST const ucp_request_param_t *

// X(result, name, parameters)
#define ENTRY_POINTS(X)                                                                                          \
  X(void, ucp_get_version, (unsigned *, unsigned *, unsigned *))                                                 \
  X(const char *, ucs_status_string, (ucs_status_t))                                                             \
  X(ucs_status_t, ucp_config_read, (const char *, const char *, ucp_config_t **))                                \
  X(ucs_status_t, ucp_config_modify, (ucp_config_t *, const char *, const char *))                               \
  X(void, ucp_config_release, (ucp_config_t *))                                                                  \
  X(ucs_status_t, ucp_init_version,                                                                              \
    (unsigned, unsigned, const ucp_params_t *, const ucp_config_t *, ucp_context_h *))                           \
  X(ucs_status_t, ucp_context_query, (ucp_context_h, ucp_context_attr_t *))                                      \
  X(void, ucp_cleanup, (ucp_context_h))                                                                          \
  X(ucs_status_t, ucp_worker_create, (ucp_context_h, const ucp_worker_params_t *, ucp_worker_h *))               \
  X(ucs_status_t, ucp_worker_query, (ucp_worker_h, ucp_worker_attr_t *))                                         \
  X(void, ucp_worker_release_address, (ucp_worker_h, ucp_address_t *))                                           \
  X(ucs_status_t, ucp_worker_set_am_recv_handler, (ucp_worker_h, const ucp_am_handler_param_t *))                \
  X(ucs_status_t, ucp_worker_get_efd, (ucp_worker_h, int *))                                                     \
  X(unsigned, ucp_worker_progress, (ucp_worker_h))                                                               \
  X(ucs_status_t, ucp_worker_arm, (ucp_worker_h))                                                                \
  X(void, ucp_worker_destroy, (ucp_worker_h))                                                                    \
  X(ucs_status_t, ucp_ep_create, (ucp_worker_h, const ucp_ep_params_t *, ucp_ep_h *))                            \
  X(ucs_status_ptr_t, ucp_ep_close_nbx, (ucp_ep_h, REQUEST))                                                     \
  X(ucs_status_t, ucp_mem_map, (ucp_context_h, const ucp_mem_map_params_t *, ucp_mem_h *))                       \
  X(ucs_status_t, ucp_mem_unmap, (ucp_context_h, ucp_mem_h))                                                     \
  X(ucs_status_ptr_t, ucp_am_send_nbx, (ucp_ep_h, unsigned, const void *, size_t, const void *, size_t, REQUEST)) \
  X(ucs_status_ptr_t, ucp_am_recv_data_nbx, (ucp_worker_h, void *, void *, size_t, REQUEST))                     \
  X(void, ucp_am_data_release, (ucp_worker_h, void *))                                                           \
  X(void, ucp_request_free, (void *))
