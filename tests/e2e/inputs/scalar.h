/* Both C and OpenCL C, so that the host's compiler gives the expected results. */

__attribute__((noinline)) static long mixed(int a, unsigned b) {
    long wide = (long)a * b - (a >> 3) + (b >> 5);
    switch (a % 4) {
    case 0: return wide / 7;
    case 1: return wide % 1001 + (signed char)a;
    case 2: return wide ^ (unsigned short)(b % (a | 1u));
    default: return a < 0 ? -wide : (long)(a * 0.25f);
    }
}

__attribute__((noinline)) static int is_prime(unsigned n) {
    for (unsigned divisor = 2; divisor * divisor <= n; divisor++)
        if (n % divisor == 0) return 0;
    return 1;
}

static unsigned primes_below(unsigned limit) {
    unsigned count = 0;
    for (unsigned n = 2; n < limit; n++) count += is_prime(n);
    return count;
}
