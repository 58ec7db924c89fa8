// What Go calls: one form for all versions. The plugin's objects are integers to Go, since they
// need not be addresses.
#ifndef DFCCL_GOCORE_FABRIC_CALLS_H_
#define DFCCL_GOCORE_FABRIC_CALLS_H_

#include "abi.h"

#pragma GCC visibility push(hidden)

enum { OLDEST_VERSION = 9, NEWEST_VERSION = 12, LOG_BYTES = 1 << 16 };

typedef struct {
  const NetTable *table;
  int version;
  uintptr_t context;
} Net;

typedef struct {
  Net net;           // Has no table if the library exports none that we know.
  char reason[512];  // Why it did not load, or empty.
} Loaded;

typedef struct {
  int code;
  uintptr_t value;
} Answer;

typedef struct {
  int code, done, size;
} Progress;

typedef struct {
  int code;
  NetFacts facts;
  NetMembers members;
  size_t p2p_bytes;
} DeviceFacts;

// calls.c
Loaded dfnet_load(const char *file);
Answer dfnet_init(Net net, uint64_t id);
int dfnet_finalize(Net net);
Answer dfnet_devices(Net net);
DeviceFacts dfnet_describe(Net net, int device);
Answer dfnet_fuse(Net net, NetMembers members);
Answer dfnet_listen(Net net, int device, void *handle);
Answer dfnet_connect(Net net, int device, void *handle);
Answer dfnet_accept(Net net, uintptr_t listener);
int dfnet_close(Net net, uintptr_t comm, bool sends);
int dfnet_close_listener(Net net, uintptr_t listener);
Answer dfnet_register(Net net, uintptr_t comm, uintptr_t data, size_t size, int kind);
int dfnet_deregister(Net net, uintptr_t comm, uintptr_t key);
Answer dfnet_send(Net net, uintptr_t comm, uintptr_t data, size_t size, uintptr_t key);
Answer dfnet_receive(Net net, uintptr_t comm, uintptr_t data, size_t size, uintptr_t key);
Answer dfnet_flush(Net net, uintptr_t comm, uintptr_t data, int size, uintptr_t key);
int dfnet_consumed(Net net, uintptr_t comm, uintptr_t request);
Progress dfnet_test(Net net, uintptr_t request);

// log.c
NetLogger dfnet_log;
void dfnet_be_verbose(void);
// The lines logged since the last call, from malloc, or NULL.
char *dfnet_take_log(void);

#pragma GCC visibility pop

#endif  // DFCCL_GOCORE_FABRIC_CALLS_H_
