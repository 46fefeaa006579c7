// A copy from one layout to another, as package layout describes them. After a
// change, run go generate to rebuild repack.ptx.

#include <stdint.h>

// A unit is what one thread moves. Its width divides every address and length.
struct Side {
  char *first;
  uint64_t skip, run; // in units; a run of 0 stands for no gaps
  uint64_t rows;
  uint64_t row_stride, plane_stride, lead; // in bytes; lead is from the pattern's start to first
};

struct Job {
  Side dst, src;
  uint64_t units, width;
};

__device__ __forceinline__ char *locate(const Side &side, uint64_t unit, uint64_t width) {
  if (side.run == 0) return side.first + unit * width;
  unit += side.skip;
  const uint64_t row = unit / side.run, plane = row / side.rows;
  return side.first + (plane * side.plane_stride + (row - plane * side.rows) * side.row_stride +
                       (unit - row * side.run) * width - side.lead);
}

template <class Unit> __device__ __forceinline__ void move(char *to, const char *from) {
  *reinterpret_cast<Unit *>(to) = *reinterpret_cast<const Unit *>(from);
}

// Neighbouring threads take neighbouring units, so their accesses merge wherever
// a side has no gap between them.
extern "C" __global__ void repack(const __grid_constant__ Job job) {
  const uint64_t threads = uint64_t(gridDim.x) * blockDim.x;
#pragma unroll 1
  for (uint64_t unit = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; unit < job.units; unit += threads) {
    char *to = locate(job.dst, unit, job.width);
    const char *from = locate(job.src, unit, job.width);
    switch (job.width) {
    case 16: move<uint4>(to, from); break;
    case 8: move<uint64_t>(to, from); break;
    case 4: move<uint32_t>(to, from); break;
    case 2: move<uint16_t>(to, from); break;
    default: move<uint8_t>(to, from);
    }
  }
}
