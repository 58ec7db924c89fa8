/* Knowing when the main thread is blocked on a stream, in .item(), .cpu(), .to() and their like.
 *
 * Neither CUDA nor PyTorch will say. So the entries through which PyTorch's own libraries call
 * three of the CUDA runtime's functions are pointed at wrappers, which leave a note and go on to
 * the function. No other library's calls change.
 */
#include "native.h"

#include <pthread.h>

enum { DEVICE_TO_HOST = 2 }; /* cudaMemcpyDeviceToHost */

static int (*get_device)(int *);
static int (*device_synchronize)(void);
static int (*stream_synchronize)(void *);
static int (*memcpy_async)(void *, const void *, size_t, int, void *);

/* Only the main thread writes these. `calls` is odd during a call, and publishes the rest. */
static atomic_ulong calls;
static atomic_int noted_sync, noted_device;
static _Atomic(void *) noted_stream;

static bool begin(dfccl_sync sync, void *stream) {
  int device;
  if ((unsigned long)pthread_self() != main_thread || get_device(&device) != 0) return false;
  noted_sync = sync;
  noted_device = device;
  noted_stream = stream;
  calls++;
  return true;
}

static int end(bool noted, int result) {
  if (noted) calls++;
  return result;
}

static int noting_device_synchronize(void) {
  bool noted = begin(DFCCL_SYNC_DEVICE, NULL);
  return end(noted, device_synchronize());
}

static int noting_stream_synchronize(void *stream) {
  bool noted = begin(DFCCL_SYNC_STREAM, stream);
  return end(noted, stream_synchronize(stream));
}

/* A copy to pageable memory returns only once the stream has made it. */
static int noting_memcpy_async(void *to, const void *from, size_t bytes, int kind, void *stream) {
  bool noted = kind == DEVICE_TO_HOST && begin(DFCCL_SYNC_STREAM, stream);
  return end(noted, memcpy_async(to, from, bytes, kind, stream));
}

/* It reports only a call that the census before it saw too, since a copy to pinned memory is brief.
 */
void read_sync(dfccl_census *census) {
  static unsigned long seen;
  unsigned long before = seen;
  seen = calls;
  int sync = noted_sync;
  census->device = noted_device;
  census->stream = noted_stream;
  if (seen % 2 && seen == before && seen == calls) census->sync = sync;
}

PyObject *native_watch_syncs(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  const Hook hooks[] = {
      {"cudaGetDevice", (void **)&get_device, NULL},
      {"cudaDeviceSynchronize", (void **)&device_synchronize, noting_device_synchronize},
      {"cudaStreamSynchronize", (void **)&stream_synchronize, noting_stream_synchronize},
      {"cudaMemcpyAsync", (void **)&memcpy_async, noting_memcpy_async},
  };
  const char *names[] = {"libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    hook_imports(names[i], hooks, sizeof hooks / sizeof *hooks);
  }
  return Py_NewRef(Py_None);
}
