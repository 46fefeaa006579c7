#include "bridge.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

#define DECLARE_SCALAR(name, type) typedef type name;
#define DECLARE_CONSTANT(name, value) enum { name = value };
#define DECLARE_CALLBACK(name, result, parameters) typedef result(*name) parameters;
#define DECLARE_ENTRY_POINT(result, name, parameters) static result(*name) parameters;
#define NAME_STRUCTURE(name) typedef union name name;
#define DECLARE_FIELD(structure, type, name, offset) struct { char before_##name[offset]; type name; };
#define DECLARE_STRUCTURE(name) union name { char bytes[STRUCTURE_BYTES]; FIELDS_OF_##name(DECLARE_FIELD, name) };

SCALAR_TYPES(DECLARE_SCALAR)
CONSTANTS(DECLARE_CONSTANT)
STRUCTURES(NAME_STRUCTURE)
CALLBACKS(DECLARE_CALLBACK)
typedef union { ucp_send_nbx_callback_t send; ucp_am_recv_data_nbx_callback_t recv_am; } request_callback;
typedef struct { ucp_err_handler_cb_t cb; void *arg; } ucp_err_handler_t;
STRUCTURES(DECLARE_STRUCTURE)
ENTRY_POINTS(DECLARE_ENTRY_POINT)

// The structures are unions here, so their fields must be assigned one by one.
#define ZEROED(type, name) type name = {.bytes = {0}}

#define CALL(name, ...) ((status){name(__VA_ARGS__), #name})
#define WORKER(w) ((ucp_worker_h)(w)->worker)

// The one active message that there is.
enum { MESSAGE_ID = 0 };

// Package cuda checks these against cuda.h.
typedef struct CUctx_st *CUcontext;
static unsigned (*cuCtxPushCurrent_v2)(CUcontext);
static unsigned (*cuCtxPopCurrent_v2)(CUcontext *);

// UCX copies device memory in the thread's current context, in whichever call gets to it.
// IN_CONTEXT makes one current until the end of the block.
#define IN_CONTEXT(context) \
  __attribute__((cleanup(pop))) bool pushed = (context) && !cuCtxPushCurrent_v2((CUcontext)(context))

static void pop(bool *pushed) {
  if (*pushed) cuCtxPopCurrent_v2(&(CUcontext){0});
}

#define RESOLVE(result, name, parameters) \
  if (loaded && !(name = dlsym(loaded, #name))) loaded = NULL;

load_result gorun_ucx_load(const char *library) {
  void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  ENTRY_POINTS(RESOLVE)
  if (!loaded) return (load_result){.complaint = strdup(dlerror())};
  load_result r = {0};
  ucp_get_version(&r.major, &r.minor, &(unsigned){0});
  return r;
}

char *gorun_ucx_load_cuda(void) {
  void *loaded = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  RESOLVE(, cuCtxPushCurrent_v2, )
  RESOLVE(, cuCtxPopCurrent_v2, )
  return loaded ? NULL : strdup(dlerror());
}

const char *gorun_ucx_explain(int code) { return ucs_status_string(code); }

// Events

// Like Go's own, this allocation ends the process if it fails.
static void *allocate(size_t size) {
  void *memory = malloc(size);
  if (!memory) {
    fputs("gorun: out of memory\n", stderr);
    abort();
  }
  return memory;
}

static event *new_event(event e, const void *payload, size_t size) {
  event *copy = allocate(sizeof e + size);
  *copy = e;
  if (size) memcpy(copy + 1, payload, size);
  return copy;
}

static void report(event *e) {
  *e->worker->last = e;
  e->worker->last = &e->next;
}

static void free_events(event *e) {
  for (event *next; e; e = next) {
    next = e->next;
    free(e);
  }
}

static ucs_status_t on_message(void *arg, const void *h, size_t header_size, void *data, size_t size,
                               const ucp_am_recv_param_t *param) {
  event e = {.worker = arg, .kind = MESSAGE, .size = size};
  if (header_size != sizeof e.header) return UCS_OK;
  memcpy(&e.header, h, sizeof e.header);
  if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
    e.kind = OFFER;
    e.offer = (handle)data;
    report(new_event(e, NULL, 0));
    return UCS_INPROGRESS;
  }
  if (size <= e.worker->max_payload) report(new_event(e, data, size));
  return UCS_OK;
}

// Requests

// A request ends with a call of its callback, which gets an event.
static void prepare(ucp_request_param_t *param, event *e, uint32_t flags) {
  param->op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  param->user_data = e;
  param->flags = flags;
}

// UCX calls no callback for a request that is over at once.
static void follow(ucs_status_ptr_t request, ucp_send_nbx_callback_t callback, event *e) {
  intptr_t code = (intptr_t)request;
  if (UCS_ERR_LAST <= code && code <= UCS_OK) callback(NULL, code, e);
}

// A send can fail only with its endpoint, and that is reported.
static void on_finished(void *request, ucs_status_t code, void *arg) {
  event *e = arg;
  e->worker->unfinished--;
  free(e);
  if (request) ucp_request_free(request);
}

static void on_completed(void *request, ucs_status_t code, void *arg) {
  event *e = arg;
  e->status.code = code;
  report(e);
  if (request) ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t code, size_t size, void *arg) { on_completed(request, code, arg); }

// Workers

static status open_context(worker *w, const char *settings, unsigned minor, size_t peers) {
  ucp_config_t *config;
  status s = CALL(ucp_config_read, NULL, NULL, &config);
  if (s.code) return s;
  while (!s.code && *settings) {
    const char *value = settings + strlen(settings) + 1;
    s = CALL(ucp_config_modify, config, settings, value);
    settings = value + strlen(value) + 1;
  }
  ZEROED(ucp_params_t, params);
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
  params.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  params.estimated_num_eps = peers;
  ucp_context_h context;
  if (!s.code) s = CALL(ucp_init_version, 1, minor, &params, config, &context);
  ucp_config_release(config);
  if (s.code) return s;
  w->context = (handle)context;

  ZEROED(ucp_context_attr_t, attributes);
  attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
  s = CALL(ucp_context_query, context, &attributes);
  w->has_cuda = attributes.memory_types >> UCS_MEMORY_TYPE_CUDA & 1;
  return s;
}

static status open_worker(worker *w) {
  ZEROED(ucp_worker_params_t, params);
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h made;
  status s = CALL(ucp_worker_create, (ucp_context_h)w->context, &params, &made);
  if (s.code) return s;
  w->worker = (handle)made;

  ZEROED(ucp_am_handler_param_t, handler);
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                       UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  handler.id = MESSAGE_ID;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.cb = on_message;
  handler.arg = w;
  s = CALL(ucp_worker_set_am_recv_handler, made, &handler);
  if (!s.code) s = CALL(ucp_worker_get_efd, made, &w->descriptor);

  ZEROED(ucp_worker_attr_t, attributes);
  attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
  if (!s.code) s = CALL(ucp_worker_query, made, &attributes);
  w->address = attributes.address;
  w->address_size = attributes.address_length;
  return s;
}

open_result gorun_ucx_open(const char *settings, unsigned minor, size_t peers, size_t max_payload) {
  worker *w = allocate(sizeof *w);
  *w = (worker){.last = &w->first, .max_payload = max_payload};
  status s = open_context(w, settings, minor, peers);
  if (!s.code) s = open_worker(w);
  if (!s.code) return (open_result){s, w};
  gorun_ucx_close(w);
  return (open_result){s, NULL};
}

void gorun_ucx_close(worker *w) {
  IN_CONTEXT(w->cuda_context);
  for (event *e = w->first; e; e = e->next)
    if (e->kind == OFFER) gorun_ucx_reject(w, e->offer);
  if (w->address) ucp_worker_release_address(WORKER(w), w->address);
  if (w->worker) ucp_worker_destroy(WORKER(w));
  if (w->context) ucp_cleanup((ucp_context_h)w->context);
  free_events(w->first);
  free_events(w->spent);
  free(w);
}

progress_result gorun_ucx_progress(worker *w) {
  IN_CONTEXT(w->cuda_context);
  free_events(w->spent);
  progress_result r = {.moved = ucp_worker_progress(WORKER(w))};
  r.events = w->first;
  w->spent = w->first = NULL;
  w->last = &w->first;
  return r;
}

bool gorun_ucx_arm(worker *w) {
  IN_CONTEXT(w->cuda_context);
  return ucp_worker_arm(WORKER(w)) == UCS_OK && !w->first;
}

// Endpoints

struct listener { worker *worker; uint64_t token; };

static void on_failure(void *arg, ucp_ep_h ep, ucs_status_t code) {
  struct listener *l = arg;
  report(new_event((event){.worker = l->worker, .kind = FAILURE, .status = {code, "endpoint"}, .token = l->token}, NULL, 0));
}

connect_result gorun_ucx_connect(worker *w, const uint8_t *address, uint64_t token) {
  IN_CONTEXT(w->cuda_context);
  struct listener *l = allocate(sizeof *l);
  *l = (struct listener){w, token};
  ZEROED(ucp_ep_params_t, params);
  params.field_mask =
      UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = (const ucp_address_t *)address;
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler = (ucp_err_handler_t){on_failure, l};
  ucp_ep_h ep;
  status s = CALL(ucp_ep_create, WORKER(w), &params, &ep);
  if (!s.code) return (connect_result){s, {(handle)ep, l}};
  free(l);
  return (connect_result){s};
}

void gorun_ucx_disconnect(worker *w, endpoint ep) {
  IN_CONTEXT(w->cuda_context);
  event *e = new_event((event){.worker = w}, NULL, 0);
  ZEROED(ucp_request_param_t, param);
  prepare(&param, e, UCP_EP_CLOSE_FLAG_FORCE);
  param.cb.send = on_finished;
  w->unfinished++;
  follow(ucp_ep_close_nbx((ucp_ep_h)ep.endpoint, &param), on_finished, e);
  free(ep.listener); // a closed endpoint reports no failure
}

void gorun_ucx_send(worker *w, endpoint ep, header h, const uint8_t *payload, size_t size) {
  event *e = new_event((event){.worker = w, .header = h}, payload, size);
  ZEROED(ucp_request_param_t, param);
  prepare(&param, e, UCP_AM_SEND_FLAG_EAGER);
  param.cb.send = on_finished;
  w->unfinished++;
  follow(ucp_am_send_nbx((ucp_ep_h)ep.endpoint, MESSAGE_ID, &e->header, sizeof h, e + 1, size, &param), on_finished, e);
}

// Regions

static ucs_memory_type_t memory_type(region r) { return r.on_device ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST; }

// With a context current, UCX would register host memory with the CUDA driver too.
#define IN_CONTEXT_OF(w, r) IN_CONTEXT((r).on_device ? (w)->cuda_context : 0)

map_result gorun_ucx_map(worker *w, region r, bool writable) {
  IN_CONTEXT_OF(w, r);
  ZEROED(ucp_mem_map_params_t, params);
  params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_PROT |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  params.address = (void *)r.address;
  params.length = r.size;
  params.prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ;
  if (writable) params.prot |= UCP_MEM_MAP_PROT_LOCAL_WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE;
  params.memory_type = memory_type(r);
  ucp_mem_h memh = NULL;
  status s = CALL(ucp_mem_map, (ucp_context_h)w->context, &params, &memh);
  r.memh = (handle)memh;
  return (map_result){s, r};
}

void gorun_ucx_unmap(worker *w, region r) {
  IN_CONTEXT_OF(w, r);
  ucp_mem_unmap((ucp_context_h)w->context, (ucp_mem_h)r.memh);
}

static void prepare_for(ucp_request_param_t *param, event *e, uint32_t flags, region r) {
  prepare(param, e, flags);
  param->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  param->memh = (ucp_mem_h)r.memh;
  param->memory_type = memory_type(r);
}

void gorun_ucx_offer(worker *w, endpoint ep, header h, region r, uint64_t token) {
  IN_CONTEXT(w->cuda_context);
  event *e = new_event((event){.worker = w, .kind = COMPLETION, .status.call = "ucp_am_send_nbx", .token = token, .header = h}, NULL, 0);
  ZEROED(ucp_request_param_t, param);
  prepare_for(&param, e, UCP_AM_SEND_FLAG_RNDV, r);
  param.cb.send = on_completed;
  follow(ucp_am_send_nbx((ucp_ep_h)ep.endpoint, MESSAGE_ID, &e->header, sizeof h, (void *)r.address, r.size, &param), on_completed, e);
}

void gorun_ucx_accept(worker *w, handle offer, region r, uint64_t token) {
  IN_CONTEXT(w->cuda_context);
  event *e = new_event((event){.worker = w, .kind = COMPLETION, .status.call = "ucp_am_recv_data_nbx", .token = token}, NULL, 0);
  ZEROED(ucp_request_param_t, param);
  prepare_for(&param, e, 0, r);
  param.cb.recv_am = on_received;
  follow(ucp_am_recv_data_nbx(WORKER(w), (void *)offer, (void *)r.address, r.size, &param), on_completed, e);
}

void gorun_ucx_reject(worker *w, handle offer) { ucp_am_data_release(WORKER(w), (void *)offer); }
