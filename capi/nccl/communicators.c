/* Making and ending communicators. */
#include <string.h>

#include "front.h"

static_assert(sizeof(ncclUniqueId) == DFCCL_TICKET_BYTES, "a unique ID is a ticket");

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* The rest of a config tunes NCCL's own kernels and transports. */
typedef struct {
  bool blocking;
  const char *name;
} Wishes;

static ncclResult_t read_config(const ncclConfig_t *config, Wishes *wishes) {
  if (!config) return ncclSuccess;
  TRY(check_stamp(&config->stamp, "ncclConfig_t"));
  if (config->blocking == 0 || config->blocking == 1) {
    wishes->blocking = config->blocking;
  } else if (config->blocking != NCCL_UNSET) {
    return fail(ncclInvalidArgument, "blocking is %d, and must be 0 or 1", config->blocking);
  }
  if (NCCL_HAS(config, commName)) wishes->name = config->commName;
  return ncclSuccess;
}

/* The caller has its communicator before any wait, so that another thread can abort it. */
static ncclResult_t hand_over(dfccl_comm made, Wishes wishes, bool blocking, ncclComm_t *to) {
  if (wishes.name) dfccl_comm_set_name(made, wishes.name); /* If it is unfit, the default stays. */
  *to = wrap(made, wishes.blocking);
  return await((Begun){.comm = *to, .blocking = blocking, .made = to});
}

static ncclResult_t begin(const ncclUniqueId *id, int rank, int size, int device,
                          dfccl_comm *made) {
  NEED(id);
  if (rank < 0 || rank >= size) {
    return fail(ncclInvalidArgument, "rank %d is not one of %d ranks", rank, size);
  }
  const char *text = id->internal;
  if (!memchr(text, 0, sizeof *id) || (strncmp(text, "ticket:", 7) && strncmp(text, "tcp://", 6))) {
    return fail(ncclInvalidArgument,
                "the unique ID is not from dfccl's ncclGetUniqueId; the process that made it must "
                "run under `dfccl run` too");
  }
  dfccl_config config = DFCCL_CONFIG_INIT;
  config.rank = rank, config.size = size, config.device = device, config.rendezvous = text;
  config.in_order = config.supervised = 1;
  return translate(dfccl_comm_begin_init(&config, made));
}

static ncclResult_t init(ncclComm_t *comm, const ncclUniqueId *id, int rank, int size, int device,
                         const ncclConfig_t *config) {
  if (!comm) return note(fail(ncclInvalidArgument, "the place for the communicator is null"));
  *comm = 0;
  Wishes wishes = {.blocking = true};
  dfccl_comm made = 0;
  TRY(note(read_config(config, &wishes)));
  TRY(note(begin(id, rank, size, device, &made)));
  return hand_over(made, wishes, wishes.blocking, comm);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  NEED(id);
  *id = (ncclUniqueId){};
  return translate(dfccl_make_ticket(id->internal));
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank) {
  return init(comm, &id, rank, size, DFCCL_DEVICE_CURRENT, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    const ncclConfig_t *config) {
  return init(comm, &id, rank, size, DFCCL_DEVICE_CURRENT, config);
}

/* Every rank has the same IDs, and the first is enough. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
                                      const ncclUniqueId *ids, const ncclConfig_t *config) {
  if (id_count < 1) return note(fail(ncclInvalidArgument, "there are %d unique IDs", id_count));
  return init(comm, ids, rank, size, DFCCL_DEVICE_CURRENT, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices) {
  NEED(comms);
  if (size < 1) return fail(ncclInvalidArgument, "a communicator cannot have %d ranks", size);
  for (int rank = 0; devices && rank < size; rank++) {
    if (devices[rank] < 0) return fail(ncclInvalidArgument, "there is no GPU %d", devices[rank]);
  }
  ncclUniqueId id;
  TRY(ncclGetUniqueId(&id));
  ncclGroupStart();
  for (int rank = 0; rank < size; rank++) {
    if (init(&comms[rank], &id, rank, size, devices ? devices[rank] : rank, nullptr)) break;
  }
  return ncclGroupEnd();
}

static ncclResult_t prepare_child(ncclComm_t parent, ncclComm_t *child, const ncclConfig_t *config,
                                  Wishes *wishes) {
  if (!parent || !child)
    return fail(ncclInvalidArgument, "the parent or the place for its child is null");
  *child = 0;
  *wishes = (Wishes){.blocking = blocks(parent)};
  return read_config(config, wishes);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *child,
                           const ncclConfig_t *config) {
  Wishes wishes;
  dfccl_comm made;
  TRY(note(prepare_child(comm, child, config, &wishes)));
  if (color < NCCL_NO_COLOR) return note(fail(ncclInvalidArgument, "%d is not a color", color));
  TRY(note(translate(dfccl_comm_begin_split(unwrap(comm), color, key, &made))));
  const bool blocking = blocks(comm) || wishes.blocking;
  if (made) return hand_over(made, wishes, blocking, child);
  return await((Begun){.comm = comm, .blocking = blocking});
}

static ncclResult_t flush(ncclComm_t comm) {
  return await((Begun){.comm = comm, .blocking = blocks(comm), .flushes = true});
}

ncclResult_t ncclCommShrink(ncclComm_t comm, const int *excluded, int count, ncclComm_t *child,
                            const ncclConfig_t *config, int flags) {
  Wishes wishes;
  dfccl_comm made;
  TRY(note(prepare_child(comm, child, config, &wishes)));
  if (flags & NCCL_SHRINK_ABORT) {
    TRY(note(translate(dfccl_comm_abort(unwrap(comm)))));
    TRY(note(translate(dfccl_comm_begin_flush(unwrap(comm)))));
    TRY(note(translate(dfccl_comm_check(unwrap(comm), nullptr))));
  }
  TRY(note(translate(dfccl_comm_begin_shrink(unwrap(comm), excluded, (size_t)count, &made))));
  return hand_over(made, wishes, blocks(comm) || wishes.blocking, child);
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  if (!comm) return ncclSuccess;
  if (flags != 0) return fail(ncclInvalidArgument, "ncclCommRevoke: the flags must be 0");
  TRY(note(translate(dfccl_comm_abort(unwrap(comm)))));
  return flush(comm);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) { return comm ? flush(comm) : ncclSuccess; }

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return comm ? translate(dfccl_comm_close(unwrap(comm))) : ncclSuccess;
}

dfccl_status discard(ncclComm_t comm) {
  const dfccl_status status = dfccl_comm_abort(unwrap(comm));
  /* Closing can report only what has just been given up. */
  if (status == DFCCL_OK) dfccl_comm_close(unwrap(comm));
  return status;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return comm ? translate(discard(comm)) : ncclSuccess;
}
