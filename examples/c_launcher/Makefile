# A C++ program that uses a generated kernel:  make && ./transpose
#
# Only the rule for transpose.cu needs tensor-layouts. A project may commit that file instead.

NVCC ?= nvcc
ARCH ?= sm_90
TENSOR_LAYOUTS ?= tensor-layouts

# NVIDIA's wheels keep their libraries in lib/, and nvcc looks in lib64/.
LIBRARIES = $$(dirname "$$(command -v "$(NVCC)")")/../lib

transpose: main.cpp transpose.cu
	"$(NVCC)" -std=c++17 -arch=$(ARCH) -L"$(LIBRARIES)" $^ -o $@

transpose.cu:
	$(TENSOR_LAYOUTS) kernel "(M,N):(N,1)" "(M,N):(1,M)" --dtype uint32 \
		--arch $(ARCH) --name transpose --launcher --output $@

.PHONY: clean
clean:
	rm -f transpose transpose.cu
