// A rank that times dfccl and NCCL on a GPU.
#include "gpu.h"
#include "modes.h"

int main(int argc, char **argv) {
  const auto open = [](Team &team, const std::string &name) {
    return name == "dfccl" || name == "in-order" ? OpenDfccl(team, name) : OpenNccl(team, name);
  };
  Serve(argc, argv, open,
        {{"back_to_back", TimeBackToBack},
         {"polled", TimePolled},
         {"late", TimeLate},
         {"gradients", TimeGradients},
         {"floors", MeasureFloors},
         {"costs", MeasureCosts}});
}
