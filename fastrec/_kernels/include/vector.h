/* SIMD types and intrinsics for the target instruction set, CPU detection, and OpenMP shims. */
#ifndef FASTREC_VECTOR_H
#define FASTREC_VECTOR_H
#include <string.h>

#if !defined(__GNUC__) || defined(FASTREC_SCALAR)
#define LANES 1
typedef float vec;
typedef double dvec;
typedef int ivec;
typedef unsigned uvec;
#define to_floats(v) ((float)(v))
#define prefetch(address) ((void)0)
static inline int find_lowest_bit(unsigned long long m) { int i = 0; while (!(m >> i & 1)) i++; return i; }
#define count_lanes(mask) (mask)
#else
#ifndef LANES /* A build may set it, to test a width that its CPU lacks. */
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#endif
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef double dvec __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
typedef int ivec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef unsigned uvec __attribute__((vector_size(4 * LANES)));
#define to_floats(v) __builtin_convertvector(v, vec)
/* Without the empty asm, GCC drops the call of a function that does nothing but prefetch. */
#define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
#define find_lowest_bit(mask) __builtin_ctzll(mask)
#define count_lanes(mask) (LANES > 4 ? __builtin_popcount(mask) : (int)(0x4332322132212110ULL >> 4 * ((mask) & 15) & 7))
#endif

#define get_lane(v, i) (((const float *)&(v))[i])
static inline vec splat_float(float x) { vec zero = {0}; return x - zero; }

static inline ivec splat_int(int x) { ivec zero = {0}; return x + zero; }

/* flag_greater sets all bits of the lanes where a > b, and mask_floats zeroes the other lanes. */
#if LANES > 1
#define flag_greater(a, b) ((ivec)((a) > (b)))
#define mask_floats(flags, v) ((vec)((flags) & (ivec)(v)))
#else
#define flag_greater(a, b) (-((a) > (b)))
#define mask_floats(flags, v) ((flags) ? (v) : 0.0f)
#endif

/* The two bfloat16 values in each lane, as floats. */
static inline vec get_low_halves(vec v) { uvec bits; memcpy(&bits, &v, sizeof v); bits <<= 16; memcpy(&v, &bits, sizeof v); return v; }
static inline vec get_high_halves(vec v) { uvec bits; memcpy(&bits, &v, sizeof v); bits &= 0xFFFF0000u; memcpy(&v, &bits, sizeof v); return v; }

/* Transposes LANES vectors in place, by exchanging the off-diagonal blocks of each size s. */
#if LANES > 1
#define LIST_4(f, s, l) f(l, s), f(l + 1, s), f(l + 2, s), f(l + 3, s)
#define LIST_8(f, s, l) LIST_4(f, s, l), LIST_4(f, s, l + 4)
#define LIST_16(f, s, l) LIST_8(f, s, l), LIST_8(f, s, l + 8)
#define JOIN(a, b) a##b
#define LIST(n) JOIN(LIST_, n)
#if defined(__clang__)
#define SHUFFLE(a, b, f, s) __builtin_shufflevector(a, b, LIST(LANES)(f, (s) % LANES, 0))
#else
#define SHUFFLE(a, b, f, s) __builtin_shuffle(a, b, (ivec){LIST(LANES)(f, (s) % LANES, 0)})
#endif
#define UPPER_ROW(l, s) ((l) & (s) ? LANES + (l) - (s) : (l))
#define LOWER_ROW(l, s) ((l) & (s) ? LANES + (l) : (l) + (s))
#define EXCHANGE_BLOCKS(v, s) _Pragma("GCC unroll 16") for (int i = 0; i < LANES; i++) if ((s) < LANES && !(i & (s))) { \
    vec a = v[i], b = v[i + (s)]; v[i] = SHUFFLE(a, b, UPPER_ROW, s); v[i + (s)] = SHUFFLE(a, b, LOWER_ROW, s); }
static inline __attribute__((always_inline)) void transpose_vectors(vec *v) {
    EXCHANGE_BLOCKS(v, 8) EXCHANGE_BLOCKS(v, 4) EXCHANGE_BLOCKS(v, 2) EXCHANGE_BLOCKS(v, 1)
}
#else
#define transpose_vectors(v) ((void)(v))
#endif

/* select_max(a, b) returns b where a is NaN; compare_ge(a, b) returns one bit per lane;
   add_pair_products(s, a, b) adds to each lane the dot product of its int16 pairs in a and b. */
#if defined(__x86_64__) && LANES > 1
#include <immintrin.h>
static inline unsigned flush_denormals(void) { unsigned s = _mm_getcsr(); _mm_setcsr(s | 0x8040); return s; }
#define restore_denormals(state) _mm_setcsr(state)
#else
#define flush_denormals() 0u
#define restore_denormals(state) ((void)(state))
#endif
#if defined(__AVX512F__) && LANES == 16
#define select_max(a, b) _mm512_max_ps(a, b)
#define compare_ge(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ)
#define add_pair_products(s, a, b) ((ivec)_mm512_dpwssd_epi32((__m512i)(s), (__m512i)(a), (__m512i)(b)))
#define reduce_sum(v) _mm512_reduce_add_ps(v)
#define reduce_max(v) _mm512_reduce_max_ps(v)
#elif defined(__x86_64__) && (LANES == 4 || (defined(__AVX2__) && LANES == 8))
#if LANES == 8
#define select_max(a, b) _mm256_max_ps(a, b)
#define compare_ge(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ))
#define add_pair_products(s, a, b) ((s) + (ivec)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define REDUCE_TO_128(op, v) op(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1))
#else
#define select_max(a, b) _mm_max_ps(a, b)
#define compare_ge(a, b) _mm_movemask_ps(_mm_cmpge_ps(a, b))
#define add_pair_products(s, a, b) ((s) + (ivec)_mm_madd_epi16((__m128i)(a), (__m128i)(b)))
#define REDUCE_TO_128(op, v) (v)
#endif
#define RETURN_REDUCED(op, v) __m128 h = REDUCE_TO_128(op, v); h = op(h, _mm_movehl_ps(h, h)); return op(h, _mm_shuffle_ps(h, h, 1))[0]
static inline float reduce_sum(vec v) { RETURN_REDUCED(_mm_add_ps, v); }
static inline float reduce_max(vec v) { RETURN_REDUCED(_mm_max_ps, v); }
#elif defined(__aarch64__) && LANES == 4
#include <arm_neon.h>
static inline vec select_max(vec a, vec b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
static inline unsigned compare_ge(vec a, vec b) { return vaddvq_u32(vcgeq_f32(a, b) & (uint32x4_t){1, 2, 4, 8}); }
static inline ivec add_pair_products(ivec s, ivec a, ivec b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return s + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
#define reduce_sum(v) vaddvq_f32(v)
#define reduce_max(v) vmaxvq_f32(v)
#else
#define FOR_EACH_LANE for (int i = 0; i < LANES; i++)
static inline vec select_max(vec a, vec b) { FOR_EACH_LANE ((float *)&b)[i] = get_lane(a, i) > get_lane(b, i) ? get_lane(a, i) : get_lane(b, i); return b; }
static inline unsigned compare_ge(vec a, vec b) { unsigned m = 0; FOR_EACH_LANE m |= (unsigned)(get_lane(a, i) >= get_lane(b, i)) << i; return m; }
#define LOW_HALF(v) ((((v) & 0xffff) ^ 0x8000) - 0x8000)
static inline ivec add_pair_products(ivec s, ivec a, ivec b) { return s + LOW_HALF(a) * LOW_HALF(b) + (a >> 16) * (b >> 16); }
static inline float reduce_sum(vec v) { float s = 0; FOR_EACH_LANE s += get_lane(v, i); return s; }
static inline float reduce_max(vec v) { float m = get_lane(v, 0); FOR_EACH_LANE m = get_lane(v, i) > m ? get_lane(v, i) : m; return m; }
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define CPU(feature) __builtin_cpu_supports(feature)
#else
#define CPU(feature) 0
#endif
#define cpu_has_avx2() (CPU("avx2") && CPU("fma") && CPU("bmi") && CPU("bmi2"))
#define cpu_has_avx512() (cpu_has_avx2() && CPU("avx512f") && CPU("avx512bw") && CPU("avx512dq") && CPU("avx512vl") && CPU("avx512vnni"))

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#endif
#if defined(_OPENMP) && _OPENMP >= 201511
#define count_bound_processors() (omp_get_num_places() ? omp_get_num_procs() : 0)
#else
#define count_bound_processors() 0
#endif
#ifdef _WIN32
#define pthread_atfork(prepare, parent, child) 0
#else
#include <pthread.h>
#endif
/* libgomp's thread pool can be released before a fork. LLVM's libomp aborts on that call. */
#if defined(_OPENMP) && !defined(__clang__) && __GNUC__ >= 9
#define release_thread_pool() (omp_pause_resource_all(omp_pause_soft) == 0)
#else
#define release_thread_pool() 0
#endif

#endif
