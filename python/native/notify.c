/* Entering Python from the library's threads, and ceasing to before the interpreter ends.
 *
 * A thread that asks for the GIL during finalisation is ended or parked on the spot, which
 * a Go thread does not survive. The state here is atomics only, as a lock could be held
 * across a fork.
 */
#include "native.h"

#include <pthread.h>

#include <time.h>

/* Two references that wait for an operation to end. It comes from malloc, not from Python,
 * since it may outlive the interpreter. */
typedef struct Pending {
  PyObject *first, *second;
  dfccl_work work; /* For a callback, whose argument keeps it valid. */
  struct Pending *next;
} Pending;

static atomic_bool shut;
static atomic_long inside; /* Threads between enter() and leave(). */
static atomic_long owed;   /* The program's callbacks that have yet to return. */

/* Arrays whose operations have ended, and that the next drain drops. */
static _Atomic(Pending *) ended;

/* Sequential consistency makes either this see `shut`, or native_shut_down see `inside`. */
bool enter(PyGILState_STATE *gil) {
  inside++;
  if (shut) {
    inside--;
    return false;
  }
  *gil = PyGILState_Ensure();
  return true;
}

void leave(PyGILState_STATE gil) {
  PyGILState_Release(gil);
  inside--;
}

static Pending *new_pending(PyObject *first, PyObject *second) {
  Pending *pending = malloc(sizeof *pending);
  if (pending) *pending = (Pending){.first = first, .second = second};
  return pending;
}

static void drop(Pending *pending) {
  Py_XDECREF(pending->first);
  Py_XDECREF(pending->second);
  free(pending);
}

/* Only the thread that finds the list empty waits for the GIL, and it drains what the others
 * add meanwhile. So thousands of operations that end together block one thread. */
static void on_arrays_free(void *user, dfccl_status Py_UNUSED(status),
                           const char *Py_UNUSED(message)) {
  Pending *pending = user, *head = ended;
  do {
    pending->next = head;
  } while (!atomic_compare_exchange_weak(&ended, &head, pending));

  PyGILState_STATE gil;
  if (head || !enter(&gil)) return;
  for (pending = atomic_exchange(&ended, NULL); pending; pending = head) {
    head = pending->next;
    drop(pending);
  }
  leave(gil);
}

void drop_when_ended(dfccl_work work, PyObject *input, PyObject *output) {
  /* On failure the references leak, which is safe where freeing the arrays is not. */
  Pending *pending = new_pending(input, output);
  if (pending && dfccl_work_notify(work, on_arrays_free, pending) != DFCCL_OK) free(pending);
}

static void on_callback_due(void *user, dfccl_status Py_UNUSED(status),
                            const char *Py_UNUSED(message)) {
  Pending *pending = user;
  /* The program is about to learn of the end, which the core counts only from a wait. */
  dfccl_work_wait(pending->work, DFCCL_NO_STREAM);
  PyGILState_STATE gil;
  if (enter(&gil)) {
    PyObject *result = PyObject_CallFunctionObjArgs(pending->first, pending->second, NULL);
    if (!result) PyErr_WriteUnraisable(pending->first);
    Py_XDECREF(result);
    drop(pending);
    leave(gil);
  }
  owed--;
}

bool call_when_ended(dfccl_work work, PyObject *function, PyObject *argument) {
  Pending *pending = new_pending(function, argument);
  if (!pending) return PyErr_NoMemory() != NULL;
  pending->work = work;
  Py_INCREF(function);
  Py_INCREF(argument);
  owed++;
  if (succeeded(dfccl_work_notify(work, on_callback_due, pending))) return true;
  owed--;
  drop(pending);
  return false;
}

static bool await_zero(atomic_long *counter) {
  const struct timespec pause = {.tv_nsec = 1000 * 1000};
  while (*counter > 0) {
    if (PyErr_CheckSignals() < 0) return false;
    WITHOUT_GIL(nanosleep(&pause, NULL));
  }
  return true;
}

/* Every communicator is closed by now, so every callback is due. */
PyObject *native_shut_down(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  bool ok = await_zero(&owed);
  shut = true;
  return ok && await_zero(&inside) ? Py_NewRef(Py_None) : NULL;
}

/* The threads that the counters stand for do not exist in a forked child. */
static void forget_threads(void) { inside = owed = 0; }

bool notify_setup(void) {
  return pthread_atfork(NULL, NULL, forget_threads) == 0 || PyErr_NoMemory();
}
