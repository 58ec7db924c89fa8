/* Shareable host memory. */
#include "native.h"

PyObject *native_alloc(PyObject *Py_UNUSED(module), PyObject *size) {
  int64_t bytes;
  void *buffer;
  if (!read_integer(size, "nbytes", 0, INT64_MAX, &bytes) ||
      !succeeded(WITHOUT_GIL(dfccl_alloc((size_t)bytes, DFCCL_DEVICE_NONE, &buffer)))) {
    return NULL;
  }
  return PyLong_FromVoidPtr(buffer);
}

PyObject *native_free(PyObject *Py_UNUSED(module), PyObject *address) {
  void *buffer = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred()) return NULL;
  /* It fails only in a forked child, which must leave the memory to its parent. */
  (void)WITHOUT_GIL(dfccl_free(buffer));
  Py_RETURN_NONE;
}
