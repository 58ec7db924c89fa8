// A rank that times an MPI's all-reduce on host memory.
#include <mpi.h>

#include "modes.h"

namespace {

// MPI ends the job by itself if a call fails.
class Mpi : public Library {
 public:
  Mpi(const Team &team, const std::string &name) {
    MPI_Init(nullptr, nullptr);
    int size, length;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != team.size()) Die("MPI_Init", "the ranks did not find each other");
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &length);
    const std::string version = text;
    report::Fact(name.substr(0, name.find('/')), version.substr(0, version.find_first_of(",\n")));
  }

  ~Mpi() override { MPI_Finalize(); }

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
    MPI_Allreduce(operation.input, operation.output, operation.count, type, MPI_SUM,
                  MPI_COMM_WORLD);
  }
};

}  // namespace

int main(int argc, char **argv) {
  const auto open = [](Team &team, const std::string &name) {
    return std::make_unique<Mpi>(team, name);
  };
  Serve(argc, argv, open, {{"back_to_back", TimeBackToBack}});
}
