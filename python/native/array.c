/* Reading NumPy, PyTorch and CuPy arrays through their own interfaces.
 *
 * Their DLPack exports are several times slower, refuse ml_dtypes arrays and tensors that
 * require gradients, and may order one stream behind another, which breaks graph capture.
 */
#include "native.h"

/* clang-format off */
#define NAMES(X) \
  X(__array_struct__) X(c_contiguous) X(data) X(data_ptr) X(device_id) X(dtype) X(flags) \
  X(get_device) X(is_conj) X(is_contiguous) X(is_cpu) X(is_cuda) X(is_neg) X(numel) X(ptr) X(size)
/* clang-format on */

/* Interned once, so that a lookup hashes nothing. */
static struct {
#define DECLARE(name) PyObject *name;
  NAMES(DECLARE)
} names;

/* From Python type to Library. */
static PyObject *known;

bool array_setup(void) {
#define INTERN(name) \
  if (!(names.name = PyUnicode_InternFromString(#name))) return false;
  NAMES(INTERN)
  return (known = PyDict_New()) != NULL;
}

/* A library that the program has not imported cannot have made the object. */
static int is_instance(PyObject *object, const char *module_name, const char *class_name) {
  PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
  if (!module || !PyObject_HasAttrString(module, class_name)) return 0;
  PyObject *class = PyObject_GetAttrString(module, class_name);
  int answer = class ? PyObject_IsSubclass((PyObject *)Py_TYPE(object), class) : -1;
  Py_XDECREF(class);
  return answer;
}

bool library_of(PyObject *object, Library *library) {
  PyObject *type = (PyObject *)Py_TYPE(object);
  PyObject *found = PyDict_GetItem(known, type);
  if (found) {
    *library = PyLong_AsLong(found);
    return true;
  }

  static const char *const classes[][2] = {
      [NUMPY] = {"numpy", "ndarray"}, [TORCH] = {"torch", "Tensor"}, [CUPY] = {"cupy", "ndarray"}};
  for (*library = NUMPY; *library != DLPACK; ++*library) {
    int answer = is_instance(object, classes[*library][0], classes[*library][1]);
    if (answer < 0) return false;
    if (answer) break;
  }
  PyObject *number = PyLong_FromLong(*library);
  bool ok = number && PyDict_SetItem(known, type, number) == 0;
  Py_XDECREF(number);
  return ok;
}

static PyObject *ask(PyObject *object, PyObject *method) {
  return PyObject_CallMethodObjArgs(object, method, NULL);
}

/* Each take_ function consumes a new reference, or the NULL of a failed lookup. */

static bool take_flag(PyObject *value, bool *flag) {
  if (!value) return false;
  *flag = value == Py_True;
  Py_DECREF(value);
  return true;
}

static bool take_number(PyObject *value, uint64_t *number) {
  if (!value) return false;
  *number = PyLong_AsUnsignedLongLong(value);
  Py_DECREF(value);
  return *number != UINT64_MAX || !PyErr_Occurred();
}

static bool take_dtype(PyObject *dtype, dfccl_type *type) {
  bool ok = dtype && type_of_dtype(dtype, type);
  Py_XDECREF(dtype);
  return ok;
}

/* The start of what NumPy's __array_struct__ capsule points to. */
typedef struct {
  int version;
  int dimensions;
  char kind;
  int item_size;
  int flags;
  intptr_t *shape;
  intptr_t *strides;
  void *data;
} ArrayInterface;

enum { NUMPY_C_CONTIGUOUS = 0x1, NUMPY_WRITEABLE = 0x400 };

/* The buffer protocol would do, but it joins the stable ABI only in Python 3.11. */
static bool read_numpy(PyObject *object, Array *array) {
  if (!take_dtype(PyObject_GetAttr(object, names.dtype), &array->type)) return false;
  PyObject *capsule = PyObject_GetAttr(object, names.__array_struct__);
  const ArrayInterface *view = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  if (view) {
    array->data = view->data;
    array->count = 1;
    for (int i = 0; i < view->dimensions; i++) array->count *= view->shape[i];
    array->contiguous = view->flags & NUMPY_C_CONTIGUOUS;
    array->read_only = !(view->flags & NUMPY_WRITEABLE);
  }
  Py_XDECREF(capsule);
  return view != NULL;
}

static bool read_torch_device(PyObject *tensor, Array *array) {
  if (!take_flag(PyObject_GetAttr(tensor, names.is_cuda), &array->on_device)) return false;
  if (array->on_device) {
    uint64_t device;
    if (!take_number(ask(tensor, names.get_device), &device)) return false;
    array->origin.device = (int)device;
    return true;
  }
  bool on_host;
  return take_flag(PyObject_GetAttr(tensor, names.is_cpu), &on_host) &&
         (on_host || invalid("the tensor's device is neither the CPU nor a CUDA GPU"));
}

static bool read_torch(PyObject *tensor, Array *array) {
  uint64_t address;
  bool negated, conjugated = false;
  if (!take_dtype(PyObject_GetAttr(tensor, names.dtype), &array->type) ||
      !read_torch_device(tensor, array) || !take_number(ask(tensor, names.data_ptr), &address) ||
      !take_number(ask(tensor, names.numel), &array->count) ||
      !take_flag(ask(tensor, names.is_contiguous), &array->contiguous) ||
      !take_flag(ask(tensor, names.is_neg), &negated)) {
    return false;
  }
  bool is_complex = array->type == DFCCL_COMPLEX64 || array->type == DFCCL_COMPLEX128;
  if (is_complex && !take_flag(ask(tensor, names.is_conj), &conjugated)) return false;
  if (conjugated) return invalid("the tensor is a conjugate view; call resolve_conj() first");
  if (negated) return invalid("the tensor is a negative view; call resolve_neg() first");
  array->data = (void *)(uintptr_t)address;
  return true;
}

static bool read_cupy(PyObject *object, Array *array) {
  uint64_t address = 0, device = 0;
  PyObject *memory = NULL, *flags = NULL;
  bool ok = take_dtype(PyObject_GetAttr(object, names.dtype), &array->type) &&
            take_number(PyObject_GetAttr(object, names.size), &array->count) &&
            (memory = PyObject_GetAttr(object, names.data)) &&
            take_number(PyObject_GetAttr(memory, names.ptr), &address) &&
            take_number(PyObject_GetAttr(memory, names.device_id), &device) &&
            (flags = PyObject_GetAttr(object, names.flags)) &&
            take_flag(PyObject_GetAttr(flags, names.c_contiguous), &array->contiguous);
  Py_XDECREF(memory);
  Py_XDECREF(flags);
  array->data = (void *)(uintptr_t)address;
  array->origin.device = (int)device;
  array->on_device = true;
  return ok;
}

bool read_array(PyObject *object, void *stream, Array *array) {
  Library library = array->origin.library;
  if (library == DLPACK) return read_dlpack(object, stream, array);
  array->owner = Py_NewRef(object);
  if (library == NUMPY) return read_numpy(object, array);
  return library == TORCH ? read_torch(object, array) : read_cupy(object, array);
}

bool note_use(PyObject *object, const Array *array) {
  enum { LEAST_COUNT = 1 << 16 };
  static bool lends_segments;
  Library library = array->origin.library;
  if (!array->on_device || library == DLPACK) return true;
  if (library == TORCH ? lends_segments : array->count < LEAST_COUNT) return true;
  lends_segments |= library == TORCH;
  PyObject *module = PyImport_ImportModule(library == TORCH ? "dfccl._segments" : "dfccl._cupy");
  PyObject *result = !module            ? NULL
                     : library == TORCH ? PyObject_CallMethod(module, "lend", NULL)
                                        : PyObject_CallMethod(module, "note", "(O)", object);
  Py_XDECREF(module);
  Py_XDECREF(result);
  return result != NULL;
}
