// OpenMP offload, compiled just in time and ahead of time.
// build jit: -O2 -fiopenmp -fopenmp-targets=spir64
// build aot: -O1 -fiopenmp -fopenmp-targets=spir64_gen -Xopenmp-target-backend -device+pvc
#include "../case.h"

#include <cmath>
#include <complex>
#include <omp.h>
#include <vector>

#pragma omp declare target
int weights[4] = {1, 2, 3, 4};
static double weighted(int i) { return weights[i % 4] * std::sqrt(double(i) * i); }
#pragma omp end declare target

CASE(maps_reductions_and_variables, "build=jit", "build=aot") {
    std::vector<double> values(1000);
    double *x = values.data(), sum = 0, expected = 0;
    int is_on_host = 1, largest = 0;
#pragma omp target map(from : is_on_host)
    is_on_host = omp_is_initial_device();
    EQUAL(is_on_host, 0);

    weights[3] = 10;
#pragma omp target update to(weights)
#pragma omp target data map(from : x[0 : 1000])
    {
#pragma omp target teams distribute parallel for
        for (int i = 0; i < 1000; i++) x[i] = weighted(i);
#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(max : largest)
        for (int i = 0; i < 1000; i++) sum += x[i], largest = x[i] > largest ? x[i] : largest;
    }
    for (int i = 0; i < 1000; i++) EQUAL(x[i], weighted(i)), expected += x[i];
    EQUAL(sum, expected);
    EQUAL(largest, 9990);
}

CASE(complex_functions, "build=jit", "build=aot") {
    std::complex<double> results[64];
#pragma omp target teams distribute parallel for map(from : results)
    for (int i = 0; i < 64; i++) {
        const std::complex<double> z(i / 16., 1);
        results[i] = std::exp(z) / z;
    }
    for (int i = 0; i < 64; i++) {
        const std::complex<double> z(i / 16., 1);
        CHECK(std::abs(results[i] - std::exp(z) / z) < 1e-12);
    }
}

CASE(teams_atomics_and_each_tile, "build=jit on=aurora", "build=aot on=aurora") {
    EQUAL(omp_get_num_devices(), 12);
    for (int device : {0, 11}) {
        int *bins = static_cast<int *>(omp_target_alloc(8 * sizeof(int), device)), counts[8] = {};
        EQUAL(omp_target_memcpy(bins, counts, sizeof counts, 0, 0, device, omp_get_initial_device()), 0);
#pragma omp target teams distribute num_teams(4) is_device_ptr(bins) device(device)
        for (int row = 0; row < 16; row++) {
            int first = row * 50;
#pragma omp parallel for
            for (int i = first; i < first + 50; i++) {
#pragma omp atomic
                bins[i % 8]++;
            }
        }
        EQUAL(omp_target_memcpy(counts, bins, sizeof counts, 0, 0, omp_get_initial_device(), device), 0);
        for (int count : counts) EQUAL(count, 100);
        omp_target_free(bins, device);
    }
}
