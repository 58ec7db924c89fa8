/* The key that `with dfccl.key(...)` gives to a thread's collectives. */
#include "native.h"

static thread_local PyObject *current;

bool full_key(PyObject *given, PyObject **key) {
  if (given == Py_None) {
    *key = Py_XNewRef(current);
    return true;
  }
  const char *text;
  if (!read_text(given, "key", &text)) return false;
  *key = current ? PyUnicode_FromFormat("%U/%U", current, given) : Py_NewRef(given);
  return *key != NULL;
}

PyObject *native_key(PyObject *Py_UNUSED(module), PyObject *given) {
  PyObject *key;
  if (!full_key(given, &key)) return NULL;
  return key ? key : Py_NewRef(Py_None);
}

PyObject *native_use_key(PyObject *Py_UNUSED(module), PyObject *key) {
  PyObject *previous = current ? current : Py_NewRef(Py_None);
  current = key == Py_None ? NULL : Py_NewRef(key);
  return previous;
}
