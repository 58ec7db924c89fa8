#include <dfccl.h>

#include <cstdlib>
#include <random>

#include "library.h"

namespace {

void Check(dfccl_status status, const char *call) {
  if (status != DFCCL_OK) Die(call, dfccl_last_error());
}

// In the order of Collective and of Type.
constexpr dfccl_kind kKinds[] = {DFCCL_ALL_REDUCE, DFCCL_ALL_GATHER, DFCCL_REDUCE_SCATTER,
                                 DFCCL_BROADCAST,  DFCCL_REDUCE,     DFCCL_ALL_TO_ALL,
                                 DFCCL_SEND};
constexpr dfccl_type kTypes[] = {DFCCL_FLOAT32, DFCCL_FLOAT64, DFCCL_FLOAT16, DFCCL_BFLOAT16,
                                 DFCCL_INT32};

int32_t Device() { return device::Ordinal() < 0 ? DFCCL_DEVICE_NONE : device::Ordinal(); }

dfccl_options On(void *stream) {
  dfccl_options options = DFCCL_OPTIONS_INIT;
  options.stream = stream;
  return options;
}

class Dfccl : public Library {
 public:
  Dfccl(const Team &team, dfccl_comm comm) : team_(team), comm_(comm) {}

  ~Dfccl() override {
    CHECK(dfccl_comm_close(comm_));
    for (void *buffer : registered_) {
      for (int released = 0; !released;) CHECK(dfccl_deregister(buffer, &released));
    }
    for (void *buffer : allocated_) CHECK(dfccl_free(buffer));
  }

  void Register(void *buffer, size_t) override {
    CHECK(dfccl_register(buffer));
    registered_.push_back(buffer);
  }

  void *AllocateShareable(size_t bytes) override {
    CHECK(dfccl_alloc(bytes, Device(), &allocated_.emplace_back()));
    return allocated_.back();
  }

  void Enqueue(const Operation &operation) override {
    const dfccl_options options = On(device::Stream());
    const dfccl_op op = Describe(operation, &options);
    if (operation.collective != Collective::kSendRecv) return CHECK(dfccl_run(&op, 1));
    dfccl_op ends[] = {op, op};
    ends[0].peer = (team_.rank() + 1) % team_.size();
    ends[1].peer = (team_.rank() + team_.size() - 1) % team_.size();
    ends[1].kind = DFCCL_RECV;
    CHECK(dfccl_run(ends, 2));
  }

  void Complete(const Operation &operation) override {
    const dfccl_work work = Submit(operation, DFCCL_NO_STREAM);
    for (int ended = 0; !ended;) CHECK(dfccl_work_test(work, &ended));
    CHECK(dfccl_work_release(work));
  }

  bool MatchesByKey() const override { return true; }

  void EnqueueAll(const std::vector<Operation> &operations, bool together) override {
    if (together) return RunBatch(operations);
    std::vector<dfccl_work> works;
    for (const Operation &operation : operations) {
      works.push_back(Submit(operation, device::Stream()));
    }
    for (dfccl_work work : works) {
      CHECK(dfccl_work_wait(work, device::Stream()));
      CHECK(dfccl_work_release(work));
    }
  }

  std::unique_ptr<Library> Split() override {
    dfccl_comm child;
    CHECK(dfccl_comm_split(comm_, 0, team_.rank(), &child));
    return std::make_unique<Dfccl>(team_, child);
  }

 private:
  dfccl_op Describe(const Operation &operation, const dfccl_options *options) const {
    dfccl_op op{};
    op.struct_size = sizeof op;
    op.comm = comm_;
    op.kind = kKinds[static_cast<int>(operation.collective)];
    op.type = kTypes[static_cast<int>(operation.type)];
    op.reduction = DFCCL_SUM;
    op.peer = kRoot;
    op.input = operation.input;
    op.output = operation.output;
    op.count = operation.count;
    op.options = options;
    return op;
  }

  dfccl_work Submit(const Operation &operation, void *stream) {
    dfccl_work work;
    dfccl_options options = On(stream);
    options.work = &work;
    if (!operation.key.empty()) options.key = operation.key.c_str();
    const dfccl_op op = Describe(operation, &options);
    CHECK(dfccl_run(&op, 1));
    return work;
  }

  void RunBatch(const std::vector<Operation> &operations) {
    std::vector<dfccl_options> options(operations.size(), On(device::Stream()));
    std::vector<dfccl_op> ops;
    for (size_t i = 0; i < operations.size(); i++) {
      options[i].key = operations[i].key.c_str();
      ops.push_back(Describe(operations[i], &options[i]));
    }
    CHECK(dfccl_run(ops.data(), ops.size()));
  }

  const Team &team_;
  dfccl_comm comm_;
  std::vector<void *> registered_, allocated_;
};

}  // namespace

std::unique_ptr<Library> OpenDfccl(Team &team, const std::string &name) {
  // A name serves only ranks on one host.
  const char *address = std::getenv("BENCHMARK_RENDEZVOUS");
  const std::string rendezvous =
      address ? address : "benchmark-" + std::to_string(team.Broadcast(std::random_device()()));
  dfccl_config config = DFCCL_CONFIG_INIT;
  config.rank = team.rank();
  config.size = team.size();
  config.device = Device();
  config.rendezvous = rendezvous.c_str();
  config.in_order = name == "in-order";
  dfccl_comm comm;
  CHECK(dfccl_comm_init(&config, &comm));
  report::Fact("dfccl", dfccl_version());
  return std::make_unique<Dfccl>(team, comm);
}
