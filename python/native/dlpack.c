/* Reading any array that has __dlpack__. The layouts are those of DLPack 1. */
#include "native.h"

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };
enum { DL_MAJOR = 1, DL_MINOR = 1 };

/* An unversioned capsule's DLManagedTensor starts with this. */
typedef struct {
  void *data;
  int32_t device_type;
  int32_t device_id;
  int32_t dimensions;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *shape;
  int64_t *strides; /* In elements. NULL means row-major. */
  uint64_t byte_offset;
} Tensor;

typedef struct {
  uint32_t major;
  uint32_t minor;
  void *manager;
  void (*deleter)(void *);
  uint64_t flags;
  Tensor tensor;
} VersionedTensor;

static bool locate(PyObject *object, bool *on_device) {
  PyObject *device = PyObject_CallMethod(object, "__dlpack_device__", NULL);
  int type, id;
  bool ok = device && PyArg_Parse(device, "(ii)", &type, &id);
  Py_XDECREF(device);
  if (!ok) return false;
  *on_device = type == DL_CUDA || type == DL_CUDA_MANAGED;
  return *on_device || type == DL_CPU || type == DL_CUDA_HOST ||
         invalid("DLPack device type %d is neither host memory nor a CUDA GPU", type);
}

/* Takes over keywords. */
static PyObject *call_export(PyObject *method, PyObject *keywords) {
  PyObject *none = keywords ? PyTuple_New(0) : NULL;
  PyObject *capsule = none ? PyObject_Call(method, none, keywords) : NULL;
  Py_XDECREF(none);
  Py_XDECREF(keywords);
  return capsule;
}

static PyObject *export(PyObject *object, bool on_device, void *stream) {
  /* The protocol spells the legacy default stream 1, and "no ordering" -1 as dfccl does. */
  PyObject *number =
      on_device ? PyLong_FromSsize_t(stream ? (intptr_t)stream : 1) : Py_NewRef(Py_None);
  PyObject *method = number ? PyObject_GetAttrString(object, "__dlpack__") : NULL;
  PyObject *capsule = NULL;
  if (method) {
    capsule = call_export(method, Py_BuildValue("{sOs(ii)sO}", "stream", number, "max_version",
                                                DL_MAJOR, DL_MINOR, "copy", Py_False));
    /* This is how the protocol has a consumer recognise a producer from before version 1. */
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
      PyErr_Clear();
      capsule = call_export(method, Py_BuildValue("{sO}", "stream", number));
    }
  }
  Py_XDECREF(method);
  Py_XDECREF(number);
  return capsule;
}

static bool describe(const Tensor *tensor, Array *array) {
  array->data = (void *)((uintptr_t)tensor->data + tensor->byte_offset);
  array->count = 1;
  array->contiguous = true;
  for (int i = tensor->dimensions - 1; i >= 0; i--) {
    if (tensor->strides && tensor->shape[i] != 1 && (uint64_t)tensor->strides[i] != array->count) {
      array->contiguous = false;
    }
    array->count *= tensor->shape[i];
  }
  if (array->count == 0) array->contiguous = true;
  return type_of_dlpack(tensor->code, tensor->bits, tensor->lanes, &array->type);
}

bool read_dlpack(PyObject *object, void *stream, Array *array) {
  if (!PyObject_HasAttrString(object, "__dlpack__")) {
    return invalid("expected a NumPy, PyTorch, CuPy or DLPack array, not %R", Py_TYPE(object));
  }
  /* The capsule is never marked as used, so its own destructor calls the producer's deleter. */
  if (!locate(object, &array->on_device) ||
      !(array->owner = export(object, array->on_device, stream))) {
    return false;
  }
  if (PyCapsule_IsValid(array->owner, "dltensor")) {
    return describe(PyCapsule_GetPointer(array->owner, "dltensor"), array);
  }

  const VersionedTensor *versioned = PyCapsule_GetPointer(array->owner, "dltensor_versioned");
  if (!versioned) return false;
  if (versioned->major != DL_MAJOR) {
    return invalid("DLPack version %u is not supported", versioned->major);
  }
  if (versioned->flags & DL_IS_COPIED) return invalid("__dlpack__ returned a copy of the array");
  array->read_only = versioned->flags & DL_READ_ONLY;
  return describe(&versioned->tensor, array);
}
