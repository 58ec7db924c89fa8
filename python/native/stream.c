/* From a stream argument, or the lack of one, to a CUstream. */
#include "native.h"

/* The module is already imported, since one of its arrays is at hand. */
static PyObject *call_cached(PyObject **function, const char *module_name, const char *name,
                             int device) {
  if (!*function) {
    PyObject *module = PyImport_ImportModule(module_name);
    if (!module) return NULL;
    *function = PyObject_GetAttrString(module, name);
    Py_DECREF(module);
    if (!*function) return NULL;
  }
  return PyObject_CallFunction(*function, "i", device);
}

static PyObject *current_handle(Origin origin) {
  static PyObject *torch_current, *cupy_current;
  if (origin.library == TORCH) {
    /* What compiled PyTorch code calls. torch.cuda.current_stream() takes microseconds. */
    return call_cached(&torch_current, "torch._C", "_cuda_getCurrentRawStream", origin.device);
  }
  if (origin.library != CUPY) return PyLong_FromLong(0);
  PyObject *stream = call_cached(&cupy_current, "cupy.cuda", "get_current_stream", origin.device);
  PyObject *handle = stream ? PyObject_GetAttrString(stream, "ptr") : NULL;
  Py_XDECREF(stream);
  return handle;
}

static PyObject *given_handle(PyObject *object) {
  if (PyIndex_Check(object)) return Py_NewRef(object);
  if (PyObject_HasAttrString(object, "__cuda_stream__")) {
    PyObject *pair = PyObject_CallMethod(object, "__cuda_stream__", NULL); /* (version, handle) */
    PyObject *handle = pair ? PySequence_GetItem(pair, 1) : NULL;
    Py_XDECREF(pair);
    return handle;
  }
  if (PyObject_HasAttrString(object, "cuda_stream")) {
    return PyObject_GetAttrString(object, "cuda_stream");
  }
  if (PyObject_HasAttrString(object, "ptr")) return PyObject_GetAttrString(object, "ptr");
  invalid("expected a handle, or an object with __cuda_stream__, cuda_stream or ptr, not %R",
          object);
  return NULL;
}

bool read_stream(PyObject *object, Origin origin, void **stream) {
  PyObject *handle = object == Py_None ? current_handle(origin) : given_handle(object);
  if (!handle) return invalid_argument("stream");
  int64_t value;
  bool ok = read_integer(handle, "stream", (intptr_t)DFCCL_NO_STREAM, INTPTR_MAX, &value);
  Py_DECREF(handle);
  *stream = (void *)(intptr_t)value;
  return ok;
}
