# Builds $(OUT)/libcuda.so.1. KERNELS=probe leaves out dfccl's kernel.

ROOT := ../..
OUT ?= $(ROOT)/build/emulator
KERNELS ?= probe daemon

CXXFLAGS ?= -O2 -g1
FLAGS := -std=c++23 -Wall -Wextra -fPIC -pthread -fvisibility=hidden -fcf-protection=none -MMD -MP
# A misaligned access faults on a GPU, so it must not pass here.
SANITIZE := -fsanitize=alignment -fno-sanitize-recover=alignment

LAYOUT := $(ROOT)/build/include/layout.h
OBJECTS := $(patsubst %.cc,$(OUT)/%.o,$(wildcard *.cc)) $(KERNELS:%=$(OUT)/kernels/%.o)

# Renamed into place, so that a process which has the old library loaded keeps it.
$(OUT)/libcuda.so.1: $(OBJECTS)
	$(CXX) -shared -pthread $(SANITIZE) -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,defs,-z,nodelete \
		$^ -o $@.new
	mv $@.new $@

$(OUT)/%.o: %.cc Makefile
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) $(CXXFLAGS) -c $< -o $@

$(OUT)/kernels/%.o: FLAGS += -Ikernels -I$(ROOT)/cuda -I$(dir $(LAYOUT)) $(SANITIZE) \
	-mf16c -ffp-contract=off -fno-strict-aliasing -Wno-unknown-pragmas
$(OUT)/kernels/daemon.o: $(LAYOUT)

# Generated every time, but left untouched if it has not changed.
$(LAYOUT): FORCE
	@mkdir -p $(@D) $(OUT)
	@cd $(ROOT) && go run ./gocore/cmd/layout > $(abspath $(OUT))/layout.new
	@cmp -s $(OUT)/layout.new $@ || cp $(OUT)/layout.new $@

.PHONY: FORCE

-include $(OBJECTS:.o=.d)
