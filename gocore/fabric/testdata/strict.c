// An NCCL network plugin over TCP that is as awkward as the contract allows, and aborts the process
// when its host breaks the contract. It listens on the IPv4 address of the interface named in
// STRICT_NET_IFNAME, or on loopback. Package fabrictest explains the macros and variables.
#define _GNU_SOURCE
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../abi.h"

#ifndef VERSION
#define VERSION 12
#endif
#ifndef DEVICES
#define DEVICES 2
#endif
#ifndef MAX_BYTES
#define MAX_BYTES 100000
#endif
#ifndef REQUESTS
#define REQUESTS 5
#endif
#ifndef FUSE
#define FUSE 0
#endif
#ifndef GPU
#define GPU 0
#endif
#ifndef OFFLOAD
#define OFFLOAD 0
#endif

#define REQUIRE(condition, breach)                            \
  do {                                                        \
    if (!(condition)) {                                       \
      fprintf(stderr, "strict plugin: breach: %s\n", breach); \
      abort();                                                \
    }                                                         \
  } while (0)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock)

enum { MAX_DEVICES = 16, MAGIC = 0x53747269 };

// Counts.
_Atomic long strict_inits, strict_contexts, strict_sockets, strict_registered, strict_registrations,
    strict_refusals, strict_flushes, strict_fusions, strict_deepest, strict_thread_changes,
    strict_sent[MAX_DEVICES], strict_received[MAX_DEVICES];
// Faults, each of which happens that many times.
_Atomic long strict_failing_inits, strict_failing_listens, strict_failing_connects,
    strict_failing_registrations, strict_failing_fusions, strict_busy;
// Settings.
_Atomic long strict_gpu_offset, strict_stuck;

typedef struct Key {
  struct Key *next;
  char *data;
  size_t size;
  int kind;
} Key;

typedef struct {
  struct Comm *comm;  // NULL while free.
  Key *key;
  char *data;
  char *landing;               // Bytes for the GPU stay here until they are flushed.
  uint64_t room, size, moved;  // moved includes the 8 bytes of size.
  bool flush, arrived;
  int tests;
} Request;

typedef struct Comm {
  enum { LISTENER = 1, SENDER, RECEIVER } role;
  int socket, device, calls, active, unconsumed;
  bool doomed;  // Memory was taken from under a request, so only closing may follow.
  Key *keys;
  Request requests[NET_REQUESTS], *queue[NET_REQUESTS];
  unsigned long head, tail;
  Request unflushed;
} Comm;

typedef struct Handle {
  struct sockaddr_in address;
  int magic;
  struct Handle *self;
  Comm *connecting;
  char padding[NET_HANDLE_BYTES - 44];
  int last;  // Shows that every byte travelled.
} Handle;
static_assert(sizeof(Handle) == NET_HANDLE_BYTES);

static NetLogger *logger;
static struct in_addr here;
static NetMembers members[MAX_DEVICES];
static char names[MAX_DEVICES][24];
static int device_count;

static bool happens(_Atomic long *fault) { return *fault > 0 && (*fault)--; }

static int fail(int code, const char *what) {
  logger(NET_WARNING, ~0ul, __FILE__, __LINE__, "%s, %d of %.1f", what, 1, 2.0);
  return code;
}

static int init(NetLogger *log) {
  LOCKED;
  REQUIRE(VERSION >= 11 || !strict_inits, "a second init");
  strict_inits++;
  logger = log;
  if (happens(&strict_failing_inits)) return fail(NET_SYSTEM, "no NIC");
  const char *interface = getenv("STRICT_NET_IFNAME");
  here.s_addr = interface ? 0 : htonl(INADDR_LOOPBACK);
  struct ifaddrs *all;
  if (interface && !getifaddrs(&all)) {
    for (struct ifaddrs *i = all; i; i = i->ifa_next) {
      if (i->ifa_addr && i->ifa_addr->sa_family == AF_INET && !strcmp(i->ifa_name, interface)) {
        here = ((struct sockaddr_in *)i->ifa_addr)->sin_addr;
      }
    }
    freeifaddrs(all);
  }
  if (!here.s_addr) return fail(NET_SYSTEM, "no such interface");
  for (; device_count < DEVICES; device_count++)
    members[device_count] = (NetMembers){1, {device_count}};
  strict_contexts += VERSION >= 11;
  return NET_OK;
}

static int devices(int *count) {
  LOCKED;
  *count = device_count;
  return NET_OK;
}

static int properties(int device, NetProperties *p) {
  LOCKED;
  REQUIRE(device >= 0 && device < device_count, "no such device");
  snprintf(names[device], sizeof names[device], "strict%d", device);
  p->facts = (NetFacts){.name = names[device],
                        .guid = device,
                        .memory_kinds = NET_HOST_MEMORY | (GPU ? NET_GPU_MEMORY : 0),
                        .megabits = 100000 * members[device].count,
                        .connections = 65536,
                        .grouped_receives = 1,
                        .offload = OFFLOAD};
  if (VERSION >= 12) {
    p->v12.members = members[device];
    p->v12.p2p_bytes = MAX_BYTES;
    p->v12.collective_bytes = 1;
  } else {
    memcpy(p->v9.members, &members[device], sizeof p->v9.members);
    p->v9.p2p_bytes = MAX_BYTES;
    p->v9.collective_bytes = 1;
  }
  return NET_OK;
}

static int fuse(int *device, NetMembers *list) {
  LOCKED;
  REQUIRE(list->count >= 1 && list->count <= (VERSION >= 12 ? 8 : 4), "too many devices to fuse");
  for (int i = 0; i < list->count; i++)
    REQUIRE(list->devices[i] < DEVICES, "fusing a fused device");
  if (happens(&strict_failing_fusions) || device_count == MAX_DEVICES)
    return fail(NET_USAGE, "cannot fuse");
  memcpy(&members[device_count], list, (1 + list->count) * sizeof(int));
  *device = device_count++;
  strict_fusions++;
  return NET_OK;
}

static Comm *open_comm(int role, int device, int accepted) {
  REQUIRE(device >= 0 && device < device_count, "no such device");
  static pid_t thread;
  strict_thread_changes += thread && thread != gettid();
  thread = gettid();
  Comm *c = calloc(1, sizeof *c);
  c->role = role;
  c->device = device;
  c->socket =
      accepted >= 0 ? accepted : socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  setsockopt(c->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  strict_sockets++;
  return c;
}

static int close_comm(Comm *c, int role) {
  REQUIRE(c->role == role, "the wrong kind of close");
  REQUIRE(!c->keys, "memory still registered at close");
  for (int i = 0; i < NET_REQUESTS; i++) free(c->requests[i].landing);
  free(c->unflushed.landing);
  close(c->socket);
  c->role = 0;
  free(c);
  strict_sockets--;
  return NET_OK;
}

static int start_listening(int device, void *handle, void **listener) {
  LOCKED;
  if (happens(&strict_failing_listens)) return fail(NET_SYSTEM, "cannot listen");
  Comm *c = open_comm(LISTENER, device, -1);
  Handle *h = handle;
  *h =
      (Handle){.address = {.sin_family = AF_INET, .sin_addr = here}, .magic = MAGIC, .last = MAGIC};
  struct sockaddr *address = (struct sockaddr *)&h->address;
  socklen_t size = sizeof h->address;
  if (bind(c->socket, address, size) || listen(c->socket, 1) ||
      getsockname(c->socket, address, &size)) {
    close_comm(c, LISTENER);
    return fail(NET_SYSTEM, "cannot listen");
  }
  *listener = c;
  return NET_OK;
}

static int start_connecting(int device, void *handle, void **comm, void **offload) {
  LOCKED;
  Handle *h = handle;
  REQUIRE(h->magic == MAGIC && h->last == MAGIC, "a damaged or spent handle");
  REQUIRE(offload && !*offload, "offload requested");
  *comm = NULL;
  if (!h->connecting) {
    h->self = h;
    h->connecting = open_comm(SENDER, device, -1);
  }
  REQUIRE(h->self == h, "a moved handle");
  Comm *c = h->connecting;
  if (++c->calls < 3) return NET_OK;
  bool refused = c->calls == 3 && happens(&strict_failing_connects);
  if (!refused && connect(c->socket, (struct sockaddr *)&h->address, sizeof h->address)) {
    if (errno == EINPROGRESS || errno == EALREADY) return NET_OK;
    refused = errno != EISCONN;
  }
  h->magic = 0;
  if (refused) {
    close_comm(c, SENDER);
    return fail(NET_REMOTE, "connection refused");
  }
  *comm = c;
  return NET_OK;
}

static int take_connection(void *listener, void **comm, void **offload) {
  LOCKED;
  Comm *l = listener;
  REQUIRE(l->role == LISTENER && !l->doomed, "accept without a fresh listener");
  REQUIRE(offload && !*offload, "offload requested");
  int socket = ++l->calls < 3 ? -1 : accept4(l->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  *comm = socket < 0 ? NULL : open_comm(RECEIVER, l->device, socket);
  l->doomed = socket >= 0;
  return NET_OK;
}

static int register_memory(void *comm, void *data, size_t size, int kind, void **key) {
  LOCKED;
  Comm *c = comm;
  REQUIRE(c->role == SENDER || c->role == RECEIVER, "registering without a connection");
  REQUIRE(size > 0 && (kind == NET_HOST_MEMORY || (GPU && kind == NET_GPU_MEMORY)), "bad memory");
  if (happens(&strict_failing_registrations)) return fail(NET_SYSTEM, "cannot pin");
  Key *k = malloc(sizeof *k);
  *k = (Key){c->keys, data, size, kind};
  *key = c->keys = k;
  strict_registered++;
  strict_registrations++;
  return NET_OK;
}

static Key **find_key(Comm *c, void *key) {
  Key **k = &c->keys;
  while (*k && *k != key) k = &(*k)->next;
  REQUIRE(*k, "memory that is not registered on this connection");
  return k;
}

static int deregister(void *comm, void *key) {
  LOCKED;
  Comm *c = comm;
  Key **k = find_key(c, key);
  *k = (*k)->next;
  for (int i = 0; i < NET_REQUESTS; i++)
    c->doomed |= c->requests[i].comm && c->requests[i].key == key;
  free(key);
  strict_registered--;
  return NET_OK;
}

static void check_request(Comm *c, int role, char *data, size_t size, Key *key) {
  REQUIRE(c->role == role, "the wrong direction");
  REQUIRE(!c->doomed, "memory deregistered while in use");
  find_key(c, key);
  REQUIRE(data >= key->data && data + size <= key->data + key->size, "outside the registration");
  REQUIRE(size <= MAX_BYTES, "an oversize request");
  REQUIRE(c->active < NET_REQUESTS, "too many requests");
}

static Request *new_request(Comm *c, Request contents) {
  Request *r = c->requests;
  while (r->comm) r++;
  *r = contents;
  r->comm = c;
  if (++c->active > strict_deepest) strict_deepest = c->active;
  return r;
}

static int transfer(Comm *c, int role, void *data, size_t size, int tag, Key *key, void **request) {
  LOCKED;
  check_request(c, role, data, size, key);
  REQUIRE(tag == 0, "a tag");
  *request = NULL;
  if (c->active >= REQUESTS || ++c->calls % 5 == 0 || happens(&strict_busy)) {
    strict_refusals++;
    return NET_OK;
  }
  Request *r = new_request(c, (Request){.key = key, .data = data, .room = size, .size = size});
  if (key->kind == NET_GPU_MEMORY) {
    r->data += strict_gpu_offset;
    if (role == RECEIVER) r->landing = malloc(size);
  }
  *request = c->queue[c->tail++ % NET_REQUESTS] = r;
  return NET_OK;
}

static int flush(void *comm, int n, void **data, int *sizes, void **keys, void **request) {
  LOCKED;
  Comm *c = comm;
  check_request(c, RECEIVER, *data, *sizes, *keys);
  Request due = c->unflushed;
  REQUIRE(
      n == 1 && due.landing && due.data == (char *)*data + strict_gpu_offset && due.size == *sizes,
      "a flush of what was not just received");
  c->unflushed.landing = NULL;
  due.flush = due.arrived = true;
  due.tests = 0;
  *request = new_request(c, due);
  strict_flushes++;
  return NET_OK;
}

static int pump(Comm *c) {
  while (c->head < c->tail) {
    Request *r = c->queue[c->head % NET_REQUESTS];
    bool header = r->moved < 8;
    char *at = header ? (char *)&r->size + r->moved : (r->landing ?: r->data) + r->moved - 8;
    size_t left = (header ? 8 : 8 + r->size) - r->moved;
    if (!header && r->size > r->room) return fail(NET_USAGE, "the receive is too small");
    if (left == 0) {
      (c->role == SENDER ? strict_sent : strict_received)[c->device] += r->size;
      r->arrived = true;
      c->head++;
      continue;
    }
    ssize_t n =
        c->role == SENDER ? send(c->socket, at, left, MSG_NOSIGNAL) : recv(c->socket, at, left, 0);
    if (n < 0 && (errno == EAGAIN || errno == EINTR)) break;
    REQUIRE(n >= 0 || errno != EFAULT, "unmapped memory");
    if (n <= 0) return fail(NET_REMOTE, "connection lost");
    r->moved += n;
  }
  return NET_OK;
}

static int test(void *request, int *done, int *sizes) {
  LOCKED;
  Request *r = request;
  Comm *c = r->comm;
  REQUIRE(c, "testing a finished request");
  REQUIRE(!c->doomed, "memory deregistered while in use");
  int code = pump(c);
  *done = r->arrived && ++r->tests > 1;
  if (!*done) return r->arrived ? NET_OK : code;
  if (sizes) *sizes = r->size;
  if (r->flush) {
    memcpy(r->data, r->landing, r->size);
    free(r->landing);
  } else if (c->role == RECEIVER) {
    REQUIRE(!c->unflushed.landing, "a receive into GPU memory was not flushed");
    REQUIRE(c->unconsumed++ < NET_REQUESTS, "receives were not consumed");
    c->unflushed = *r;
  }
  *r = (Request){0};
  c->active--;
  return NET_OK;
}

static int consumed(void *comm, int n, void *request) {
  LOCKED;
  REQUIRE(n == 1 && ((Comm *)comm)->unconsumed-- > 0, "consuming what was not received");
  return NET_OK;
}

static int close_as(void *comm, int role) {
  while (strict_stuck) usleep(1000);
  LOCKED;
  return close_comm(comm, role);
}
static int close_send(void *comm) { return close_as(comm, SENDER); }
static int close_receive(void *comm) { return close_as(comm, RECEIVER); }
static int close_listener(void *comm) { return close_as(comm, LISTENER); }

static void check_context(void *context) {
  REQUIRE(context == &lock && strict_contexts, "a bad context");
}
static void check_options(NetOptions *o) { REQUIRE(o && o->traffic_class == -1, "bad options"); }

static int init_v10(NetLogger *log, NetProfiler *profile) {
  return profile(&(void *){0}, 0, NULL, 0, NULL) ?: init(log);
}
static int init_v11(void **context, uint64_t id, NetOptions *o, NetLogger *log,
                    NetProfiler *profile) {
  check_options(o);
  *context = &lock;
  return init_v10(log, profile);
}
static int finalize(void *context) {
  LOCKED;
  check_context(context);
  REQUIRE(--strict_contexts || !strict_sockets, "connections still open at finalize");
  return NET_OK;
}
static int listen_v11(void *context, int device, void *handle, void **listener) {
  check_context(context);
  return start_listening(device, handle, listener);
}
static int connect_v10(int device, NetOptions *o, void *handle, void **comm, void **offload) {
  check_options(o);
  return start_connecting(device, handle, comm, offload);
}
static int connect_v11(void *context, int device, void *handle, void **comm, void **offload) {
  check_context(context);
  return start_connecting(device, handle, comm, offload);
}
static int send_v9(void *comm, void *data, size_t size, int tag, void *key, void **request) {
  return transfer(comm, SENDER, data, size, tag, key, request);
}
static int send_v10(void *comm, void *data, size_t size, int tag, void *key, void *event,
                    void **request) {
  REQUIRE(!event, "a profiler's event");
  return send_v9(comm, data, size, tag, key, request);
}
static int receive_v9(void *comm, int n, void **data, size_t *sizes, int *tags, void **keys,
                      void **request) {
  REQUIRE(n == 1, "a grouped receive");
  REQUIRE(*request != (void *)1, "a receive that need not complete");
  return transfer(comm, RECEIVER, *data, *sizes, *tags, *keys, request);
}
static int receive_v10(void *comm, int n, void **data, size_t *sizes, int *tags, void **keys,
                       void **events, void **request) {
  REQUIRE(events && !*events, "a profiler's event");
  return receive_v9(comm, n, data, sizes, tags, keys, request);
}

#define SYMBOL(version) PASTE(ncclNetPlugin_v, version)
#define PASTE(a, b) a##b

NetTable SYMBOL(VERSION) = {
    .name = "Strict",
#if VERSION >= 11
    .init.v11 = init_v11,
    .listen.v11 = listen_v11,
    .connect.v11 = connect_v11,
    .finalize = finalize,
#else
#if VERSION == 10
    .init.v10 = init_v10,
    .connect.v10 = connect_v10,
#else
    .init.v9 = init,
    .connect.v9 = start_connecting,
#endif
    .listen.v9 = start_listening,
    .finalize = (void *)abort,  // Past the end of the real table.
#endif
#if VERSION >= 10
    .send.v10 = send_v10,
    .receive.v10 = receive_v10,
#else
    .send.v9 = send_v9,
    .receive.v9 = receive_v9,
#endif
    .devices = devices,
    .properties = properties,
    .accept = take_connection,
    .register_memory = register_memory,
    .deregister = deregister,
    .flush = GPU ? flush : NULL,
    .test = test,
    .close_send = close_send,
    .close_receive = close_receive,
    .close_listener = close_listener,
    .consumed = consumed,
    .fuse = FUSE ? fuse : NULL,
};
