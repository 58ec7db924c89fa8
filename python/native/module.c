/* The extension module dfccl._native. Importing it loads the C front, but not Go. */
#include "native.h"

static PyObject *native_command(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int launcher_count;
  PyObject *words;
  if (!PyArg_ParseTuple(arguments, "iO!", &launcher_count, &PyList_Type, &words)) return NULL;
  int argc = (int)PyList_Size(words);
  const char **argv = PyMem_Calloc(argc + 1, sizeof *argv);
  if (!argv) return PyErr_NoMemory();
  for (int i = 0; i < argc; i++) argv[i] = PyBytes_AsString(PyList_GetItem(words, i));
  int status = WITHOUT_GIL(dfccl_command(launcher_count, argc, argv));
  PyMem_Free(argv);
  return PyLong_FromLong(status);
}

static PyMethodDef functions[] = {
    {"init", native_init, METH_VARARGS, NULL},
    {"split", native_split, METH_VARARGS, NULL},
    {"info", native_info, METH_O, NULL},
    {"close", native_close, METH_VARARGS, NULL},
    {"shrink", native_shrink, METH_O, NULL},
    {"set_name", native_set_name, METH_VARARGS, NULL},
    {"write_trace", native_write_trace, METH_O, NULL},
    {"watch_syncs", native_watch_syncs, METH_NOARGS, NULL},
    {"watch_segments", native_watch_segments, METH_NOARGS, NULL},
    {"lend", native_lend, METH_O, NULL},
    {"deregister", native_deregister, METH_O, NULL},
    {"alloc", native_alloc, METH_O, NULL},
    {"free", native_free, METH_O, NULL},
    {"abort", native_abort, METH_O, NULL},
    {"submit", (PyCFunction)(void (*)(void))native_submit, METH_FASTCALL, NULL},
    {"submit_now", (PyCFunction)(void (*)(void))native_submit_now, METH_FASTCALL, NULL},
    {"collect", native_collect, METH_O, NULL},
    {"run", native_run, METH_O, NULL},
    {"key", native_key, METH_O, NULL},
    {"use_key", native_use_key, METH_O, NULL},
    {"synchronize", native_synchronize, METH_NOARGS, NULL},
    {"shut_down", native_shut_down, METH_NOARGS, NULL},
    {"command", native_command, METH_VARARGS, NULL},
    {0},
};

static bool add_constants(PyObject *module) {
#define ADD(name) (PyModule_AddIntConstant(module, #name, (intptr_t)DFCCL_##name) == 0)
  return ADD(NO_STREAM) && ADD(DEVICE_AUTO) && ADD(DEVICE_NONE) && ADD(ALL_REDUCE) &&
         ADD(ALL_GATHER) && ADD(REDUCE_SCATTER) && ADD(BROADCAST) && ADD(REDUCE) && ADD(GATHER) &&
         ADD(SCATTER) && ADD(ALL_TO_ALL) && ADD(ALL_TO_ALL_V) && ADD(BARRIER) && ADD(SEND) &&
         ADD(RECV) && PyModule_AddStringConstant(module, "VERSION", dfccl_version()) == 0;
#undef ADD
}

PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef definition = {
      .m_base = PyModuleDef_HEAD_INIT,
      .m_name = "dfccl._native",
      .m_size = -1,
      .m_methods = functions,
  };
  PyObject *module = PyModule_Create(&definition);
  if (module && errors_setup() && dtype_setup() && array_setup() && notify_setup() &&
      work_setup(module) && add_constants(module)) {
    return module;
  }
  Py_XDECREF(module);
  return NULL;
}
