/* The one-operation forms of dfccl_run(). */
#include "dfccl.h"

/* Relies on every wrapper naming its parameters comm and options. */
#define RUN(...)                                                                                   \
  dfccl_run(                                                                                       \
      &(dfccl_op){.struct_size = sizeof(dfccl_op), .comm = comm, .options = options, __VA_ARGS__}, \
      1)

dfccl_status dfccl_all_reduce(dfccl_comm comm, const void *input, void *output, uint64_t count,
                              dfccl_type type, dfccl_reduction reduction,
                              const dfccl_options *options) {
  return RUN(.kind = DFCCL_ALL_REDUCE, .input = input, .output = output, .count = count,
             .type = type, .reduction = reduction);
}

dfccl_status dfccl_all_gather(dfccl_comm comm, const void *input, void *output, uint64_t count,
                              dfccl_type type, const dfccl_options *options) {
  return RUN(.kind = DFCCL_ALL_GATHER, .input = input, .output = output, .count = count,
             .type = type);
}

dfccl_status dfccl_reduce_scatter(dfccl_comm comm, const void *input, void *output, uint64_t count,
                                  dfccl_type type, dfccl_reduction reduction,
                                  const dfccl_options *options) {
  return RUN(.kind = DFCCL_REDUCE_SCATTER, .input = input, .output = output, .count = count,
             .type = type, .reduction = reduction);
}

dfccl_status dfccl_broadcast(dfccl_comm comm, const void *input, void *output, uint64_t count,
                             dfccl_type type, int32_t root, const dfccl_options *options) {
  return RUN(.kind = DFCCL_BROADCAST, .input = input, .output = output, .count = count,
             .type = type, .peer = root);
}

dfccl_status dfccl_reduce(dfccl_comm comm, const void *input, void *output, uint64_t count,
                          dfccl_type type, dfccl_reduction reduction, int32_t root,
                          const dfccl_options *options) {
  return RUN(.kind = DFCCL_REDUCE, .input = input, .output = output, .count = count, .type = type,
             .reduction = reduction, .peer = root);
}

dfccl_status dfccl_gather(dfccl_comm comm, const void *input, void *output, uint64_t count,
                          dfccl_type type, int32_t root, const dfccl_options *options) {
  return RUN(.kind = DFCCL_GATHER, .input = input, .output = output, .count = count, .type = type,
             .peer = root);
}

dfccl_status dfccl_scatter(dfccl_comm comm, const void *input, void *output, uint64_t count,
                           dfccl_type type, int32_t root, const dfccl_options *options) {
  return RUN(.kind = DFCCL_SCATTER, .input = input, .output = output, .count = count, .type = type,
             .peer = root);
}

dfccl_status dfccl_all_to_all(dfccl_comm comm, const void *input, void *output, uint64_t count,
                              dfccl_type type, const dfccl_options *options) {
  return RUN(.kind = DFCCL_ALL_TO_ALL, .input = input, .output = output, .count = count,
             .type = type);
}

dfccl_status dfccl_all_to_all_v(dfccl_comm comm, const void *input, const uint64_t *input_counts,
                                void *output, const uint64_t *output_counts, dfccl_type type,
                                const dfccl_options *options) {
  return RUN(.kind = DFCCL_ALL_TO_ALL_V, .input = input, .input_counts = input_counts,
             .output = output, .output_counts = output_counts, .type = type);
}

dfccl_status dfccl_barrier(dfccl_comm comm, const dfccl_options *options) {
  return RUN(.kind = DFCCL_BARRIER);
}

dfccl_status dfccl_send(dfccl_comm comm, const void *input, uint64_t count, dfccl_type type,
                        int32_t peer, int64_t tag, const dfccl_options *options) {
  return RUN(.kind = DFCCL_SEND, .input = input, .count = count, .type = type, .peer = peer,
             .tag = tag);
}

dfccl_status dfccl_recv(dfccl_comm comm, void *output, uint64_t count, dfccl_type type,
                        int32_t peer, int64_t tag, const dfccl_options *options) {
  return RUN(.kind = DFCCL_RECV, .output = output, .count = count, .type = type, .peer = peer,
             .tag = tag);
}
