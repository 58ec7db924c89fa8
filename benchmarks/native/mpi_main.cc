// A rank that times an MPI's all-reduce on host memory.
#include <mpi.h>

#include <cstdlib>

#include "modes.h"

namespace {

MPI_Comm everyone = MPI_COMM_WORLD;

// Open MPI shares memory only among the ranks of one launch, so those that are spawned reach the
// others by TCP, as if from a second host. That takes no namespaces and no remote shell.
void SpawnSecondHost(char **argv, int ranks) {
  MPI_Init(nullptr, nullptr);
  MPI_Comm others;
  MPI_Comm_get_parent(&others);
  const bool spawned = others != MPI_COMM_NULL;
  if (!spawned) {
    MPI_Info info;
    MPI_Info_create(&info);
    // They do not inherit mpiexec's binding.
    if (std::getenv("BENCHMARK_PIN")) MPI_Info_set(info, "bind_to", "core");
    MPI_Comm_spawn(argv[0], argv + 1, ranks, info, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
  }
  MPI_Intercomm_merge(others, spawned, &everyone);
  MPI_Comm_disconnect(&others);
  int rank;
  MPI_Comm_rank(everyone, &rank);
  setenv("OMPI_COMM_WORLD_RANK", std::to_string(rank).c_str(), 1);  // For Serve.
}

// MPI ends the job by itself if a call fails.
class Mpi : public Library {
 public:
  Mpi(const Team &team, const std::string &name) {
    if (everyone == MPI_COMM_WORLD) MPI_Init(nullptr, nullptr);
    int size, length;
    MPI_Comm_size(everyone, &size);
    if (size != team.size()) Die("MPI_Init", "the ranks did not find each other");
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &length);
    const std::string version = text;
    report::Fact(name.substr(0, name.find('/')), version.substr(0, version.find_first_of(",\n")));
  }

  ~Mpi() override {
    // Open MPI 5 crashes if it is left to part the two launches.
    if (everyone != MPI_COMM_WORLD) MPI_Comm_free(&everyone);
    MPI_Finalize();
  }

  void *AllocateShareable(size_t bytes) override {
    void *buffer;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &buffer);
    return buffer;
  }

  void Enqueue(const Operation &operation) override {
    if (operation.collective != Collective::kAllReduce) Unsupported("this collective");
    if (Width(operation.type) == 2) Unsupported("this type");
    const MPI_Datatype type = operation.type == Type::kFloat32   ? MPI_FLOAT
                              : operation.type == Type::kFloat64 ? MPI_DOUBLE
                                                                 : MPI_INT32_T;
    MPI_Allreduce(operation.input, operation.output, operation.count, type, MPI_SUM, everyone);
  }
};

}  // namespace

int main(int argc, char **argv) {
  if (const char *ranks = std::getenv("BENCHMARK_SPAWN")) SpawnSecondHost(argv, std::atoi(ranks));
  const auto open = [](Team &team, const std::string &name) {
    return std::make_unique<Mpi>(team, name);
  };
  Serve(argc, argv, open, {{"back_to_back", TimeBackToBack}});
}
