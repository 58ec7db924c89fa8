#include "libraries.h"

#include <dfccl.h>
#include <nccl.h>

#include <cstdlib>
#include <random>

#include "check.h"

static void Check(dfccl_status status, const char *call) {
  if (status != DFCCL_OK) Die(call, dfccl_last_error());
}

static void Check(ncclResult_t status, const char *call) {
  if (status == ncclSuccess) return;
  Die(call, (std::string(ncclGetErrorString(status)) + ": " + ncclGetLastError(nullptr)).c_str());
}

Library OpenDfccl(Team &team) {
  unsigned job = std::random_device()();
  team.Broadcast(&job, sizeof job);
  const std::string rendezvous = "benchmark-" + std::to_string(job);
  dfccl_config config = DFCCL_CONFIG_INIT;
  config.rank = team.rank();
  config.size = team.size();
  config.rendezvous = rendezvous.c_str();
  CHECK(cudaGetDevice(&config.device));
  dfccl_comm comm;
  CHECK(dfccl_comm_init(&config, &comm));

  auto all_reduce = [comm](const float *input, float *output, size_t count, cudaStream_t stream) {
    dfccl_options options = DFCCL_OPTIONS_INIT;
    options.stream = stream;
    CHECK(dfccl_all_reduce(comm, input, output, count, DFCCL_FLOAT32, DFCCL_SUM, &options));
  };
  return {"dfccl", dfccl_version(), 0, all_reduce, [comm] { CHECK(dfccl_comm_close(comm)); }};
}

Library OpenNccl(Team &team, int ctas) {
  ncclUniqueId id{};
  static_assert(sizeof id <= Team::kMaxBroadcast);
  if (team.rank() == 0) CHECK(ncclGetUniqueId(&id));
  team.Broadcast(&id, sizeof id);
  ncclComm_t comm;
  if (ctas > 0) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.minCTAs = 1;
    config.maxCTAs = ctas;
    CHECK(ncclCommInitRankConfig(&comm, team.size(), id, team.rank(), &config));
  } else {
    CHECK(ncclCommInitRank(&comm, team.size(), id, team.rank()));
    if (const char *cap = std::getenv("NCCL_MAX_CTAS")) ctas = std::atoi(cap);
  }

  int code;
  CHECK(ncclGetVersion(&code));
  const std::string version = std::to_string(code / 10000) + "." +
                              std::to_string(code / 100 % 100) + "." + std::to_string(code % 100);
  auto all_reduce = [comm](const float *input, float *output, size_t count, cudaStream_t stream) {
    CHECK(ncclAllReduce(input, output, count, ncclFloat32, ncclSum, comm, stream));
  };
  return {"NCCL", version, ctas, all_reduce, [comm] { CHECK(ncclCommDestroy(comm)); }};
}
