/* Collectives and transfers. */
#include "front.h"

typedef struct {
  dfccl_kind kind;
  const void *input;
  void *output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int peer;
} Call;

static ncclResult_t enqueue(Call call, ncclComm_t comm, void *stream,
                            const ncclCollConfig_t *config) {
  if (!comm) return fail(ncclInvalidArgument, "the communicator is null");
  if (config) TRY(check_stamp(&config->stamp, "ncclCollConfig_t"));
  if (config && NCCL_HAS(config, launchCompletionEvent) && config->launchCompletionEvent) {
    return fail(ncclInvalidUsage, "launchCompletionEvent is not supported");
  }
  if (call.kind == DFCCL_RECV && call.peer == DFCCL_ANY_SOURCE) {
    return fail(ncclInvalidArgument, "recv: peer %d is not a rank", call.peer);
  }
  Operation operation = {
      .op = {.struct_size = sizeof(dfccl_op),
             .comm = unwrap(comm),
             .kind = call.kind,
             .peer = call.peer,
             .input = call.input,
             .output = call.output,
             .count = call.count},
      .stream = stream,
  };
  TRY(set_type(&operation, call.type));
  TRY(set_reduction(&operation, call.op));
  /* NCCL drops an empty collective, so its peers need not make the call. */
  if (call.count == 0 && call.kind != DFCCL_SEND && call.kind != DFCCL_RECV) return ncclSuccess;
  return submit(&operation);
}

/* Defines a collective and its twin with a config. The last arguments are its parameters between
 * the count and the communicator. */
#define COLLECTIVE(name, kind_, op_, root_, ...)                                                 \
  ncclResult_t name(const void *input, void *output, size_t count, __VA_ARGS__, ncclComm_t comm, \
                    void *stream) {                                                              \
    return note(                                                                                 \
        enqueue((Call){kind_, input, output, count, type, op_, root_}, comm, stream, nullptr));  \
  }                                                                                              \
  ncclResult_t name##Config(const void *input, void *output, size_t count, __VA_ARGS__,          \
                            ncclComm_t comm, void *stream, const ncclCollConfig_t *config) {     \
    return note(                                                                                 \
        enqueue((Call){kind_, input, output, count, type, op_, root_}, comm, stream, config));   \
  }

COLLECTIVE(ncclAllReduce, DFCCL_ALL_REDUCE, op, 0, ncclDataType_t type, ncclRedOp_t op)
COLLECTIVE(ncclReduceScatter, DFCCL_REDUCE_SCATTER, op, 0, ncclDataType_t type, ncclRedOp_t op)
COLLECTIVE(ncclReduce, DFCCL_REDUCE, op, root, ncclDataType_t type, ncclRedOp_t op, int root)
COLLECTIVE(ncclAllGather, DFCCL_ALL_GATHER, 0, 0, ncclDataType_t type)
COLLECTIVE(ncclAlltoAll, DFCCL_ALL_TO_ALL, 0, 0, ncclDataType_t type)
COLLECTIVE(ncclBroadcast, DFCCL_BROADCAST, 0, root, ncclDataType_t type, int root)
COLLECTIVE(ncclGather, DFCCL_GATHER, 0, root, ncclDataType_t type, int root)
COLLECTIVE(ncclScatter, DFCCL_SCATTER, 0, root, ncclDataType_t type, int root)

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       void *stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, void *stream) {
  return note(
      enqueue((Call){DFCCL_SEND, input, nullptr, count, type, 0, peer}, comm, stream, nullptr));
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      void *stream) {
  return note(
      enqueue((Call){DFCCL_RECV, nullptr, output, count, type, 0, peer}, comm, stream, nullptr));
}
