/* Submitting calls, one at a time or as a batch. */
#include "native.h"

/* The list that this thread's open batch collects into, or NULL. Its items are capsules,
 * each of which owns a Call. */
static thread_local PyObject *batch;

static PyObject *result_of(const Call *call) {
  return Py_NewRef(call->work ? call->work : Py_None);
}

static void free_call(PyObject *capsule) {
  Call *call = PyCapsule_GetPointer(capsule, NULL);
  call_clear(call);
  PyMem_Free(call);
}

static PyObject *add_to_batch(PyObject *const *arguments, Py_ssize_t count) {
  Call *call = PyMem_Calloc(1, sizeof *call);
  if (!call) return PyErr_NoMemory();
  PyObject *capsule = PyCapsule_New(call, NULL, free_call);
  if (!capsule) {
    PyMem_Free(call);
    return NULL;
  }
  bool ok = call_prepare(call, arguments, count) && PyList_Append(batch, capsule) == 0;
  PyObject *result = ok ? result_of(call) : NULL;
  Py_DECREF(capsule);
  return result;
}

PyObject *native_submit(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  return batch ? add_to_batch(arguments, count) : native_submit_now(module, arguments, count);
}

PyObject *native_submit_now(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                            Py_ssize_t count) {
  Call call = {0};
  PyObject *result = NULL;
  if (call_prepare(&call, arguments, count)) {
    /* Even a call that only enqueues can block in the driver, until another thread submits. */
    dfccl_status status = WITHOUT_GIL(dfccl_run(&call.op, 1));
    if (call.handle) work_start(&call);
    if (succeeded(status)) result = result_of(&call);
  }
  call_clear(&call);
  return result;
}

PyObject *native_collect(PyObject *Py_UNUSED(module), PyObject *calls) {
  PyObject *previous = batch ? batch : Py_NewRef(Py_None);
  batch = calls == Py_None ? NULL : Py_NewRef(calls);
  return previous;
}

static Call *call_at(PyObject *calls, Py_ssize_t index) {
  return PyCapsule_GetPointer(PyList_GetItem(calls, index), NULL);
}

PyObject *native_run(PyObject *Py_UNUSED(module), PyObject *calls) {
  Py_ssize_t count = PyList_Size(calls);
  dfccl_op *ops = PyMem_Calloc(count, sizeof *ops);
  if (!ops) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) ops[i] = call_at(calls, i)->op;
  dfccl_status status = WITHOUT_GIL(dfccl_run(ops, count));
  PyMem_Free(ops);

  /* When a blocking call fails, the batch's asynchronous calls are still under way. */
  for (Py_ssize_t i = 0; i < count; i++) {
    Call *call = call_at(calls, i);
    if (call->handle) work_start(call);
  }
  return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}
