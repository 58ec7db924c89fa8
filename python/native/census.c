/* Telling the library which threads there are, and whether Ctrl-C is going unheard. */
#include "native.h"

#include <signal.h>

/* Python hears a signal only between two instructions of its main thread. A probe is a call that
 * is pending for the same moment, so a signal that comes while one is out has not been heard. */
static atomic_bool probing, unheard;
static struct sigaction pythons;

static int on_probe(void *Py_UNUSED(unused)) {
  probing = false;
  unheard = false;
  return 0;
}

static void on_ctrl_c(int number) {
  if (probing) unheard = true;
  pythons.sa_handler(number);
}

static bool ctrl_c_is_unheard(void) {
  struct sigaction now;
  sigaction(SIGINT, NULL, &now);
  /* Any handler but the first that we saw may be calling ours. */
  bool first = !pythons.sa_handler && now.sa_handler != SIG_IGN && now.sa_handler != SIG_DFL;
  if (!(now.sa_flags & SA_SIGINFO) &&
      (first || (pythons.sa_handler && now.sa_handler == pythons.sa_handler))) {
    pythons = now;
    now.sa_handler = on_ctrl_c;
    sigaction(SIGINT, &now, NULL);
  }
  if (probing) return unheard;
  unheard = false;
  probing = Py_AddPendingCall(on_probe, NULL) == 0;
  return false;
}

static PyObject *ask(const char *question) {
  PyObject *module = PyImport_ImportModule("dfccl._census");
  PyObject *answer = module ? PyObject_CallMethod(module, question, NULL) : NULL;
  Py_XDECREF(module);
  if (!answer) PyErr_WriteUnraisable(NULL);
  return answer;
}

void take_census(dfccl_census *census) {
  PyGILState_STATE gil;
  if (!enter(&gil)) return;
  PyObject *threads = ask("threads"), *raises = ask("ctrl_c_raises");
  if (threads && PyList_Size(threads) <= DFCCL_CENSUS_THREADS) {
    for (Py_ssize_t i = 0; i < PyList_Size(threads); i++) {
      census->threads[census->thread_count++] = (int32_t)PyLong_AsLong(PyList_GetItem(threads, i));
    }
  }
  census->interrupted = raises == Py_True && ctrl_c_is_unheard();
  read_sync(census);
  Py_XDECREF(threads);
  Py_XDECREF(raises);
  leave(gil);
}
