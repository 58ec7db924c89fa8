/* Lending the memory of PyTorch's caching allocator, and the allocator for a torch.cuda.MemPool.
 *
 * A segment may be lent only if its cudaFree comes here first, and PyTorch has no hook for that.
 */
#include "native.h"

static int (*cuda_malloc)(void **, size_t);
static int (*cuda_free)(void *);

static int lending_malloc(void **segment, size_t bytes) {
  int result = cuda_malloc(segment, bytes);
  if (result == 0) dfccl_lend(*segment); /* If it fails, operations on the segment are staged. */
  return result;
}

static int deregistering_free(void *segment) {
  int released = 1;
  dfccl_deregister(segment, &released);
  return released || dfccl_free(segment) != DFCCL_OK ? cuda_free(segment) : 0;
}

PyObject *native_watch_segments(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  const char *library = "libc10_cuda.so";
  return PyBool_FromLong(
      hook_imports(library, &(Hook){"cudaFree", (void **)&cuda_free, deregistering_free}, 1) &&
      hook_imports(library, &(Hook){"cudaMalloc", (void **)&cuda_malloc, lending_malloc}, 1));
}

PyObject *native_lend(PyObject *Py_UNUSED(module), PyObject *address) {
  void *buffer = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred()) return NULL;
  return PyBool_FromLong(WITHOUT_GIL(dfccl_lend(buffer)) == DFCCL_OK);
}

PyObject *native_deregister(PyObject *Py_UNUSED(module), PyObject *address) {
  void *buffer = PyLong_AsVoidPtr(address);
  int released;
  if (PyErr_Occurred() || !succeeded(WITHOUT_GIL(dfccl_deregister(buffer, &released)))) return NULL;
  return PyBool_FromLong(released);
}

/* As torch.cuda.memory.CUDAPluggableAllocator calls them. NULL makes PyTorch report a lack of
 * memory. */

__attribute__((visibility("default"))) void *dfccl_pool_alloc(size_t bytes, int device,
                                                              void *Py_UNUSED(stream)) {
  void *buffer;
  return dfccl_alloc(bytes, device, &buffer) == DFCCL_OK ? buffer : NULL;
}

__attribute__((visibility("default"))) void dfccl_pool_free(void *buffer, size_t Py_UNUSED(bytes),
                                                            int Py_UNUSED(device),
                                                            void *Py_UNUSED(stream)) {
  dfccl_free(buffer);
}
