// The arithmetic of cpu.go, with a thread for each element of the first argument.
// After a change, run go generate to rebuild kernels.ptx.
//
// A layer has `in` inputs and `out` outputs, and this rank has `samples` rows.

static __device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void forward(double *y, const double *x, const double *w,
                                   int samples, int in, int out, int squash) {
  int at = element(), s = at / out, o = at % out;
  if (at >= samples * out) return;
  double sum = w[in * out + o];
#pragma unroll 1
  for (int i = 0; i < in; i++) sum += x[s * in + i] * w[i * out + o];
  y[at] = squash ? tanh(sum) : sum;
}

extern "C" __global__ void gradient(double *g, const double *x, const double *delta,
                                    int samples, int in, int out) {
  int at = element(), i = at / out, o = at % out;
  if (at >= (in + 1) * out) return;
  double sum = 0;
#pragma unroll 1
  for (int s = 0; s < samples; s++) sum += (i < in ? x[s * in + i] : 1) * delta[s * out + o];
  g[at] = sum;
}

extern "C" __global__ void backward(double *before, const double *delta, const double *w, const double *x,
                                    int samples, int in, int out) {
  int at = element(), s = at / in, i = at % in;
  if (at >= samples * in) return;
  double sum = 0;
#pragma unroll 1
  for (int o = 0; o < out; o++) sum += delta[s * out + o] * w[i * out + o];
  before[at] = sum * (1 - x[at] * x[at]);
}

extern "C" __global__ void combine(double *z, double a, const double *x, double b, const double *y, int count) {
  int at = element();
  if (at < count) z[at] = a * x[at] + b * y[at];
}
