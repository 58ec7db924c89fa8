/* What the front expects of libdfccl_core.so, which is built from capi/core.
 *
 * The core exports each member of dfccl_core under the name dfccl_core_<member>.
 * They are a table, not prototypes, because cgo declares them itself without const.
 * Each takes the parameters of its namesake in dfccl.h and returns a dfccl_status.
 * On failure it writes at most DFCCL_MESSAGE_BYTES to message, the NUL included.
 */
#ifndef DFCCL_CORE_H
#define DFCCL_CORE_H

#include "include/dfccl.h"

#define DFCCL_MESSAGE_BYTES 2048

typedef struct dfccl_core {
  int (*comm_init)(const dfccl_config *config, dfccl_comm *comm, char *message);
  int (*comm_split)(dfccl_comm comm, int32_t color, int32_t order, dfccl_comm *child,
                    char *message);
  int (*comm_info)(dfccl_comm comm, dfccl_info *info, char *message);
  int (*comm_close)(dfccl_comm comm, char *message);
  int (*comm_abort)(dfccl_comm comm, char *message);
  int (*comm_shrink)(dfccl_comm comm, dfccl_comm *child, dfccl_recovery *recovery, char *message);
  int (*comm_set_name)(dfccl_comm comm, const char *name, char *message);
  int (*make_ticket)(char *ticket, char *message);
  int (*comm_begin_init)(const dfccl_config *config, dfccl_comm *comm, char *message);
  int (*comm_begin_split)(dfccl_comm comm, int32_t color, int32_t order, dfccl_comm *child,
                          char *message);
  int (*comm_begin_shrink)(dfccl_comm comm, const int32_t *excluded, size_t count,
                           dfccl_comm *child, char *message);
  int (*comm_begin_flush)(dfccl_comm comm, char *message);
  int (*comm_check)(dfccl_comm comm, int *settled, char *message);
  int (*write_trace)(const char *path, char *message);
  int (*share)(const void *buffer, int lent, char *message);
  int (*deregister)(const void *buffer, int *released, char *message);
  int (*alloc)(size_t bytes, int32_t device, void **buffer, char *message);
  int (*free)(void *buffer, char *message);
  int (*run)(const dfccl_op *ops, size_t count, char *message);
  int (*work_wait)(dfccl_work work, void *stream, char *message);
  int (*work_test)(dfccl_work work, int *ended, char *message);
  int (*work_notify)(dfccl_work work, dfccl_callback callback, void *user, char *message);
  int (*work_peer)(dfccl_work work, int32_t *rank, char *message);
  int (*synchronize)(uint64_t *passed_over, char *message);
  int (*work_release)(dfccl_work work, char *message);
  /* Returns an exit status, and prints its own errors. */
  int (*command)(int launcher_count, int argc, const char *const *argv);
} dfccl_core;

#endif /* DFCCL_CORE_H */
