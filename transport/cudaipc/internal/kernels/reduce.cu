// Element-wise reductions of many buffers into many buffers, with the arithmetic
// that elem.Op documents. After a change, run go generate to rebuild reduce.ptx.
//
// Loops are not unrolled, because every program's first run compiles the PTX.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>

constexpr int max_buffers = 64;
constexpr int pack_bytes = 16;

// The elements are a head, then whole packs that are aligned in every buffer,
// then a tail. Buffers that share no alignment have no packs, and neither do Locs.
struct Job {
  uint64_t count, head, packs;
  uint32_t dst_count, src_count;
  void *dsts[max_buffers];
  const void *srcs[max_buffers];
};

template <class T> struct Complex { T re, im; };

// A Loc is any elem.Loc, whose Value is the low bytes of value.
struct Loc {
  uint64_t value;
  int64_t index;
};

// Accumulator<T> is the type that T is folded in.
template <class T> struct AccumulatorOf { using type = T; };
template <> struct AccumulatorOf<__half> { using type = float; };
template <> struct AccumulatorOf<__nv_bfloat16> { using type = float; };
template <class T> using Accumulator = typename AccumulatorOf<T>::type;

struct Sum {
  template <class T> static __device__ T apply(T a, T b) { return a + b; }
};

struct Avg : Sum {
  // The reciprocal of a power of two is exact, so there a multiplication gives the same bits sooner.
  template <class T, int lanes> static __device__ void divide(T (&total)[lanes], uint32_t n) {
    if (n & (n - 1)) {
      for (T &lane : total) lane /= T(n);
    } else {
      const T reciprocal = __uint_as_float((128 - __ffs(n)) << 23);
      for (T &lane : total) lane *= reciprocal;
    }
  }
};

struct Prod {
  // 1u keeps narrow integers from being promoted to int, which must not overflow.
  template <class T> static __device__ T apply(T a, T b) { return 1u * a * b; }

  // Go multiplies complex64 in float64 too.
  template <class T> static __device__ Complex<T> apply(Complex<T> a, Complex<T> b) {
    return {T(double(a.re) * b.re - double(a.im) * b.im), T(double(a.re) * b.im + double(a.im) * b.re)};
  }
};

// The GPU's min and max put -0 below +0, as Go's do, but pass over a NaN.
struct Min {
  template <class T> static __device__ T apply(T a, T b) { return a != a || b != b ? a + b : min(a, b); }
};

struct Max {
  template <class T> static __device__ T apply(T a, T b) { return a != a || b != b ? a + b : max(a, b); }
};

struct And {
  template <class T> static __device__ T apply(T a, T b) { return a & b; }
};

struct Or {
  template <class T> static __device__ T apply(T a, T b) { return a | b; }
};

struct Xor {
  template <class T> static __device__ T apply(T a, T b) { return a ^ b; }
};

// A key rises with a Value of type V, or falls if flip is all ones. A NaN's is the least either way.
template <class V> __device__ int64_t key(uint64_t value, int64_t flip) {
  const int64_t bits = value << (64 - 8 * sizeof(V));
  if (!std::is_floating_point_v<V>) return bits ^ flip;
  const int64_t infinity = sizeof(V) == 4 ? 0xffll << 55 : 0x7ffll << 52;
  return (bits & INT64_MAX) > infinity ? INT64_MIN : bits ^ (bits >> 63 & INT64_MAX) ^ flip;
}

template <class V, int64_t flip> struct Pick {
  static __device__ Loc apply(Loc a, Loc b) {
    const int64_t x = key<V>(a.value, flip), y = key<V>(b.value, flip);
    return (x != y ? x < y : a.index != b.index ? a.index < b.index : a.value < b.value) ? a : b;
  }
};

template <class V> using MinLoc = Pick<V, 0>;
template <class V> using MaxLoc = Pick<V, -1>;

// Elements move one at a time, or a pack at a time.
template <class T> struct Single {
  T lane[1];
  static __device__ Single load(const T *from) { return {*from}; }
  __device__ void store(T *to) const { *to = lane[0]; }
};

template <class T> struct alignas(pack_bytes) Pack {
  T lane[pack_bytes / sizeof(T)];
  static __device__ Pack load(const T *from) { return *reinterpret_cast<const Pack *>(from); }
  __device__ void store(T *to) const {
    uint4 bits;
    memcpy(&bits, lane, sizeof bits);
    __stwb(reinterpret_cast<uint4 *>(to), bits); // the compiler splits a plain store into lanes
  }
};

// Reduces the unit that starts at element first. It reads every source before it
// writes, which is what lets a destination be a source.
template <class Op, class T, class Unit> __device__ __forceinline__ void fold(const Job &job, uint64_t first) {
  constexpr int lanes = sizeof(Unit) / sizeof(T);
  Unit unit = Unit::load(static_cast<const T *>(job.srcs[0]) + first);
  Accumulator<T> total[lanes];
  for (int i = 0; i < lanes; i++) total[i] = unit.lane[i];
#pragma unroll 1
  for (uint32_t s = 1; s < job.src_count; s++) {
    unit = Unit::load(static_cast<const T *>(job.srcs[s]) + first);
    for (int i = 0; i < lanes; i++) total[i] = Op::apply(total[i], Accumulator<T>(unit.lane[i]));
  }
  if constexpr (std::is_same_v<Op, Avg>) Avg::divide(total, job.src_count);
  for (int i = 0; i < lanes; i++) unit.lane[i] = total[i];
#pragma unroll 1
  for (uint32_t d = 0; d < job.dst_count; d++) unit.store(static_cast<T *>(job.dsts[d]) + first);
}

template <class Op, class T> __device__ __forceinline__ void reduce(const Job &job) {
  constexpr int lanes = pack_bytes / sizeof(T);
  const uint64_t thread = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const uint64_t threads = uint64_t(gridDim.x) * blockDim.x;
  const uint64_t packed = job.packs * lanes;
  if constexpr (!std::is_same_v<T, Loc>) {
#pragma unroll 1
    for (uint64_t i = thread; i < job.packs; i += threads) {
      fold<Op, T, Pack<T>>(job, job.head + i * lanes);
    }
  }
#pragma unroll 1
  for (uint64_t i = thread; i < job.count - packed; i += threads) {
    fold<Op, T, Single<T>>(job, i < job.head ? i : i + packed);
  }
}

// A kernel is named after its elem.Op and elem.Type. Pairs that are left out
// share another pair's kernel: see kernelFor in job.go.
#define KERNEL(Op, name, T) \
  extern "C" __global__ void Op##_##name(const __grid_constant__ Job job) { reduce<Op, T>(job); }

#define SIGNED(Op)            \
  KERNEL(Op, int8, int8_t)    \
  KERNEL(Op, int16, int16_t)  \
  KERNEL(Op, int32, int32_t)  \
  KERNEL(Op, int64, int64_t)

#define UNSIGNED(Op)            \
  KERNEL(Op, uint8, uint8_t)    \
  KERNEL(Op, uint16, uint16_t)  \
  KERNEL(Op, uint32, uint32_t)  \
  KERNEL(Op, uint64, uint64_t)

#define FLOATS(Op)                    \
  KERNEL(Op, float16, __half)         \
  KERNEL(Op, bfloat16, __nv_bfloat16) \
  KERNEL(Op, float32, float)          \
  KERNEL(Op, float64, double)

// These are named after the type of the Value.
#define LOC_KERNEL(Op, name, V) \
  extern "C" __global__ void Op##_##name(const __grid_constant__ Job job) { reduce<Op<V>, Loc>(job); }

#define LOCS(Op)                 \
  LOC_KERNEL(Op, int32, int32_t) \
  LOC_KERNEL(Op, int64, int64_t) \
  LOC_KERNEL(Op, float32, float) \
  LOC_KERNEL(Op, float64, double)

UNSIGNED(Sum) FLOATS(Sum)
FLOATS(Avg)
UNSIGNED(Prod) FLOATS(Prod)
KERNEL(Prod, complex64, Complex<float>)
KERNEL(Prod, complex128, Complex<double>)
SIGNED(Min) UNSIGNED(Min) FLOATS(Min)
SIGNED(Max) UNSIGNED(Max) FLOATS(Max)
KERNEL(And, uint8, uint8_t)
KERNEL(Or, uint8, uint8_t)
KERNEL(Xor, uint8, uint8_t)
LOCS(MinLoc) LOCS(MaxLoc)
