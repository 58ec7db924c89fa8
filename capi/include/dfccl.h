/* dfccl: collective communication that finishes in any order.
 *
 * Every function may be called from any thread. One that fails returns a status
 * other than DFCCL_OK and leaves a message for dfccl_last_error(). No function
 * but dfccl_version() and dfccl_last_error() works in a child that was forked
 * after its parent's first call.
 */
#ifndef DFCCL_H
#define DFCCL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Handles are opaque and never 0. A stale one gives an error, not a crash. */
typedef uint64_t dfccl_comm;
typedef uint64_t dfccl_work;

typedef enum dfccl_status {
  DFCCL_OK = 0,
  DFCCL_INVALID = 1,     /* A bad argument. Nothing was submitted. */
  DFCCL_LIMIT = 2,       /* Past a documented limit. It was not submitted. */
  DFCCL_CLOSED = 3,      /* The communicator was closed or aborted here. */
  DFCCL_MISMATCH = 4,    /* Ranks disagree on an operation's arguments. */
  DFCCL_PEER = 5,        /* A rank that was needed died, left or aborted. */
  DFCCL_TIMEOUT = 6,     /* An operation outlived the communicator's timeout. */
  DFCCL_INTERRUPTED = 7, /* dfccl_config.interrupted asked to stop. */
  DFCCL_SYSTEM = 8,      /* The operating system or the CUDA driver refused. */
  DFCCL_FORKED = 9,      /* Called from a forked child. */
  DFCCL_INTERNAL = 10,
  DFCCL_DEADLOCK = 11 /* The ranks wait for each other in a cycle. */
} dfccl_status;

typedef enum dfccl_type {
  DFCCL_FLOAT32 = 0,
  DFCCL_FLOAT64 = 1,
  DFCCL_FLOAT16 = 2,
  DFCCL_BFLOAT16 = 3,
  DFCCL_FLOAT8_E4M3 = 4,
  DFCCL_FLOAT8_E5M2 = 5,
  DFCCL_INT8 = 6,
  DFCCL_UINT8 = 7,
  DFCCL_INT16 = 8,
  DFCCL_UINT16 = 9,
  DFCCL_INT32 = 10,
  DFCCL_UINT32 = 11,
  DFCCL_INT64 = 12,
  DFCCL_UINT64 = 13,
  DFCCL_BOOL = 14,
  DFCCL_COMPLEX64 = 15,
  DFCCL_COMPLEX128 = 16
} dfccl_type;

typedef enum dfccl_reduction {
  DFCCL_SUM = 0,
  DFCCL_PROD = 1,
  DFCCL_MIN = 2,
  DFCCL_MAX = 3,
  DFCCL_AVG = 4,
  DFCCL_PREMUL_SUM = 5, /* Each rank's input times its own dfccl_options.scale. */
  DFCCL_AND = 6,
  DFCCL_OR = 7,
  DFCCL_XOR = 8
} dfccl_reduction;

/* With n ranks, the elements in each buffer, and what counts as in place. Buffers
 * may not overlap in any other way. A buffer that a rank has no use for is ignored. */
typedef enum dfccl_kind {
  /*                            input        output       in place                */
  DFCCL_ALL_REDUCE = 0,     /*  count        count        in == out               */
  DFCCL_ALL_GATHER = 1,     /*  count        n*count      in == out + rank*count  */
  DFCCL_REDUCE_SCATTER = 2, /*  n*count      count        out == in + rank*count  */
  DFCCL_BROADCAST = 3,      /*  root: count  count        in == out               */
  DFCCL_REDUCE = 4,         /*  count        root: count  in == out               */
  DFCCL_GATHER = 5,         /*  count        root: n*count  in == out + rank*count */
  DFCCL_SCATTER = 6,        /*  root: n*count  count      out == in + rank*count  */
  DFCCL_ALL_TO_ALL = 7,     /*  n*count      n*count      in == out               */
  DFCCL_ALL_TO_ALL_V = 8,   /*  the sums of input_counts and output_counts; never */
  DFCCL_BARRIER = 9,
  DFCCL_SEND = 10, /*           count                                             */
  DFCCL_RECV = 11  /*                        count                                */
} dfccl_kind;

typedef enum dfccl_memory {
  DFCCL_MEMORY_AUTO = 0, /* From the buffers; host if the operation has none. */
  DFCCL_MEMORY_HOST = 1,
  DFCCL_MEMORY_DEVICE = 2,
  DFCCL_MEMORY_NATIVE = 3 /* Device if the communicator has a GPU, and otherwise host. */
} dfccl_memory;

/* ---- Communicators ---- */

#define DFCCL_FROM_ENV (-1)       /* rank, size: from torchrun, mpirun or Slurm. */
#define DFCCL_DEVICE_AUTO (-1)    /* The current GPU, else one by local rank, else none. */
#define DFCCL_DEVICE_NONE (-2)    /* Host memory only. CUDA is left untouched. */
#define DFCCL_DEVICE_CURRENT (-3) /* The current GPU, else GPU 0, else none. */

typedef enum dfccl_sync {
  DFCCL_SYNC_NONE = 0,
  DFCCL_SYNC_STREAM = 1,
  DFCCL_SYNC_DEVICE = 2
} dfccl_sync;

#define DFCCL_CENSUS_THREADS 256

/* What a program can tell of itself while a wait has stalled. It comes zeroed. */
typedef struct dfccl_census {
  /* The kernel's ids of all the threads that could call the library, other than in its
   * callbacks. A count of 0 means that they are not known. */
  int32_t thread_count;
  int32_t threads[DFCCL_CENSUS_THREADS];
  /* If there is one thread: a dfccl_sync, for the CUDA call that it is blocked in. */
  int32_t sync;
  int32_t device;
  void *stream;
  /* The user has asked to stop, and no thread has been free to hear it. After a second of
   * that, the operations that hold up a stream fail. */
  int32_t interrupted;
} dfccl_census;

#define DFCCL_NOTE_BYTES 1024

typedef struct dfccl_config {
  size_t struct_size;
  int32_t rank;
  int32_t size;
  int32_t device; /* A CUDA ordinal, or DFCCL_DEVICE_*. */
  /* Where the ranks meet: any name that is unique to the job on this host, the absolute path of a
   * directory that they share, tcp://HOST:PORT on rank 0's host, or a ticket. NULL: from the
   * environment. */
  const char *rendezvous;
  double timeout_seconds; /* For start-up and for each operation. 0: the default. */
  /* Polled on a blocked thread about every 50 ms. Non-zero ends its call with
   * DFCCL_INTERRUPTED; for dfccl_run() and dfccl_comm_split() that also aborts the
   * communicator. May be NULL. */
  int (*interrupted)(void);
  /* Non-zero: as in NCCL, each collective without a key starts only once the one
   * before it has ended on this rank, so to wait for one is to wait for all before
   * it. Host and device operations are numbered and ordered separately. Splits inherit this. */
  int32_t in_order;
  /* A cycle of waits fails at once only if no other thread could still end it. Either of these,
   * given to all of a process's communicators, tells the library that. single_threaded promises
   * that while one call is blocked, only callbacks make others. census is called on a library
   * thread, about five times a second during a stall, and may block. */
  int32_t single_threaded;
  void (*census)(dfccl_census *census);
  /* For ranks that may be on several hosts, and that have a way of their own to pass a short text
   * from rank 0 to the rest, such as a key-value store. It is called on a library thread during
   * start-up. If note is not empty, store it under key. Otherwise copy into note, which has room
   * for DFCCL_NOTE_BYTES, what was last stored there, if anything. Non-zero fails start-up. The
   * keys must not be shared with another communicator. May be NULL. */
  int (*bulletin)(void *user, const char *key, char *note);
  void *bulletin_user;
  /* Non-zero: as in NCCL, the program watches dfccl_comm_check() and keeps its own time. By default
   * there is then no timeout, and a stream that waits for a failed operation is held until the
   * communicator is aborted or closed here. To abort with nothing pending fails only the peers that
   * need more of this rank. Splits inherit this. */
  int32_t supervised;
} dfccl_config;

#define DFCCL_CONFIG_INIT \
  {sizeof(dfccl_config),  \
   DFCCL_FROM_ENV,        \
   DFCCL_FROM_ENV,        \
   DFCCL_DEVICE_AUTO,     \
   NULL,                  \
   0,                     \
   NULL,                  \
   0,                     \
   0,                     \
   NULL,                  \
   NULL,                  \
   NULL,                  \
   0}

typedef struct dfccl_info {
  size_t struct_size;
  int32_t rank;
  int32_t size;
  int32_t device; /* DFCCL_DEVICE_NONE if the communicator serves host memory only. */
  /* The GPU's share of these counters covers all communicators on that GPU. */
  uint64_t preemptions;       /* Times that a stalled operation was set aside. */
  uint64_t daemon_launches;   /* Times that the daemon kernel was started. */
  uint64_t daemon_exits;      /* Times that it left the GPU of its own accord. */
  uint64_t direct_operations; /* Operations that offered this rank's buffers for use in place. */
  uint64_t mapped_bytes;      /* Of this process's memory that peers map, or have been asked to. */
} dfccl_info;

/* Blocks until all ranks have called it. config may be NULL. */
dfccl_status dfccl_comm_init(const dfccl_config *config, dfccl_comm *comm);

/* Collective. Ranks of one color form a communicator, ordered by (order, old rank).
 * A negative color joins none and gets 0. */
dfccl_status dfccl_comm_split(dfccl_comm comm, int32_t color, int32_t order, dfccl_comm *child);

dfccl_status dfccl_comm_info(dfccl_comm comm, dfccl_info *info);

/* Local. Names the communicator in this rank's messages, status and timeline. The text is copied.
 */
dfccl_status dfccl_comm_set_name(dfccl_comm comm, const char *name);

/* Local. Finishes the operations that a stream waits for or that every member has
 * submitted, fails the rest with DFCCL_CLOSED, and frees the communicator. A send,
 * and any operation if in_order, first gives a late peer up to 10 seconds. */
dfccl_status dfccl_comm_close(dfccl_comm comm);

/* Local, and waits for no peer. Fails the pending and later operations of every
 * rank. The communicator must still be closed. */
dfccl_status dfccl_comm_abort(dfccl_comm comm);

/* Where the survivors stand. Only submitted differs between them. */
typedef struct dfccl_recovery {
  size_t struct_size;
  uint64_t survivors; /* A bit per old rank. They keep their order. */
  /* This rank's collectives without a key, and how many of those, from the first on, every
   * survivor finished. If in_order, [1] counts the device's and [0] the rest; else [0] counts all.
   */
  uint64_t submitted[2];
  uint64_t completed[2];
  /* Names the latest collective, with a key or not, that every survivor finished. Empty if
   * none of the process's last 4,096 operations was one. */
  char last[256];
} dfccl_recovery;

/* Aborts and closes comm, and forms child of the ranks that also call this. It waits for none that
 * has died or closed, and for any other until the timeout. The outputs of the operations that did
 * not finish are undefined. recovery may be NULL. A communicator that spans hosts gets
 * DFCCL_LIMIT, and stays open. */
dfccl_status dfccl_comm_shrink(dfccl_comm comm, dfccl_comm *child, dfccl_recovery *recovery);

/* ---- Starting up without waiting ----
 * These calls wait for no other rank, so one thread can start several ranks. Their handle must be
 * closed even if start-up fails. To abort or close it gives start-up up. Any other use but
 * dfccl_comm_set_name() and dfccl_comm_check() first waits for start-up, and returns its failure.
 */

#define DFCCL_TICKET_BYTES 128

/* Writes a text that serves one communicator as its rendezvous, on any hosts. Whoever has it can
 * join. This process need not be a rank, and keeps a port open until the ranks have met. */
dfccl_status dfccl_make_ticket(char ticket[DFCCL_TICKET_BYTES]);

/* As dfccl_comm_init(), but with no bulletin. */
dfccl_status dfccl_comm_begin_init(const dfccl_config *config, dfccl_comm *comm);

/* As dfccl_comm_split(). comm must stay open until it has settled, whatever the color. */
dfccl_status dfccl_comm_begin_split(dfccl_comm comm, int32_t color, int32_t order,
                                    dfccl_comm *child);

/* Forms child of all ranks but the excluded, which take no part. The rest keep their order. comm
 * may have failed and may span hosts, and is left as it is. */
dfccl_status dfccl_comm_begin_shrink(dfccl_comm comm, const int32_t *excluded, size_t count,
                                     dfccl_comm *child);

/* Keeps comm from settling until it has no operation pending. */
dfccl_status dfccl_comm_begin_flush(dfccl_comm comm);

/* Sets *settled to whether all that was begun on comm has ended. With NULL it waits for that. It
 * returns the communicator's failure, unless that has been aborted here, or only a peer has gone
 * that no operation of this rank has needed. It also returns the failure of a child's start-up,
 * until that child is closed. To abort comm gives up the children that it has begun. */
dfccl_status dfccl_comm_check(dfccl_comm comm, int *settled);

/* ---- Operations ---- */

/* What any operation may carry. All zeros is the default. */
typedef struct dfccl_options {
  size_t struct_size;
  /* Collectives with a key match by that key, in any order. Those without match
   * by their order in the communicator. The text is copied. */
  const char *key;
  void *stream;     /* The CUstream that a device operation is ordered on. */
  dfccl_work *work; /* Non-NULL: do not wait, and store a handle here. */
  double scale;     /* For DFCCL_PREMUL_SUM. */
  int32_t priority; /* -128 to 127. Among operations that can run, higher goes first. */
  int32_t memory;   /* A dfccl_memory. */
  /* Non-NULL: the scale is the element here, of the operation's type. If that is in CUDA's memory,
   * the call first waits for the stream, and cannot be captured. */
  const void *scale_at;
} dfccl_options;

#define DFCCL_OPTIONS_INIT {sizeof(dfccl_options), NULL, NULL, NULL, 0, 0, DFCCL_MEMORY_AUTO, NULL}

/* As a stream: the buffers are ready now. The operation goes straight onto the
 * daemon's submission queue, and to wait for it is to block the calling thread. */
#define DFCCL_NO_STREAM ((void *)(intptr_t)-1)

/* As the peer of a receive: whichever rank sends with its tag. Until one has, to
 * wait for the receive blocks the thread, and a later receive may overtake it. */
#define DFCCL_ANY_SOURCE (-1)

typedef struct dfccl_op {
  size_t struct_size;
  dfccl_comm comm;
  int32_t kind;      /* A dfccl_kind. */
  int32_t type;      /* A dfccl_type. */
  int32_t reduction; /* A dfccl_reduction, for the kinds that reduce. */
  int32_t peer;      /* The root, or the other end of a send or receive. */
  int64_t tag;       /* Sends and receives match in order per pair and tag. */
  const void *input;
  void *output;
  uint64_t count;
  const uint64_t *input_counts; /* DFCCL_ALL_TO_ALL_V: n each, copied. */
  const uint64_t *output_counts;
  const dfccl_options *options; /* May be NULL. */
} dfccl_op;

/* Submits count operations, and then waits for those that asked for no handle, so
 * their order within the batch cannot deadlock. On host memory the calling thread
 * waits. On device memory the stream waits and the call returns at once. If one
 * operation has a bad argument, none is submitted. Any other failure aborts the
 * communicators of the batch's unfinished operations that asked for no handle. */
dfccl_status dfccl_run(const dfccl_op *ops, size_t count);

/* dfccl_run() for one operation. options may be NULL. */
dfccl_status dfccl_all_reduce(dfccl_comm comm, const void *input, void *output, uint64_t count,
                              dfccl_type type, dfccl_reduction reduction,
                              const dfccl_options *options);
dfccl_status dfccl_all_gather(dfccl_comm comm, const void *input, void *output, uint64_t count,
                              dfccl_type type, const dfccl_options *options);
dfccl_status dfccl_reduce_scatter(dfccl_comm comm, const void *input, void *output, uint64_t count,
                                  dfccl_type type, dfccl_reduction reduction,
                                  const dfccl_options *options);
dfccl_status dfccl_broadcast(dfccl_comm comm, const void *input, void *output, uint64_t count,
                             dfccl_type type, int32_t root, const dfccl_options *options);
dfccl_status dfccl_reduce(dfccl_comm comm, const void *input, void *output, uint64_t count,
                          dfccl_type type, dfccl_reduction reduction, int32_t root,
                          const dfccl_options *options);
dfccl_status dfccl_gather(dfccl_comm comm, const void *input, void *output, uint64_t count,
                          dfccl_type type, int32_t root, const dfccl_options *options);
dfccl_status dfccl_scatter(dfccl_comm comm, const void *input, void *output, uint64_t count,
                           dfccl_type type, int32_t root, const dfccl_options *options);
dfccl_status dfccl_all_to_all(dfccl_comm comm, const void *input, void *output, uint64_t count,
                              dfccl_type type, const dfccl_options *options);
dfccl_status dfccl_all_to_all_v(dfccl_comm comm, const void *input, const uint64_t *input_counts,
                                void *output, const uint64_t *output_counts, dfccl_type type,
                                const dfccl_options *options);
dfccl_status dfccl_barrier(dfccl_comm comm, const dfccl_options *options);
dfccl_status dfccl_send(dfccl_comm comm, const void *input, uint64_t count, dfccl_type type,
                        int32_t peer, int64_t tag, const dfccl_options *options);
dfccl_status dfccl_recv(dfccl_comm comm, void *output, uint64_t count, dfccl_type type,
                        int32_t peer, int64_t tag, const dfccl_options *options);

/* ---- Completion ----
 * An operation owns its buffers until it has ended. These calls return its failure,
 * if it has failed, and may be repeated until the handle is released. */

/* Orders stream behind a device operation, without blocking the thread. For a host
 * operation, or with DFCCL_NO_STREAM, blocks the thread until the operation ends. */
dfccl_status dfccl_work_wait(dfccl_work work, void *stream);

/* Sets *ended to 1 if the operation has finished or failed, and to 0 otherwise. */
dfccl_status dfccl_work_test(dfccl_work work, int *ended);

/* Calls callback once, on a library thread, after the operation has ended. message
 * lasts for that call. The callback may use the library, and may block. */
typedef void (*dfccl_callback)(void *user, dfccl_status status, const char *message);
dfccl_status dfccl_work_notify(dfccl_work work, dfccl_callback callback, void *user);

/* Sets *rank to the other end of a send or a receive, or to DFCCL_ANY_SOURCE if that
 * is not known yet. It is known once dfccl_work_wait() has succeeded. */
dfccl_status dfccl_work_peer(dfccl_work work, int32_t *rank);

/* Blocks until a device synchronisation would cover the device operations that this
 * process has submitted, but for receives that have no source yet. It passes over those
 * that cannot end before it returns, because their ranks are blocked in a cycle of waits
 * and of calls like this one, and counts them in *passed_over, which may be NULL. Each
 * must be waited for later, or closing its communicator fails. */
dfccl_status dfccl_synchronize(uint64_t *passed_over);

/* Frees the handle. The operation goes on. */
dfccl_status dfccl_work_release(dfccl_work work);

/* ---- Shareable memory ----
 * Peers use a large buffer in place, with no copy through staging, if it lies in memory that
 * they have mapped. They map it in the background, after its first use.
 * These calls are local, and serve all of a process's communicators. */

/* Lets peers map the whole cudaMalloc allocation around buffer. Before cudaFree, it must
 * have been released by dfccl_deregister(). */
dfccl_status dfccl_register(const void *buffer);

/* The same for an allocator, which cannot know what its memory is for. Peers map it only once it
 * has been used again and again, and only up to DFCCL_SHARE_LIMIT in all. */
dfccl_status dfccl_lend(const void *buffer);

/* Undoes either, and sets *released to whether no peer maps the allocation any more. A peer can
 * unmap only while it has no operation pending, and this waits for at most 0.1 s. If that was too
 * short, ask again later or call dfccl_free(). Memory that was never registered counts as released.
 */
dfccl_status dfccl_deregister(const void *buffer, int *released);

/* Returns registered memory on the GPU with that ordinal, or with DFCCL_DEVICE_NONE whole pages of
 * shareable host memory. DFCCL_DEVICE_CURRENT serves too. It is not initialised. */
dfccl_status dfccl_alloc(size_t bytes, int32_t device, void **buffer);

/* Frees memory from dfccl_alloc() or cudaMalloc: now, as cudaFree does, or else in the background
 * once no peer maps it. Host memory is always freed now. */
dfccl_status dfccl_free(void *buffer);

/* ---- The library ---- */

/* Writes the recent operations of this process, and of those that it shares a communicator with,
 * as a trace that Perfetto opens. */
dfccl_status dfccl_write_trace(const char *path);

/* The calling thread's latest failure. Valid until its next failing call. */
const char *dfccl_last_error(void);

const char *dfccl_version(void);

/* Runs the dfccl command and returns its exit status. The first launcher_count
 * words of argv are the command line that starts it again; its arguments follow. */
int dfccl_command(int launcher_count, int argc, const char *const *argv);

#ifdef __cplusplus
}
#endif

#endif /* DFCCL_H */
