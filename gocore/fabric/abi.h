// What a library exports as ncclNetPlugin_v9 to _v12.
#ifndef DFCCL_GOCORE_FABRIC_ABI_H_
#define DFCCL_GOCORE_FABRIC_ABI_H_

#include <stddef.h>
#include <stdint.h>

enum { NET_OK, NET_CUDA, NET_SYSTEM, NET_INTERNAL, NET_ARGUMENT, NET_USAGE, NET_REMOTE, NET_LATER };
enum { NET_HOST_MEMORY = 1, NET_GPU_MEMORY = 2 };
enum { NET_WARNING = 2, NET_INFO = 3 };
enum { NET_HANDLE_BYTES = 128, NET_REQUESTS = 32 };

typedef void NetLogger(int level, unsigned long topics, const char *file, int line,
                       const char *format, ...);
typedef int NetProfiler(void **event, int kind, void *parent, int64_t plugin, void *detail);

typedef struct {
  int traffic_class;
} NetOptions;

// The devices that make up a fused one. Before v12 there is room for only four.
typedef struct {
  int count, devices[8];
} NetMembers;

typedef struct {
  char *name, *pci_path;
  uint64_t guid;
  int memory_kinds, global_registration, force_flush, megabits, port;
  float latency;
  int connections, grouped_receives;
  int offload, offload_version;  // Nonzero offload needs NCCL's own kernels.
} NetFacts;

typedef union {
  NetFacts facts;
  struct {
    NetFacts facts;
    int members[1 + 4];
    size_t p2p_bytes, collective_bytes;
    int batch;  // From v11.
  } v9;
  struct {
    NetFacts facts;
    NetMembers members;
    size_t p2p_bytes, collective_bytes;
    int batch;
    int16_t rail, plane;
  } v12;
} NetProperties;

// The versions keep the functions in one order. A union's member serves from the version in its
// name until the next.
typedef struct {
  const char *name;
  union {
    int (*v9)(NetLogger *);
    int (*v10)(NetLogger *, NetProfiler *);
    int (*v11)(void **context, uint64_t id, NetOptions *, NetLogger *, NetProfiler *);
  } init;
  int (*devices)(int *count);
  int (*properties)(int device, NetProperties *);
  union {
    int (*v9)(int device, void *handle, void **listener);
    int (*v11)(void *context, int device, void *handle, void **listener);
  } listen;
  union {
    int (*v9)(int device, void *handle, void **comm, void **offload);
    int (*v10)(int device, NetOptions *, void *handle, void **comm, void **offload);
    int (*v11)(void *context, int device, void *handle, void **comm, void **offload);
  } connect;
  int (*accept)(void *listener, void **comm, void **offload);
  int (*register_memory)(void *comm, void *data, size_t size, int kind, void **key);
  void *register_dma_buf;
  int (*deregister)(void *comm, void *key);
  union {
    int (*v9)(void *comm, void *data, size_t size, int tag, void *key, void **request);
    int (*v10)(void *comm, void *data, size_t size, int tag, void *key, void *event,
               void **request);
  } send;
  union {
    int (*v9)(void *comm, int n, void **data, size_t *sizes, int *tags, void **keys,
              void **request);
    int (*v10)(void *comm, int n, void **data, size_t *sizes, int *tags, void **keys, void **events,
               void **request);
  } receive;
  int (*flush)(void *comm, int n, void **data, int *sizes, void **keys, void **request);
  int (*test)(void *request, int *done, int *sizes);
  int (*close_send)(void *comm);
  int (*close_receive)(void *comm);
  int (*close_listener)(void *listener);
  void *offload_key;
  int (*consumed)(void *comm, int n, void *request);
  int (*fuse)(int *device, NetMembers *);
  // Before v11 the table ends here.
  int (*finalize)(void *context);
  void *set_attributes;
} NetTable;

#endif  // DFCCL_GOCORE_FABRIC_ABI_H_
