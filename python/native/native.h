/* What the files of dfccl._native share.
 *
 * Unless it says otherwise, a function needs the GIL, and fails by returning false or NULL
 * with an exception set.
 */
#ifndef DFCCL_NATIVE_H
#define DFCCL_NATIVE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>

#include "dfccl.h"

/* ---- errors.c ---- */

bool errors_setup(void);

/* Raises dfccl.Error with Status.INVALID. The format is PyUnicode_FromFormat's. */
bool invalid(const char *format, ...);

/* Turns the pending exception, which arose while reading `what`, into a dfccl.Error. */
bool invalid_argument(const char *what);

/* Checks a library call. What a signal handler raised during it takes precedence. */
bool succeeded(dfccl_status status);

bool read_integer(PyObject *object, const char *what, int64_t low, int64_t high, int64_t *value);
bool read_int32(PyObject *object, const char *what, int32_t *value);
bool read_double(PyObject *object, const char *what, double *value);

/* *text lasts as long as object. */
bool read_text(PyObject *object, const char *what, const char **text);

/* ---- stream.c ---- */

/* Where an array comes from, which decides how it is read and what its current stream is. */
typedef enum { NUMPY, TORCH, CUPY, DLPACK } Library;

typedef struct {
  Library library;
  int device; /* Meaningful for PyTorch and CuPy arrays on a GPU. */
} Origin;

/* Reads a stream argument. None is the origin's current stream, if it has one. */
bool read_stream(PyObject *object, Origin origin, void **stream);

/* ---- array.c, dlpack.c, dtype.c ---- */

typedef struct {
  PyObject *owner; /* A strong reference that keeps data valid. */
  void *data;
  uint64_t count;
  dfccl_type type;
  Origin origin;
  bool on_device;
  bool contiguous;
  bool read_only;
} Array;

bool array_setup(void);
bool library_of(PyObject *object, Library *library);

/* Fills *array, whose origin.library is set. Only a DLPack export uses stream. The caller
 * owns array->owner, even after a failure. */
bool read_array(PyObject *object, void *stream, Array *array);
bool read_dlpack(PyObject *object, void *stream, Array *array);

/* Lets peers map a GPU array's memory: all of PyTorch's at its first use, and CuPy's by the array.
 */
bool note_use(PyObject *object, const Array *array);

bool dtype_setup(void);
const char *type_name(dfccl_type type);

/* For the dtype objects of NumPy, PyTorch and CuPy. */
bool type_of_dtype(PyObject *dtype, dfccl_type *type);
bool type_of_dlpack(unsigned code, unsigned bits, unsigned lanes, dfccl_type *type);

/* ---- key.c ---- */

/* Sets *key to a new reference: the thread's key, joined with `given` unless that is None.
 * It is NULL if there is neither. */
bool full_key(PyObject *given, PyObject **key);

/* ---- call.c ---- */

/* One operation, checked and ready to submit. op points into it, so it must not move. */
typedef struct {
  dfccl_op op;
  dfccl_options options;
  Array input, output;
  Origin origin; /* Whose current stream is the default. */
  PyObject *key;
  uint64_t *counts;
  PyObject *work; /* NULL unless the operation is asynchronous. */
  dfccl_work handle;
} Call;

/* Fills a zeroed *call from the arguments of _native.submit. Clear it, even after a failure. */
bool call_prepare(Call *call, PyObject *const *arguments, Py_ssize_t count);
void call_clear(Call *call);

/* ---- work.c ---- */

bool work_setup(PyObject *module);

/* The Work is unusable until work_start gives it a submitted call's handle and arrays. */
PyObject *work_new(void);
void work_start(Call *call);

/* ---- notify.c ---- */

bool notify_setup(void);

/* For a library thread, without the GIL. Unless Python is ending, takes the GIL and returns true.
 */
bool enter(PyGILState_STATE *gil);
void leave(PyGILState_STATE gil);

/* Takes over both references, either of which may be NULL, and drops them once the
 * operation has ended. Raises nothing. */
void drop_when_ended(dfccl_work work, PyObject *input, PyObject *output);

bool call_when_ended(dfccl_work work, PyObject *function, PyObject *argument);

/* ---- imports.c ---- */

typedef struct {
  const char *name;
  void **function; /* Where the original goes. */
  void *wrapper;   /* NULL to only look the function up. */
} Hook;

/* Applies hooks to a library, if it is loaded, up to the first whose function it cannot reach.
 * Returns how many entries it changed. Raises nothing. */
int hook_imports(const char *library, const Hook *hooks, size_t count);

/* ---- census.c, syncs.c. Neither function needs the GIL. ---- */

void take_census(dfccl_census *census);

/* Fills in the CUDA call that the main thread is blocked in, if PyTorch made it. */
void read_sync(dfccl_census *census);

/* As PyThread_get_thread_ident gives it. */
extern atomic_ulong main_thread;

/* ---- The module's functions, which _native.pyi declares ---- */

PyObject *native_init(PyObject *module, PyObject *arguments);
PyObject *native_split(PyObject *module, PyObject *arguments);
PyObject *native_info(PyObject *module, PyObject *comm);
PyObject *native_close(PyObject *module, PyObject *arguments);
PyObject *native_shrink(PyObject *module, PyObject *comm);
PyObject *native_set_name(PyObject *module, PyObject *arguments);
PyObject *native_write_trace(PyObject *module, PyObject *path);
PyObject *native_watch_syncs(PyObject *module, PyObject *unused);
PyObject *native_watch_segments(PyObject *module, PyObject *unused);
PyObject *native_lend(PyObject *module, PyObject *address);
PyObject *native_deregister(PyObject *module, PyObject *address);
PyObject *native_alloc(PyObject *module, PyObject *size);
PyObject *native_free(PyObject *module, PyObject *address);
PyObject *native_abort(PyObject *module, PyObject *comm);
PyObject *native_submit(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *native_submit_now(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *native_collect(PyObject *module, PyObject *calls);
PyObject *native_run(PyObject *module, PyObject *calls);
PyObject *native_key(PyObject *module, PyObject *given);
PyObject *native_use_key(PyObject *module, PyObject *key);
PyObject *native_synchronize(PyObject *module, PyObject *unused);
PyObject *native_shut_down(PyObject *module, PyObject *unused);

/* Evaluates a call that may block, while other threads run. */
#define WITHOUT_GIL(call)                       \
  __extension__({                               \
    PyThreadState *saved = PyEval_SaveThread(); \
    __auto_type result = (call);                \
    PyEval_RestoreThread(saved);                \
    result;                                     \
  })

#endif /* DFCCL_NATIVE_H */
