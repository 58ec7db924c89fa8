/* The types and numbers of NCCL's ABI, as far as the drop-in reads them. */
#ifndef DFCCL_NCCL_ABI_H
#define DFCCL_NCCL_ABI_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Callers that see 2.32 or later pass launch events, which are refused. */
#define NCCL_VERSION_CODE 23100
#define NCCL_MAGIC 0xcafebeefu
#define NCCL_UNSET INT_MIN
#define NCCL_NO_COLOR (-1)
#define NCCL_SHRINK_ABORT 1
#define NCCL_BUILT_IN_OPS 5

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
  ncclTimeout = 8
} ncclResult_t;

/* Callers take it for a pointer. See front.h for what it holds. */
typedef uintptr_t ncclComm_t;
typedef int ncclDataType_t;
typedef int ncclRedOp_t;

typedef struct {
  char internal[128];
} ncclUniqueId;

typedef struct {
  int nRanks, rank, stride;
} ncclTeam_t;

/* Each struct below begins with this, and ends where the caller's release of NCCL ended it. */
typedef struct {
  size_t size;
  unsigned magic, version;
} ncclStamp;

typedef struct {
  ncclStamp stamp;
  int blocking;
  int tuning[7];
  const char *commName;
} ncclConfig_t;

typedef struct {
  ncclStamp stamp;
  uint64_t tuning[6];
  void *launchCompletionEvent;
} ncclCollConfig_t;

typedef struct {
  ncclStamp stamp;
  int rank, nRanks, cudaDev, nvmlDev;
  bool deviceApiSupport, multimemSupport;
  int ginType, nLsaTeams;
} ncclCommProperties_t;

#define NCCL_HAS(pointer, field) \
  ((pointer)->stamp.size >= offsetof(typeof(*(pointer)), field) + sizeof(pointer)->field)

#endif /* DFCCL_NCCL_ABI_H */
