/* What dfccl cannot do. Programs import these, and would not load without them. None reads an
 * argument, and in C's calling convention the caller removes those. */
#include "front.h"

#define REFUSE(name, why)                                                       \
  ncclResult_t name(void) {                                                     \
    return note(fail(ncclInvalidUsage, "%s is not supported: %s", #name, why)); \
  }

static const char kDevice[] = "it is part of NCCL's device API, which needs NCCL's own kernels";
REFUSE(ncclDevCommCreate, kDevice)
REFUSE(ncclDevCommDestroy, kDevice)
REFUSE(ncclGetLsaDevicePointer, kDevice)
REFUSE(ncclGetLsaMultimemDevicePointer, kDevice)
REFUSE(ncclGetMultimemDevicePointer, kDevice)
REFUSE(ncclGetPeerDevicePointer, kDevice)
REFUSE(ncclGetCftDeviceLeInfo, kDevice)
REFUSE(ncclGetMultimemDeviceLeInfo, kDevice)
REFUSE(ncclGetPeerDeviceLeInfo, kDevice)
REFUSE(ncclLsaBarrierCreateRequirement, kDevice)
REFUSE(ncclGinBarrierCreateRequirement, kDevice)
REFUSE(ncclGinInboxA2ACreateRequirement, kDevice)
REFUSE(ncclGinOutboxCreateRequirement, kDevice)
REFUSE(ncclLLA2ACreateRequirement, kDevice)

/* These three only prepare for ncclDevCommCreate, and have no way to fail. */
int ncclLLA2ACalcSlots(void) { return 0; }
ncclTeam_t ncclTeamCft(void) { return (ncclTeam_t){}; }
ncclTeam_t ncclTeamCftMultimem(void) { return (ncclTeam_t){}; }

static const char kOneSided[] = "there are no one-sided transfers; use ncclSend and ncclRecv";
REFUSE(ncclPutSignal, kOneSided)
REFUSE(ncclSignal, kOneSided)
REFUSE(ncclWaitSignal, kOneSided)

static const char kGrowing[] = "a communicator cannot grow; make a new one with ncclCommInitRank";
REFUSE(ncclCommGetUniqueId, kGrowing)
REFUSE(ncclCommGrow, kGrowing)

static const char kSuspending[] = "a communicator keeps its memory until it is destroyed";
REFUSE(ncclCommSuspend, kSuspending)
REFUSE(ncclCommResume, kSuspending)
REFUSE(ncclCommMemStats, kSuspending)

REFUSE(ncclSetEncryption, "data between hosts is not encrypted")

static const char kParameters[] =
    "NCCL's parameters do not apply; `dfccl doctor` shows the settings";
REFUSE(ncclParamBind, kParameters)
REFUSE(ncclParamGet, kParameters)
REFUSE(ncclParamGetI8, kParameters)
REFUSE(ncclParamGetI16, kParameters)
REFUSE(ncclParamGetI32, kParameters)
REFUSE(ncclParamGetI64, kParameters)
REFUSE(ncclParamGetU8, kParameters)
REFUSE(ncclParamGetU16, kParameters)
REFUSE(ncclParamGetU32, kParameters)
REFUSE(ncclParamGetU64, kParameters)
REFUSE(ncclParamGetStr, kParameters)
REFUSE(ncclParamGetParameter, kParameters)
REFUSE(ncclParamGetAllParameterKeys, kParameters)

/* These two return nothing, and there is neither a parameter to list nor a log setting to reload.
 */
void ncclParamDumpAll(void) {}
void ncclResetDebugInit(void) {}
