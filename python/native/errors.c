/* Raising dfccl.Error, and reading plain arguments so that a bad one raises it too. */
#include "native.h"

static PyObject *error_type;

bool errors_setup(void) {
  PyObject *module = PyImport_ImportModule("dfccl._errors");
  if (!module) return false;
  error_type = PyObject_GetAttrString(module, "Error");
  Py_DECREF(module);
  return error_type != NULL;
}

/* Takes over message, and cause, which may be NULL. */
static bool raise_error(dfccl_status status, PyObject *message, PyObject *cause) {
  PyObject *error = PyObject_CallFunction(error_type, "iN", (int)status, message);
  if (error) {
    if (cause) PyException_SetCause(error, Py_NewRef(cause));
    PyErr_SetObject(error_type, error);
    Py_DECREF(error);
  }
  Py_XDECREF(cause);
  return false;
}

bool invalid(const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *message = PyUnicode_FromFormatV(format, values);
  va_end(values);
  return raise_error(DFCCL_INVALID, message, NULL);
}

bool invalid_argument(const char *what) {
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
    return false;
  }
  bool ours = PyErr_ExceptionMatches(error_type);
  PyObject *type, *cause, *traceback;
  PyErr_Fetch(&type, &cause, &traceback);
  PyErr_NormalizeException(&type, &cause, &traceback);
  if (traceback) PyException_SetTraceback(cause, traceback);
  Py_DECREF(type);
  Py_XDECREF(traceback);

  PyObject *message = PyUnicode_FromFormat("%s: %S", what, cause);
  if (ours) Py_CLEAR(cause);
  return raise_error(DFCCL_INVALID, message, cause);
}

bool succeeded(dfccl_status status) {
  if (PyErr_Occurred()) return false;
  /* %s tolerates a message that was cut in the middle of a character. */
  return status == DFCCL_OK ||
         raise_error(status, PyUnicode_FromFormat("%s", dfccl_last_error()), NULL);
}

bool read_integer(PyObject *object, const char *what, int64_t low, int64_t high, int64_t *value) {
  int overflow;
  *value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (*value == -1 && PyErr_Occurred()) return invalid_argument(what);
  if (overflow || *value < low || *value > high) {
    return invalid("%s is out of range: %R", what, object);
  }
  return true;
}

bool read_int32(PyObject *object, const char *what, int32_t *value) {
  int64_t wide;
  if (!read_integer(object, what, INT32_MIN, INT32_MAX, &wide)) return false;
  *value = (int32_t)wide;
  return true;
}

bool read_double(PyObject *object, const char *what, double *value) {
  *value = PyFloat_AsDouble(object);
  return *value != -1 || !PyErr_Occurred() || invalid_argument(what);
}

bool read_text(PyObject *object, const char *what, const char **text) {
  if (!PyUnicode_Check(object)) return invalid("%s must be a str, not %R", what, object);
  Py_ssize_t length;
  *text = PyUnicode_AsUTF8AndSize(object, &length);
  if (!*text) return invalid_argument(what);
  return strlen(*text) == (size_t)length || invalid("%s contains a NUL: %R", what, object);
}
