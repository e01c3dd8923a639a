/* Stands in for the search in `bench-watch --parts waits --search`: the same kernels however often it waits,
 * which the real search cannot offer, since small batches cost it more GPU time.
 *
 * For bench-time, `waiter --kernels N [--blocks B] [--turn-seconds S]` launches N kernels of B blocks, and
 * waits after every S seconds of them.
 *
 * Build: nvcc -arch=native -o waiter tools/waiter.cu */
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

__global__ void work(float *out)
{
    float x = threadIdx.x;
    for (int i = 0; i < 4000; i++)
        x = x * 0.999f + 1;
    out[threadIdx.x] = x;
}

int main(int argc, char **argv)
{
    std::map<std::string, std::string> flags = {{"--turn-seconds", "0.02"}, {"--blocks", "4096"}};
    for (int i = 1; i + 1 < argc; i++)
        flags[argv[i]] = argv[i + 1];
    std::ifstream bank(flags["-t"]);
    long kernels = std::count(std::istreambuf_iterator<char>(bank), {}, '\n') / 4 + 1;
    if (flags.count("--kernels"))
        kernels = atol(flags["--kernels"].c_str());
    int blocks = atoi(flags["--blocks"].c_str());

    float *out, kernel_ms = 1e9;
    cudaEvent_t begun, ended;
    cudaMalloc(&out, 256 * sizeof *out);
    cudaEventCreate(&begun);
    cudaEventCreate(&ended);
    for (int i = 0; i < 20; i++) { /* the shortest was not stretched by another process */
        float taken_ms;
        cudaEventRecord(begun);
        work<<<blocks, 256>>>(out);
        cudaEventRecord(ended);
        cudaEventSynchronize(ended);
        cudaEventElapsedTime(&taken_ms, begun, ended);
        kernel_ms = std::min(kernel_ms, taken_ms);
    }

    long in_turn = std::max(1L, (long)(1e3 * atof(flags["--turn-seconds"].c_str()) / kernel_ms));
    auto start = std::chrono::steady_clock::now();
    for (long i = 1; i <= kernels; i++) {
        work<<<blocks, 256>>>(out);
        if (i % in_turn == 0 || i == kernels)
            cudaDeviceSynchronize();
    }
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::ofstream(flags["--times"]) << "{\"gpu_s\": " << 1e-3 * kernel_ms * kernels
                                    << ", \"elapsed_s\": " << elapsed.count() << "}\n";
    return cudaGetLastError() != cudaSuccess;
}
