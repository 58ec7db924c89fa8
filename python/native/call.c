/* From Python arguments to a dfccl_op.
 *
 * The core sees only pointers and one count, so whatever needs an array's size, type or
 * flags is checked here. Everything else is left to the core.
 */
#include "native.h"

#include <strings.h>

/* The positions of _native.submit's arguments. Those from PEER on are optional. DETAIL is
 * a barrier's device flag, an uneven all-to-all's pair of counts, or a tag. */
enum { MEMBER, KIND, INPUT, OUTPUT, KEY, ASYNC, PRIORITY, STREAM, PEER, OP, SCALE, DETAIL };

/* A buffer's length in multiples of the operation's count. With n ranks, MANY is n. */
typedef enum { UNUSED, ONE, MANY, COUNTED } Extent;

typedef struct {
  Extent extent;
  bool root_only;
} Role;

static const struct {
  const char *name;
  Role input, output;
  bool reduces;
} kinds[] = {
    [DFCCL_ALL_REDUCE] = {"all_reduce", {ONE, false}, {ONE, false}, true},
    [DFCCL_ALL_GATHER] = {"all_gather", {ONE, false}, {MANY, false}, false},
    [DFCCL_REDUCE_SCATTER] = {"reduce_scatter", {MANY, false}, {ONE, false}, true},
    [DFCCL_BROADCAST] = {"broadcast", {ONE, true}, {ONE, false}, false},
    [DFCCL_REDUCE] = {"reduce", {ONE, false}, {ONE, true}, true},
    [DFCCL_GATHER] = {"gather", {ONE, false}, {MANY, true}, false},
    [DFCCL_SCATTER] = {"scatter", {MANY, true}, {ONE, false}, false},
    [DFCCL_ALL_TO_ALL] = {"all_to_all", {MANY, false}, {MANY, false}, false},
    [DFCCL_ALL_TO_ALL_V] = {"all_to_all", {COUNTED, false}, {COUNTED, false}, false},
    [DFCCL_BARRIER] = {"barrier", {UNUSED, false}, {UNUSED, false}, false},
    [DFCCL_SEND] = {"send", {ONE, false}, {UNUSED, false}, false},
    [DFCCL_RECV] = {"recv", {UNUSED, false}, {ONE, false}, false},
};

/* The input or the output, as this rank uses it. */
typedef struct {
  const char *name;
  PyObject *object;
  Extent extent;
  Array *array;
} Buffer;

static Extent extent_on(Role role, bool is_root) {
  return role.root_only && !is_root ? UNUSED : role.extent;
}

static bool read_reduction(Call *call, PyObject *op, PyObject *scale) {
  static const char *const names[] = {
      [DFCCL_SUM] = "sum", [DFCCL_PROD] = "prod", [DFCCL_MIN] = "min",
      [DFCCL_MAX] = "max", [DFCCL_AVG] = "avg",   [DFCCL_PREMUL_SUM] = "premul_sum",
      [DFCCL_AND] = "and", [DFCCL_OR] = "or",     [DFCCL_XOR] = "xor"};
  const char *name;
  if (!read_text(op, "op", &name)) return false;
  while (strcasecmp(name, names[call->op.reduction]) != 0) {
    if (++call->op.reduction == sizeof names / sizeof *names) {
      return invalid("unknown op %R; use sum, prod, min, max, avg, premul_sum, and, or or xor", op);
    }
  }
  if (call->op.reduction != DFCCL_PREMUL_SUM) {
    return scale == Py_None || invalid("scale goes with op='premul_sum', not %R", op);
  }
  if (scale == Py_None) return invalid("op='premul_sum' needs a scale");
  return read_double(scale, "scale", &call->options.scale);
}

static bool read_buffer(Buffer *buffer, void *stream) {
  if (!read_array(buffer->object, stream, buffer->array)) return invalid_argument(buffer->name);
  return buffer->array->contiguous ||
         invalid("the %s is not C-contiguous; pass a contiguous copy", buffer->name);
}

/* The stream may depend on a PyTorch or CuPy array, and a DLPack export depends on the
 * stream, which sets the order here. */
static bool read_buffers(Call *call, Buffer *buffers, int count, PyObject *stream) {
  Origin origin = {DLPACK, 0};
  for (Buffer *buffer = buffers; buffer < buffers + count; buffer++) {
    Array *array = buffer->array;
    if (buffer->object == Py_None) return invalid("this rank needs an %s array", buffer->name);
    if (!library_of(buffer->object, &array->origin.library)) return false;
    if (array->origin.library == DLPACK) continue;
    if (!read_buffer(buffer, NULL)) return false;
    if (array->on_device && origin.library == DLPACK) origin = array->origin;
  }
  if (!read_stream(stream, origin, &call->options.stream)) return false;
  for (Buffer *buffer = buffers; buffer < buffers + count; buffer++) {
    bool exports = buffer->array->origin.library == DLPACK;
    if (exports && !read_buffer(buffer, call->options.stream)) return false;
  }
  call->origin = origin;
  return true;
}

static bool read_arrays(Call *call, Buffer input, Buffer output, PyObject *stream) {
  bool both = input.extent != UNUSED && output.extent != UNUSED;
  bool same = both && input.object == output.object;
  Buffer distinct[2];
  int count = 0;
  if (input.extent != UNUSED && !same) distinct[count++] = input;
  if (output.extent != UNUSED) distinct[count++] = output;
  if (same) distinct[0].name = input.name;
  if (!read_buffers(call, distinct, count, stream)) return false;
  if (same) {
    call->input = call->output;
    call->input.owner = NULL;
  }

  const Array *in = &call->input, *out = &call->output;
  if (out->read_only) return invalid("the output is read-only");
  if (both && in->on_device != out->on_device) {
    return invalid("the input is in %s memory, but the output is in %s memory",
                   in->on_device ? "device" : "host", out->on_device ? "device" : "host");
  }
  if (both && in->type != out->type) {
    return invalid("the input's dtype is %s, but the output's is %s", type_name(in->type),
                   type_name(out->type));
  }
  for (int i = 0; i < count; i++) {
    if (!note_use(distinct[i].object, distinct[i].array)) return false;
  }
  call->op.input = in->data;
  call->op.output = out->data;
  call->op.type = input.extent != UNUSED ? in->type : out->type;
  call->options.memory = in->on_device || out->on_device ? DFCCL_MEMORY_DEVICE : DFCCL_MEMORY_HOST;
  return true;
}

static bool check_size(Buffer buffer, uint64_t expected) {
  return buffer.extent == UNUSED || buffer.array->count == expected ||
         invalid("the %s has %llu elements, but must have %llu", buffer.name,
                 (unsigned long long)buffer.array->count, (unsigned long long)expected);
}

static bool derive_count(Call *call, Buffer input, Buffer output, uint64_t ranks) {
  uint64_t count;
  if (input.extent == ONE) {
    count = call->input.count;
  } else if (output.extent == ONE) {
    count = call->output.count;
  } else if (call->input.count % ranks == 0) {
    count = call->input.count / ranks;
  } else {
    return invalid("the input's %llu elements do not divide among %d ranks",
                   (unsigned long long)call->input.count, (int)ranks);
  }
  call->op.count = count;
  return check_size(input, input.extent == MANY ? ranks * count : count) &&
         check_size(output, output.extent == MANY ? ranks * count : count);
}

static bool read_counts(PyObject *object, const char *what, Buffer buffer, int ranks,
                        uint64_t *counts) {
  if (object == Py_None) return invalid("in_counts and out_counts must be given together");
  PyObject *items = PySequence_Tuple(object);
  if (!items) return invalid_argument(what);
  bool ok = PyTuple_Size(items) == ranks ||
            invalid("%s has %zd entries for %d ranks", what, PyTuple_Size(items), ranks);
  uint64_t sum = 0;
  for (int i = 0; ok && i < ranks; i++) {
    int64_t count;
    ok = read_integer(PyTuple_GetItem(items, i), what, 0, INT64_MAX / ranks, &count);
    sum += counts[i] = count;
  }
  Py_DECREF(items);
  return ok && check_size(buffer, sum);
}

static bool read_uneven(Call *call, Buffer input, Buffer output, int ranks, PyObject *pair) {
  call->counts = PyMem_Calloc(2 * ranks, sizeof *call->counts);
  if (!call->counts) return PyErr_NoMemory() != NULL;
  call->op.input_counts = call->counts;
  call->op.output_counts = call->counts + ranks;
  return read_counts(PyTuple_GetItem(pair, 0), "in_counts", input, ranks, call->counts) &&
         read_counts(PyTuple_GetItem(pair, 1), "out_counts", output, ranks, call->counts + ranks);
}

static bool read_flag(PyObject *object, const char *what, bool *flag) {
  int truth = PyObject_IsTrue(object);
  *flag = truth > 0;
  return truth >= 0 || invalid_argument(what);
}

static bool read_key(Call *call, PyObject *given) {
  return full_key(given, &call->key) &&
         (!call->key || read_text(call->key, "key", &call->options.key));
}

/* A negative peer would be taken for DFCCL_ANY_SOURCE. */
static bool read_peer(Call *call, PyObject *peer) {
  if (call->op.kind == DFCCL_RECV && peer == Py_None) {
    call->op.peer = DFCCL_ANY_SOURCE;
    return true;
  }
  return read_int32(peer, "peer", &call->op.peer) &&
         (call->op.peer != DFCCL_ANY_SOURCE || invalid("peer %R is not one of the ranks", peer));
}

static bool read_options(Call *call, PyObject *const *arguments) {
  bool asynchronous;
  if (!read_int32(arguments[PRIORITY], "priority", &call->options.priority) ||
      !read_flag(arguments[ASYNC], "async_op", &asynchronous)) {
    return false;
  }
  if (!asynchronous) return true;
  call->options.work = &call->handle;
  return (call->work = work_new()) != NULL;
}

static bool read_arguments(Call *call, PyObject *const *arguments, Py_ssize_t count) {
  int kind = call->op.kind;
  int rank = PyLong_AsLong(PyTuple_GetItem(arguments[MEMBER], 1));
  int ranks = PyLong_AsLong(PyTuple_GetItem(arguments[MEMBER], 2));
  bool pairwise = kind == DFCCL_SEND || kind == DFCCL_RECV;

  if (pairwise) {
    if (!read_peer(call, arguments[PEER]) ||
        !read_integer(arguments[DETAIL], "tag", INT64_MIN, INT64_MAX, &call->op.tag)) {
      return false;
    }
  } else if (!read_key(call, arguments[KEY]) ||
             (count > PEER && !read_int32(arguments[PEER], "root", &call->op.peer))) {
    return false;
  }
  if (kinds[kind].reduces && !read_reduction(call, arguments[OP], arguments[SCALE])) return false;

  bool is_root = call->op.peer == rank;
  Buffer input = {"input", arguments[INPUT], extent_on(kinds[kind].input, is_root), &call->input};
  Buffer output = {"output", arguments[OUTPUT], extent_on(kinds[kind].output, is_root),
                   &call->output};
  if (!read_options(call, arguments) || !read_arrays(call, input, output, arguments[STREAM])) {
    return false;
  }

  if (kind == DFCCL_BARRIER) {
    bool on_device;
    if (!read_flag(arguments[DETAIL], "device", &on_device)) return false;
    if (on_device) call->options.memory = DFCCL_MEMORY_DEVICE;
    return true;
  }
  if (kind == DFCCL_ALL_TO_ALL_V) return read_uneven(call, input, output, ranks, arguments[DETAIL]);
  return derive_count(call, input, output, ranks);
}

bool call_prepare(Call *call, PyObject *const *arguments, Py_ssize_t count) {
  call->options.struct_size = sizeof call->options;
  call->op.struct_size = sizeof call->op;
  call->op.options = &call->options;
  call->op.comm = PyLong_AsUnsignedLongLong(PyTuple_GetItem(arguments[MEMBER], 0));
  call->op.kind = PyLong_AsLong(arguments[KIND]);
  return read_arguments(call, arguments, count) || invalid_argument(kinds[call->op.kind].name);
}

void call_clear(Call *call) {
  Py_CLEAR(call->input.owner);
  Py_CLEAR(call->output.owner);
  Py_CLEAR(call->key);
  Py_CLEAR(call->work);
  PyMem_Free(call->counts);
}
