/* What a program may ask. */
#include <string.h>

#include "front.h"

ncclResult_t describe(ncclComm_t comm, dfccl_info *info) {
  if (!comm) return fail(ncclInvalidArgument, "the communicator is null");
  *info = (dfccl_info){.struct_size = sizeof *info};
  return translate(dfccl_comm_info(unwrap(comm), info));
}

ncclResult_t ncclGetVersion(int *version) {
  NEED(version);
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

#define QUERY(name, field)                          \
  ncclResult_t name(ncclComm_t comm, int *answer) { \
    NEED(answer);                                   \
    dfccl_info info;                                \
    TRY(describe(comm, &info));                     \
    *answer = info.field;                           \
    return ncclSuccess;                             \
  }

QUERY(ncclCommCount, size)
QUERY(ncclCommUserRank, rank)
QUERY(ncclCommCuDevice, device)

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
  NEED(comm);
  NEED(state);
  int settled = 0;
  *state = translate(dfccl_comm_check(unwrap(comm), &settled));
  if (*state == ncclSuccess && !settled && !blocks(comm)) *state = ncclInProgress;
  return ncclSuccess;
}

/* Zeros say that there is no device API, multicast, GIN or one-sided transfer. */
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *properties) {
  NEED(properties);
  TRY(check_stamp(&properties->stamp, "ncclCommProperties_t"));
  dfccl_info info;
  TRY(describe(comm, &info));
  const ncclCommProperties_t known = {.stamp = properties->stamp,
                                      .rank = info.rank,
                                      .nRanks = info.size,
                                      .cudaDev = info.device,
                                      .nvmlDev = -1,
                                      .nLsaTeams = info.size};
  const size_t size = known.stamp.size;
  memset(properties, 0, size);
  memcpy(properties, &known, size < sizeof known ? size : sizeof known);
  return ncclSuccess;
}

/* The teams of the device API. No rank's kernels can reach another's memory, so each is alone in
 * its load-store team. These have no way to fail, and give an empty team for a bad communicator. */

ncclTeam_t ncclTeamWorld(ncclComm_t comm) {
  dfccl_info info;
  return describe(comm, &info) ? (ncclTeam_t){} : (ncclTeam_t){info.size, info.rank, 1};
}

ncclTeam_t ncclTeamRail(ncclComm_t comm) { return ncclTeamWorld(comm); }

ncclTeam_t ncclTeamLsa(ncclComm_t comm) {
  return (ncclTeam_t){ncclTeamWorld(comm).nRanks > 0, 0, 1};
}

int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank) {
  return ncclTeamWorld(comm).rank + (rank - team.rank) * team.stride;
}

int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank) {
  (void)comm;
  return (rank - team.rank) * team.stride;
}
