/* dfccl.Work, which also keeps its operation's arrays alive.
 *
 * It holds them itself for as long as it can, which costs nothing. It passes them to
 * drop_when_ended only when the program may never ask about the operation again.
 */
#include "native.h"

typedef struct {
  PyObject base;
  dfccl_work handle; /* 0 until the operation is submitted. */
  PyObject *input, *output;
  Origin origin;
} Work;

static PyTypeObject *work_type;

PyObject *work_new(void) { return PyType_GenericAlloc(work_type, 0); }

void work_start(Call *call) {
  Work *work = (Work *)call->work;
  work->handle = call->handle;
  work->origin = call->origin;
  work->input = call->input.owner;
  work->output = call->output.owner;
  call->input.owner = call->output.owner = NULL;
}

static void drop_arrays(Work *work) {
  Py_CLEAR(work->input);
  Py_CLEAR(work->output);
}

static void let_go(Work *work) {
  if (!work->input && !work->output) return;
  int ended = 0;
  if (dfccl_work_test(work->handle, &ended) == DFCCL_FORKED || ended) {
    drop_arrays(work);
  } else {
    drop_when_ended(work->handle, work->input, work->output);
    work->input = work->output = NULL;
  }
}

static bool check_submitted(const Work *work) {
  return work->handle ||
         invalid("the operation has not been submitted: its batch is still open, or failed");
}

static PyObject *wait_on(Work *work, void *stream) {
  bool ok = succeeded(WITHOUT_GIL(dfccl_work_wait(work->handle, stream)));
  let_go(work);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *work_wait(Work *work, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"stream", NULL};
  PyObject *given = Py_None;
  void *stream;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:wait", names, &given) ||
      !check_submitted(work) || !read_stream(given, work->origin, &stream)) {
    return NULL;
  }
  return wait_on(work, stream);
}

static PyObject *work_synchronize(Work *work, PyObject *Py_UNUSED(unused)) {
  return check_submitted(work) ? wait_on(work, DFCCL_NO_STREAM) : NULL;
}

static PyObject *test(Work *work, bool counts_as_wait) {
  if (!check_submitted(work)) return NULL;
  int ended = 0;
  bool ok = succeeded(dfccl_work_test(work->handle, &ended));
  if (ended && counts_as_wait) WITHOUT_GIL(dfccl_work_wait(work->handle, DFCCL_NO_STREAM));
  if (ended) drop_arrays(work);
  return ok ? PyBool_FromLong(ended) : NULL;
}

static PyObject *work_done(Work *work, PyObject *Py_UNUSED(unused)) { return test(work, true); }

static PyObject *work_peek(Work *work, PyObject *Py_UNUSED(unused)) { return test(work, false); }

static PyObject *work_order(Work *work, PyObject *given) {
  void *stream;
  bool ok = check_submitted(work) && read_stream(given, work->origin, &stream) &&
            succeeded(WITHOUT_GIL(dfccl_work_wait(work->handle, stream)));
  return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *work_drop_arrays(Work *work, PyObject *Py_UNUSED(unused)) {
  drop_arrays(work);
  return Py_NewRef(Py_None);
}

static PyObject *work_peer(Work *work, void *Py_UNUSED(unused)) {
  int32_t rank;
  if (!check_submitted(work) || !succeeded(dfccl_work_peer(work->handle, &rank))) return NULL;
  return rank == DFCCL_ANY_SOURCE ? Py_NewRef(Py_None) : PyLong_FromLong(rank);
}

static PyObject *work_add_done_callback(Work *work, PyObject *function) {
  bool ok = check_submitted(work) &&
            (PyCallable_Check(function) || invalid("the callback %R is not callable", function)) &&
            call_when_ended(work->handle, function, &work->base);
  return ok ? Py_NewRef(Py_None) : NULL;
}

static int work_traverse(Work *work, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(&work->base));
  Py_VISIT(work->input);
  Py_VISIT(work->output);
  return 0;
}

static void work_dealloc(Work *work) {
  PyObject_GC_UnTrack(work);
  let_go(work);
  if (work->handle) dfccl_work_release(work->handle);
  PyObject_GC_Del(work);
  Py_DECREF(work_type);
}

static PyMethodDef methods[] = {
    {"wait", (PyCFunction)(void (*)(void))work_wait, METH_VARARGS | METH_KEYWORDS,
     "wait($self, /, stream=None)\n--\n\n"
     "Order a stream behind a GPU operation, or block until a host operation ends.\n\n"
     "The default is the current stream of the array's library."},
    {"synchronize", (PyCFunction)work_synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nBlock this thread until the operation ends."},
    {"done", (PyCFunction)work_done, METH_NOARGS,
     "done($self, /)\n--\n\nReturn whether the operation has finished, without blocking."},
    {"add_done_callback", (PyCFunction)work_add_done_callback, METH_O,
     "add_done_callback($self, fn, /)\n--\n\n"
     "Call fn(work) on a library thread once the operation has finished or failed."},
    {"_peek", (PyCFunction)work_peek, METH_NOARGS, "As done(), but it does not count as a wait."},
    {"_order", (PyCFunction)work_order, METH_O, "As wait(), but it goes on holding the arrays."},
    {"_drop_arrays", (PyCFunction)work_drop_arrays, METH_NOARGS,
     "Let go of the arrays now. The caller keeps their memory from being reused too early."},
    {0},
};

static PyGetSetDef attributes[] = {
    {"peer", (getter)work_peer, NULL,
     "The other end of a send or a receive, or None while that is not known.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "An asynchronous operation. If it failed, wait, synchronize and done raise Error."},
    {Py_tp_methods, methods},
    {Py_tp_getset, attributes},
    {Py_tp_traverse, work_traverse},
    /* An array may refer to its Work. The collector finalises a cycle before it clears any
     * member, so the arrays of a running operation escape intact. */
    {Py_tp_finalize, let_go},
    {Py_tp_dealloc, work_dealloc},
    {0},
};

bool work_setup(PyObject *module) {
  static PyType_Spec spec = {
      .name = "dfccl.Work",
      .basicsize = sizeof(Work),
      .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      .slots = slots,
  };
  work_type = (PyTypeObject *)PyType_FromSpec(&spec);
  return work_type && PyModule_AddType(module, work_type) == 0;
}
