/* Element types, as the array libraries and DLPack spell them. */
#include "native.h"

/* DLPack's DLDataTypeCode. */
enum {
  DL_INT = 0,
  DL_UINT = 1,
  DL_FLOAT = 2,
  DL_BFLOAT = 4,
  DL_COMPLEX = 5,
  DL_BOOL = 6,
  DL_FLOAT8_E4M3FN = 10,
  DL_FLOAT8_E5M2 = 12,
};

static const struct {
  const char *name;
  unsigned code, bits;
} types[] = {
    [DFCCL_FLOAT32] = {"float32", DL_FLOAT, 32},
    [DFCCL_FLOAT64] = {"float64", DL_FLOAT, 64},
    [DFCCL_FLOAT16] = {"float16", DL_FLOAT, 16},
    [DFCCL_BFLOAT16] = {"bfloat16", DL_BFLOAT, 16},
    [DFCCL_FLOAT8_E4M3] = {"float8_e4m3fn", DL_FLOAT8_E4M3FN, 8},
    [DFCCL_FLOAT8_E5M2] = {"float8_e5m2", DL_FLOAT8_E5M2, 8},
    [DFCCL_INT8] = {"int8", DL_INT, 8},
    [DFCCL_UINT8] = {"uint8", DL_UINT, 8},
    [DFCCL_INT16] = {"int16", DL_INT, 16},
    [DFCCL_UINT16] = {"uint16", DL_UINT, 16},
    [DFCCL_INT32] = {"int32", DL_INT, 32},
    [DFCCL_UINT32] = {"uint32", DL_UINT, 32},
    [DFCCL_INT64] = {"int64", DL_INT, 64},
    [DFCCL_UINT64] = {"uint64", DL_UINT, 64},
    [DFCCL_BOOL] = {"bool", DL_BOOL, 8},
    [DFCCL_COMPLEX64] = {"complex64", DL_COMPLEX, 64},
    [DFCCL_COMPLEX128] = {"complex128", DL_COMPLEX, 128},
};
enum { TYPES = sizeof types / sizeof *types };

/* From dtype object to dfccl_type, because printing a dtype takes microseconds. */
static PyObject *known;

bool dtype_setup(void) { return (known = PyDict_New()) != NULL; }

const char *type_name(dfccl_type type) { return types[type].name; }

/* A byte-swapped NumPy dtype prints as ">f4" or the like, and so matches nothing. */
static bool type_named(const char *name, dfccl_type *type) {
  static const char prefix[] = "torch.";
  if (strncmp(name, prefix, strlen(prefix)) == 0) name += strlen(prefix);
  for (int i = 0; i < TYPES; i++) {
    *type = i;
    if (strcmp(name, types[i].name) == 0) return true;
  }
  return invalid("dtype %s is not supported", name);
}

bool type_of_dtype(PyObject *dtype, dfccl_type *type) {
  PyObject *found = PyDict_GetItemWithError(known, dtype);
  if (found) {
    *type = PyLong_AsLong(found);
    return true;
  }
  if (PyErr_Occurred()) return false;

  PyObject *text = PyObject_Str(dtype), *number = NULL;
  const char *name;
  bool ok = text && read_text(text, "dtype", &name) && type_named(name, type) &&
            (number = PyLong_FromLong(*type)) && PyDict_SetItem(known, dtype, number) == 0;
  Py_XDECREF(text);
  Py_XDECREF(number);
  return ok;
}

bool type_of_dlpack(unsigned code, unsigned bits, unsigned lanes, dfccl_type *type) {
  for (int i = 0; i < TYPES; i++) {
    *type = i;
    if (types[i].code == code && types[i].bits == bits && lanes == 1) return true;
  }
  return invalid("the DLPack dtype with code %u, %u bits and %u lanes is not supported", code, bits,
                 lanes);
}
