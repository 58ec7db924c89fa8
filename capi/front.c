/* The functions of dfccl.h that the core implements. */
#include <stdio.h>

#include "loader.h"

/* Lives outside Go, whose calls have no thread to keep it on. Only a failure writes it. */
static thread_local char message[DFCCL_MESSAGE_BYTES];

#define FORWARD(member, ...)                             \
  const dfccl_core *core;                                \
  dfccl_status status = dfccl_load_core(&core, message); \
  return status != DFCCL_OK ? status : (dfccl_status)core->member(__VA_ARGS__, message)

dfccl_status dfccl_comm_init(const dfccl_config *config, dfccl_comm *comm) {
  FORWARD(comm_init, config, comm);
}

dfccl_status dfccl_comm_split(dfccl_comm comm, int32_t color, int32_t order, dfccl_comm *child) {
  FORWARD(comm_split, comm, color, order, child);
}

dfccl_status dfccl_comm_info(dfccl_comm comm, dfccl_info *info) { FORWARD(comm_info, comm, info); }

dfccl_status dfccl_comm_close(dfccl_comm comm) { FORWARD(comm_close, comm); }

dfccl_status dfccl_comm_abort(dfccl_comm comm) { FORWARD(comm_abort, comm); }

dfccl_status dfccl_comm_shrink(dfccl_comm comm, dfccl_comm *child, dfccl_recovery *recovery) {
  FORWARD(comm_shrink, comm, child, recovery);
}

dfccl_status dfccl_comm_set_name(dfccl_comm comm, const char *name) {
  FORWARD(comm_set_name, comm, name);
}

dfccl_status dfccl_make_ticket(char ticket[DFCCL_TICKET_BYTES]) { FORWARD(make_ticket, ticket); }

dfccl_status dfccl_comm_begin_init(const dfccl_config *config, dfccl_comm *comm) {
  FORWARD(comm_begin_init, config, comm);
}

dfccl_status dfccl_comm_begin_split(dfccl_comm comm, int32_t color, int32_t order,
                                    dfccl_comm *child) {
  FORWARD(comm_begin_split, comm, color, order, child);
}

dfccl_status dfccl_comm_begin_shrink(dfccl_comm comm, const int32_t *excluded, size_t count,
                                     dfccl_comm *child) {
  FORWARD(comm_begin_shrink, comm, excluded, count, child);
}

dfccl_status dfccl_comm_begin_flush(dfccl_comm comm) { FORWARD(comm_begin_flush, comm); }

dfccl_status dfccl_comm_check(dfccl_comm comm, int *settled) { FORWARD(comm_check, comm, settled); }

dfccl_status dfccl_write_trace(const char *path) { FORWARD(write_trace, path); }

dfccl_status dfccl_run(const dfccl_op *ops, size_t count) { FORWARD(run, ops, count); }

dfccl_status dfccl_work_wait(dfccl_work work, void *stream) { FORWARD(work_wait, work, stream); }

dfccl_status dfccl_work_test(dfccl_work work, int *ended) { FORWARD(work_test, work, ended); }

dfccl_status dfccl_work_peer(dfccl_work work, int32_t *rank) { FORWARD(work_peer, work, rank); }

dfccl_status dfccl_synchronize(uint64_t *passed_over) { FORWARD(synchronize, passed_over); }

dfccl_status dfccl_work_notify(dfccl_work work, dfccl_callback callback, void *user) {
  FORWARD(work_notify, work, callback, user);
}

dfccl_status dfccl_work_release(dfccl_work work) { FORWARD(work_release, work); }

dfccl_status dfccl_register(const void *buffer) { FORWARD(share, buffer, 0); }

dfccl_status dfccl_lend(const void *buffer) { FORWARD(share, buffer, 1); }

dfccl_status dfccl_deregister(const void *buffer, int *released) {
  FORWARD(deregister, buffer, released);
}

dfccl_status dfccl_alloc(size_t bytes, int32_t device, void **buffer) {
  FORWARD(alloc, bytes, device, buffer);
}

dfccl_status dfccl_free(void *buffer) { FORWARD(free, buffer); }

const char *dfccl_last_error(void) { return message; }

int dfccl_command(int launcher_count, int argc, const char *const *argv) {
  const dfccl_core *core;
  if (dfccl_load_core(&core, message) != DFCCL_OK) {
    fprintf(stderr, "dfccl: %s\n", message);
    return 1;
  }
  return core->command(launcher_count, argc, argv);
}
