#include <nccl.h>

#include "gpu.h"
#include "library.h"

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0), "ncclAlltoAll came with NCCL 2.28");

static void Check(ncclResult_t status, const char *call) {
  if (status == ncclSuccess) return;
  Die(call, std::string(ncclGetErrorString(status)) + ": " + ncclGetLastError(nullptr));
}

namespace {

// In the order of Type.
constexpr ncclDataType_t kTypes[] = {ncclFloat32, ncclFloat64, ncclFloat16, ncclBfloat16,
                                     ncclInt32};

class Nccl : public Library {
 public:
  Nccl(const Team &team, ncclComm_t comm) : team_(team), comm_(comm) {}

  // This also ends the registrations.
  ~Nccl() override { CHECK(ncclCommDestroy(comm_)); }

  void Register(void *buffer, size_t bytes) override {
    void *handle;
    CHECK(ncclCommRegister(comm_, buffer, bytes, &handle));
  }

  void *AllocateShareable(size_t bytes) override {
    void *buffer;
    ncclWindow_t window = nullptr;
    CHECK(ncclMemAlloc(&buffer, bytes));
    CHECK(ncclCommWindowRegister(comm_, buffer, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
    // NCCL would go on with its ordinary kernels, and the comparison would be mislabelled.
    if (window == nullptr) Die("ncclCommWindowRegister", "NCCL has no symmetric windows here");
    return buffer;
  }

  void Enqueue(const Operation &operation) override {
    const void *in = operation.input;
    void *out = operation.output;
    const size_t count = operation.count;
    const ncclDataType_t type = kTypes[static_cast<int>(operation.type)];
    const cudaStream_t stream = CudaStream();
    const int rank = team_.rank(), size = team_.size();
    switch (operation.collective) {
      case Collective::kAllReduce:
        return CHECK(ncclAllReduce(in, out, count, type, ncclSum, comm_, stream));
      case Collective::kAllGather:
        return CHECK(ncclAllGather(in, out, count, type, comm_, stream));
      case Collective::kReduceScatter:
        return CHECK(ncclReduceScatter(in, out, count, type, ncclSum, comm_, stream));
      case Collective::kBroadcast:
        return CHECK(ncclBroadcast(in, out, count, type, kRoot, comm_, stream));
      case Collective::kReduce:
        return CHECK(ncclReduce(in, out, count, type, ncclSum, kRoot, comm_, stream));
      case Collective::kAllToAll:
        return CHECK(ncclAlltoAll(in, out, count, type, comm_, stream));
      case Collective::kSendRecv:
        CHECK(ncclGroupStart());
        CHECK(ncclSend(in, count, type, (rank + 1) % size, comm_, stream));
        CHECK(ncclRecv(out, count, type, (rank + size - 1) % size, comm_, stream));
        return CHECK(ncclGroupEnd());
    }
  }

  void EnqueueAll(const std::vector<Operation> &operations, bool together) override {
    if (together) CHECK(ncclGroupStart());
    Library::EnqueueAll(operations, together);
    if (together) CHECK(ncclGroupEnd());
  }

  std::unique_ptr<Library> Split() override {
    ncclComm_t child;
    CHECK(ncclCommSplit(comm_, 0, team_.rank(), &child, nullptr));
    return std::make_unique<Nccl>(team_, child);
  }

 private:
  const Team &team_;
  ncclComm_t comm_;
};

// Of the library that was loaded, which may differ from its header's.
std::string Version() {
  int code;
  CHECK(ncclGetVersion(&code));
  return std::to_string(code / 10000) + "." + std::to_string(code / 100 % 100) + "." +
         std::to_string(code % 100);
}

}  // namespace

// The variant, if there is one, is the cap on blocks.
std::unique_ptr<Library> OpenNccl(Team &team, const std::string &name) {
  if (name != "drop-in") report::Fact("nccl", Version());
  ncclUniqueId id{};
  if (team.rank() == 0) CHECK(ncclGetUniqueId(&id));
  id = team.Broadcast(id);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (const size_t slash = name.find('/'); slash != std::string::npos) {
    config.minCTAs = 1;
    config.maxCTAs = std::stoi(name.substr(slash + 1));
  }
  ncclComm_t comm;
  CHECK(ncclCommInitRankConfig(&comm, team.size(), id, team.rank(), &config));
  return std::make_unique<Nccl>(team, comm);
}
