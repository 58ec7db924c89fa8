// A rank that times dfccl on host memory.
#include "modes.h"

int main(int argc, char **argv) {
  Serve(argc, argv, OpenDfccl, {{"back_to_back", TimeBackToBack}});
}
