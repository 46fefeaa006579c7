// One C function for each method of Worker. UCX's callbacks stay in C, and only add
// to a list of events, which gorun_ucx_progress hands over.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An object of UCX or of the CUDA driver that Go never dereferences.
typedef uintptr_t handle;

typedef struct {
  int code;         // a ucs_status_t
  const char *call; // the function that returned it
} status;

typedef struct { uint64_t words[7]; } header;

typedef enum { MESSAGE, OFFER, COMPLETION, FAILURE } event_kind;

typedef struct event {
  struct event *next;
  struct worker *worker;
  event_kind kind;
  status status;  // of a COMPLETION or a FAILURE
  uint64_t token; // of the same
  handle offer;   // of an OFFER
  size_t size;    // of an OFFER, or of the payload that follows a MESSAGE in memory
  header header;  // of both
} event;

typedef struct worker {
  handle context, worker;
  handle cuda_context; // if set, it is current during calls
  int descriptor;      // is readable when an armed worker needs progress
  bool has_cuda;
  void *address;
  size_t address_size, max_payload;
  size_t unfinished; // messages being sent and endpoints being closed
  event *first, **last;
  event *spent; // Go is done with these, and the next progress frees them
} worker;

typedef struct { handle endpoint; struct listener *listener; } endpoint;
typedef struct { handle memh, address; size_t size; bool on_device; } region;

typedef struct { char *complaint; unsigned major, minor; } load_result;
typedef struct { status status; worker *worker; } open_result;
typedef struct { status status; endpoint endpoint; } connect_result;
typedef struct { status status; region region; } map_result;
typedef struct { event *events; bool moved; } progress_result;

// The caller frees a complaint, which is the loader's. No other function may be called
// until the first has made none, nor a cuda_context set until the second has made none.
load_result gorun_ucx_load(const char *library);
char *gorun_ucx_load_cuda(void);

const char *gorun_ucx_explain(int code);

// settings holds names and values in turn, each ending in a zero, and then another zero.
open_result gorun_ucx_open(const char *settings, unsigned minor, size_t peers, size_t max_payload);
void gorun_ucx_close(worker *w);

progress_result gorun_ucx_progress(worker *w);
bool gorun_ucx_arm(worker *w);

connect_result gorun_ucx_connect(worker *w, const uint8_t *address, uint64_t token);
void gorun_ucx_disconnect(worker *w, endpoint e);
void gorun_ucx_send(worker *w, endpoint e, header h, const uint8_t *payload, size_t size);

map_result gorun_ucx_map(worker *w, region r, bool writable);
void gorun_ucx_unmap(worker *w, region r);
void gorun_ucx_offer(worker *w, endpoint e, header h, region r, uint64_t token);
void gorun_ucx_accept(worker *w, handle offer, region r, uint64_t token);
void gorun_ucx_reject(worker *w, handle offer);
