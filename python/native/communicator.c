/* The calls that make, describe and end a communicator, and the one that waits for them all. */
#include "native.h"

atomic_ulong main_thread;

/* Set while this thread closes a communicator and has no wish to wait for late peers. */
static thread_local bool hurried;

/* Only the main thread runs signal handlers. Any other stays away from the GIL, because it
 * may be a daemon thread that outlives the interpreter. What a handler raises stays pending
 * until the blocked call returns. */
static int interrupted(void) {
  if (hurried || PyThread_get_thread_ident() != main_thread) return hurried;
  PyGILState_STATE gil = PyGILState_Ensure();
  int raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
  PyGILState_Release(gil);
  return raised;
}

/* A negative number would be taken for DFCCL_FROM_ENV. */
static bool read_unless_none(PyObject *object, const char *what, int32_t *value) {
  int64_t wide = *value;
  if (object != Py_None && !read_integer(object, what, 0, INT32_MAX, &wide)) return false;
  *value = (int32_t)wide;
  return true;
}

/* 0 would be taken for the default. */
static bool read_timeout(PyObject *object, double *seconds) {
  if (object == Py_None) return true;
  return read_double(object, "timeout", seconds) &&
         (*seconds > 0 || invalid("timeout must be positive, not %R", object));
}

static int use_bulletin(void *function, const char *key, char *note) {
  PyGILState_STATE gil;
  if (!enter(&gil)) return 1;
  PyObject *answer = PyObject_CallFunction(function, "ss", key, note);
  const char *text = answer ? PyUnicode_AsUTF8AndSize(answer, NULL) : NULL;
  if (text) {
    snprintf(note, DFCCL_NOTE_BYTES, "%s", text);
  } else {
    PyErr_WriteUnraisable(function);
  }
  Py_XDECREF(answer);
  leave(gil);
  return !text;
}

PyObject *native_init(PyObject *Py_UNUSED(module), PyObject *arguments) {
  dfccl_config config = DFCCL_CONFIG_INIT;
  config.interrupted = interrupted;
  config.census = take_census;
  PyObject *rank, *size, *rendezvous, *device, *timeout, *bulletin, *path = NULL;
  unsigned long thread;
  if (!PyArg_ParseTuple(arguments, "OOOOOpkO", &rank, &size, &rendezvous, &device, &timeout,
                        &config.in_order, &thread, &bulletin) ||
      !read_unless_none(rank, "rank", &config.rank) ||
      !read_unless_none(size, "size", &config.size) ||
      !read_int32(device, "device", &config.device) ||
      !read_timeout(timeout, &config.timeout_seconds)) {
    return NULL;
  }
  if (rendezvous != Py_None) {
    if (!PyUnicode_FSConverter(rendezvous, &path)) {
      invalid_argument("rendezvous");
      return NULL;
    }
    config.rendezvous = PyBytes_AsString(path);
  }
  main_thread = thread;
  if (bulletin != Py_None) {
    config.bulletin = use_bulletin;
    config.bulletin_user = bulletin;
  }

  dfccl_comm comm;
  bool ok = succeeded(WITHOUT_GIL(dfccl_comm_init(&config, &comm)));
  Py_XDECREF(path);
  return ok ? PyLong_FromUnsignedLongLong(comm) : NULL;
}

PyObject *native_split(PyObject *Py_UNUSED(module), PyObject *arguments) {
  unsigned long long comm;
  PyObject *given_color, *given_order;
  int32_t color, order;
  dfccl_comm child;
  bool ok = PyArg_ParseTuple(arguments, "KOO", &comm, &given_color, &given_order) &&
            read_int32(given_color, "color", &color) && read_int32(given_order, "order", &order) &&
            succeeded(WITHOUT_GIL(dfccl_comm_split(comm, color, order, &child)));
  return ok ? PyLong_FromUnsignedLongLong(child) : NULL;
}

PyObject *native_info(PyObject *Py_UNUSED(module), PyObject *comm) {
  dfccl_comm handle = PyLong_AsUnsignedLongLong(comm);
  dfccl_info info = {.struct_size = sizeof info};
  if (!succeeded(WITHOUT_GIL(dfccl_comm_info(handle, &info)))) return NULL;
  return Py_BuildValue(
      "iiiKKKKK", info.rank, info.size, info.device, (unsigned long long)info.preemptions,
      (unsigned long long)info.daemon_launches, (unsigned long long)info.daemon_exits,
      (unsigned long long)info.direct_operations, (unsigned long long)info.mapped_bytes);
}

PyObject *native_close(PyObject *Py_UNUSED(module), PyObject *arguments) {
  unsigned long long comm;
  int hurry;
  if (!PyArg_ParseTuple(arguments, "Kp", &comm, &hurry)) return NULL;
  hurried = hurry;
  dfccl_status status = WITHOUT_GIL(dfccl_comm_close(comm));
  hurried = false;
  return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_shrink(PyObject *Py_UNUSED(module), PyObject *comm) {
  dfccl_comm handle = PyLong_AsUnsignedLongLong(comm), child;
  dfccl_recovery r = {.struct_size = sizeof r};
  if (!succeeded(WITHOUT_GIL(dfccl_comm_shrink(handle, &child, &r)))) return NULL;
  typedef unsigned long long K;
  return Py_BuildValue("KK(KKKK)N", (K)child, (K)r.survivors, (K)r.submitted[0], (K)r.completed[0],
                       (K)r.submitted[1], (K)r.completed[1], PyUnicode_FromFormat("%s", r.last));
}

PyObject *native_set_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
  unsigned long long comm;
  PyObject *given;
  const char *name;
  bool ok = PyArg_ParseTuple(arguments, "KO", &comm, &given) && read_text(given, "name", &name) &&
            succeeded(WITHOUT_GIL(dfccl_comm_set_name(comm, name)));
  return ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_write_trace(PyObject *Py_UNUSED(module), PyObject *given) {
  PyObject *bytes;
  if (!PyUnicode_FSConverter(given, &bytes)) {
    invalid_argument("path");
    return NULL;
  }
  const char *path = PyBytes_AsString(bytes);
  bool ok = succeeded(WITHOUT_GIL(dfccl_write_trace(path)));
  Py_DECREF(bytes);
  return ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_abort(PyObject *Py_UNUSED(module), PyObject *comm) {
  dfccl_comm handle = PyLong_AsUnsignedLongLong(comm);
  return succeeded(WITHOUT_GIL(dfccl_comm_abort(handle))) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_synchronize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  uint64_t passed_over;
  bool ok = succeeded(WITHOUT_GIL(dfccl_synchronize(&passed_over)));
  return ok ? PyLong_FromUnsignedLongLong(passed_over) : NULL;
}
