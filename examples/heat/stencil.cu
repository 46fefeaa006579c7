// One time step, with the arithmetic of cpu.go in the same order. After a change,
// run go generate to rebuild stencil.ptx.
//
// u and next hold rows + 2 rows of width values. Only the inside of next is written,
// and *largest is raised to the largest change. Blocks are a line of whole warps.
extern "C" __global__ void stencil(const double *u, double *next, double *largest,
                                   long rows, long width, double alpha) {
  long j = (long)blockIdx.x * blockDim.x + threadIdx.x;
  double mine = 0;
  if (j >= 1 && j < width - 1) {
#pragma unroll 1
    for (long i = 1 + blockIdx.y; i <= rows; i += gridDim.y) {
      long at = i * width + j;
      double change = alpha * (u[at - width] + u[at + width] + u[at - 1] + u[at + 1] - 4 * u[at]);
      next[at] = u[at] + change;
      mine = fmax(mine, fabs(change));
    }
  }

  // One atomic for each warp. Doubles that are not negative order as their bits do.
  for (int lanes = 16; lanes > 0; lanes /= 2)
    mine = fmax(mine, __shfl_down_sync(0xffffffff, mine, lanes));
  if (threadIdx.x % 32 == 0)
    atomicMax((unsigned long long *)largest, (unsigned long long)__double_as_longlong(mine));
}
