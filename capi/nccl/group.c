/* Groups. The outermost one's operations become one batch, in which any order finishes. */
#include <stdlib.h>

#include "front.h"

typedef struct {
  void *items;
  size_t count, room;
} List;

static thread_local struct Group {
  int depth;
  ncclResult_t failure;
  List operations, begun;
} group;

static ncclResult_t out_of_memory(void) {
  return fail(ncclSystemError, "there is no memory for the group's calls");
}

/* Returns nullptr if there is no memory. */
static void *append(List *list, size_t size) {
  if (list->count == list->room) {
    const size_t room = list->room ? 2 * list->room : 8;
    void *items = realloc(list->items, room * size);
    if (!items) return nullptr;
    list->items = items, list->room = room;
  }
  return (char *)list->items + size * list->count++;
}

ncclResult_t note(ncclResult_t result) {
  if (result != ncclSuccess && group.depth > 0 && !group.failure) group.failure = result;
  return result;
}

static void fill(const Operation *operation, dfccl_op *op, dfccl_options *options) {
  *options = (dfccl_options){
      .struct_size = sizeof *options,
      .stream = operation->stream,
      .memory = DFCCL_MEMORY_NATIVE,
      .scale_at = operation->scale_at ? operation->scale_at : &operation->scale,
  };
  *op = operation->op;
  op->options = options;
}

static ncclResult_t run(const Operation *operations, size_t count) {
  constexpr size_t kFew = 8;
  dfccl_op few_ops[kFew], *ops = count > kFew ? malloc(count * sizeof *ops) : few_ops;
  dfccl_options few[kFew], *options = count > kFew ? malloc(count * sizeof *options) : few;
  for (size_t i = 0; ops && options && i < count; i++) fill(&operations[i], &ops[i], &options[i]);
  const ncclResult_t result = ops && options ? translate(dfccl_run(ops, count)) : out_of_memory();
  if (count > kFew) free(ops), free(options);
  return result;
}

ncclResult_t submit(const Operation *operation) {
  if (group.depth == 0) return run(operation, 1);
  Operation *place = append(&group.operations, sizeof *place);
  if (!place) return out_of_memory();
  *place = *operation;
  return ncclSuccess;
}

/* After a failure it discards every new communicator, since one may be waiting for another. */
static ncclResult_t settle(const Begun *begun, size_t count, ncclResult_t result) {
  for (size_t i = 0; i < count && result == ncclSuccess; i++) {
    if (begun[i].flushes) result = translate(dfccl_comm_begin_flush(unwrap(begun[i].comm)));
  }
  bool pending = false;
  for (size_t i = 0; i < count && result == ncclSuccess; i++) {
    if (begun[i].blocking) result = translate(dfccl_comm_check(unwrap(begun[i].comm), nullptr));
    pending |= !begun[i].blocking;
  }
  for (size_t i = 0; i < count && result != ncclSuccess; i++) {
    if (!begun[i].made) continue;
    discard(begun[i].comm);
    *begun[i].made = 0;
  }
  return result == ncclSuccess && pending ? ncclInProgress : result;
}

ncclResult_t await(Begun begun) {
  if (group.depth == 0) return settle(&begun, 1, ncclSuccess);
  Begun *place = append(&group.begun, sizeof *place);
  if (!place) return note(settle(&begun, 1, out_of_memory()));
  *place = begun;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) {
  group.depth++;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
  if (group.depth == 0) return fail(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart");
  if (--group.depth > 0) return ncclSuccess;
  const struct Group ended = group;
  group = (struct Group){};
  ncclResult_t result = ended.failure;
  if (result == ncclSuccess && ended.operations.count > 0) {
    result = run(ended.operations.items, ended.operations.count);
  }
  result = settle(ended.begun.items, ended.begun.count, result);
  free(ended.operations.items);
  free(ended.begun.items);
  return result;
}

/* It still ends the group, so that the thread's later calls are not swallowed. */
ncclResult_t ncclGroupSimulateEnd(void *estimate) {
  (void)estimate;
  const ncclResult_t result =
      note(fail(ncclInvalidUsage, "ncclGroupSimulateEnd is not supported: it gives no estimates"));
  if (group.depth > 0) ncclGroupEnd();
  return result;
}
