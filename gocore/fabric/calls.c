#include "calls.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static NetOptions options = {.traffic_class = -1};

static int profile(void **event, int kind, void *parent, int64_t plugin, void *detail) {
  return NET_OK;
}

static Answer answer(int code, void *value) { return (Answer){code, (uintptr_t)value}; }

// A library is never unloaded: plugins leave threads and exit handlers behind.
Loaded dfnet_load(const char *file) {
  Loaded loaded = {0};
  void *library = dlopen(*file ? file : NULL, RTLD_NOW | RTLD_LOCAL);
  if (!library) snprintf(loaded.reason, sizeof loaded.reason, "%s", dlerror());
  for (int v = NEWEST_VERSION; library && !loaded.net.table && v >= OLDEST_VERSION; v--) {
    char symbol[32];
    snprintf(symbol, sizeof symbol, "ncclNetPlugin_v%d", v);
    loaded.net = (Net){.table = dlsym(library, symbol), .version = v};
  }
  return loaded;
}

Answer dfnet_init(Net net, uint64_t id) {
  void *context = NULL;
  int code = net.version >= 11   ? net.table->init.v11(&context, id, &options, dfnet_log, profile)
             : net.version == 10 ? net.table->init.v10(dfnet_log, profile)
                                 : net.table->init.v9(dfnet_log);
  return answer(code, context);
}

int dfnet_finalize(Net net) {
  return net.version >= 11 && net.table->finalize ? net.table->finalize((void *)net.context)
                                                  : NET_OK;
}

Answer dfnet_devices(Net net) {
  int count = 0;
  int code = net.table->devices(&count);
  return (Answer){code, count > 0 ? count : 0};
}

DeviceFacts dfnet_describe(Net net, int device) {
  NetProperties p;
  memset(&p, 0, sizeof p);  // Plugins leave some fields unset.
  DeviceFacts d = {.code = net.table->properties(device, &p)};
  d.facts = p.facts;
  if (net.version >= 12) {
    d.members = p.v12.members;
    d.p2p_bytes = p.v12.p2p_bytes;
  } else {
    memcpy(&d.members, p.v9.members, sizeof p.v9.members);
    d.p2p_bytes = p.v9.p2p_bytes;
  }
  return d;
}

Answer dfnet_fuse(Net net, NetMembers members) {
  int device = 0;
  int code = net.table->fuse(&device, &members);
  return (Answer){code, device};
}

Answer dfnet_listen(Net net, int device, void *handle) {
  void *listener = NULL;
  int code = net.version >= 11
                 ? net.table->listen.v11((void *)net.context, device, handle, &listener)
                 : net.table->listen.v9(device, handle, &listener);
  return answer(code, listener);
}

Answer dfnet_connect(Net net, int device, void *handle) {
  void *comm = NULL, *offload = NULL, *context = (void *)net.context;
  int code = net.version >= 11   ? net.table->connect.v11(context, device, handle, &comm, &offload)
             : net.version == 10 ? net.table->connect.v10(device, &options, handle, &comm, &offload)
                                 : net.table->connect.v9(device, handle, &comm, &offload);
  return answer(code, comm);
}

Answer dfnet_accept(Net net, uintptr_t listener) {
  void *comm = NULL, *offload = NULL;
  int code = net.table->accept((void *)listener, &comm, &offload);
  return answer(code, comm);
}

int dfnet_close(Net net, uintptr_t comm, bool sends) {
  return (sends ? net.table->close_send : net.table->close_receive)((void *)comm);
}

int dfnet_close_listener(Net net, uintptr_t listener) {
  return net.table->close_listener((void *)listener);
}

Answer dfnet_register(Net net, uintptr_t comm, uintptr_t data, size_t size, int kind) {
  void *key = NULL;
  int code = net.table->register_memory((void *)comm, (void *)data, size, kind, &key);
  return answer(code, key);
}

int dfnet_deregister(Net net, uintptr_t comm, uintptr_t key) {
  return net.table->deregister((void *)comm, (void *)key);
}

Answer dfnet_send(Net net, uintptr_t comm, uintptr_t data, size_t size, uintptr_t key) {
  void *request = NULL, *c = (void *)comm, *d = (void *)data, *k = (void *)key;
  int code = net.version >= 10 ? net.table->send.v10(c, d, size, 0, k, NULL, &request)
                               : net.table->send.v9(c, d, size, 0, k, &request);
  return answer(code, request);
}

Answer dfnet_receive(Net net, uintptr_t comm, uintptr_t data, size_t size, uintptr_t key) {
  void *request = NULL;  // Also an input: 1 would let it finish before the data is there.
  void *c = (void *)comm, *d = (void *)data, *k = (void *)key, *event = NULL;
  int tag = 0;
  int code = net.version >= 10 ? net.table->receive.v10(c, 1, &d, &size, &tag, &k, &event, &request)
                               : net.table->receive.v9(c, 1, &d, &size, &tag, &k, &request);
  return answer(code, request);
}

Answer dfnet_flush(Net net, uintptr_t comm, uintptr_t data, int size, uintptr_t key) {
  void *request = NULL, *d = (void *)data, *k = (void *)key;
  int code = net.table->flush ? net.table->flush((void *)comm, 1, &d, &size, &k, &request) : NET_OK;
  return answer(code, request);
}

int dfnet_consumed(Net net, uintptr_t comm, uintptr_t request) {
  return net.table->consumed((void *)comm, 1, (void *)request);
}

Progress dfnet_test(Net net, uintptr_t request) {
  Progress progress = {0};
  progress.code = net.table->test((void *)request, &progress.done, &progress.size);
  return progress;
}
