// Shares a GPU as a server would. Sixteen threads run one model at random shapes, while another
// allocates, frees and synchronises through the CUDA runtime. No call on either side may fail,
// every output must equal that of a lone direct run bit for bit, and memory must stay flat.
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "bench/sample_run.h"

namespace hvm::bench {
namespace {

constexpr int kThreads = 16;
// More than an executor keeps graphs for, so that graphs are made and dropped to the end.
constexpr int kCases = 192;
// Only some threads trim, lest that hide a leak.
constexpr int kRunsForEachTrim = 500;
constexpr int kSamples = 12;
constexpr int64_t kMiB = 1 << 20;
// Of the runs and the runtime's allocation that a sample happens to catch.
constexpr int64_t kNoise = 24 * kMiB;

struct Range {
  std::string name;
  int64_t least = 0;
  int64_t most = 0;
};

struct Case {
  std::string dims;
  Tensors on_host;
  Tensors on_device;
  std::string expected;
};

// What the threads have done, and how often each thing went wrong.
class Tally {
 public:
  void Complain(const std::string& what) {
    const std::scoped_lock lock(mutex_);
    ++complaints_[what];
  }

  bool Report() const {
    for (const auto& [what, count] : complaints_) std::cout << count << " x " << what << '\n';
    std::cout << runs << " runs, " << runtime_rounds << " rounds of runtime calls, "
              << (complaints_.empty() ? "no error, all equal, memory flat\n" : "FAILED\n");
    return complaints_.empty();
  }

  std::atomic<int64_t> runs = 0;
  std::atomic<int64_t> runtime_rounds = 0;
  std::array<std::atomic<int64_t>, kThreads> held_bytes = {};

 private:
  std::mutex mutex_;
  std::map<std::string, int64_t> complaints_;
};

Range ParseRange(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::ByAnyChar("=:"));
  Range range = {parts[0]};
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &range.least) ||
      !absl::SimpleAtoi(parts[2], &range.most) || range.least > range.most) {
    throw Error(HVM_ERROR_INVALID_ARGUMENT, "'" + text + "' is not NAME=MIN:MAX");
  }
  return range;
}

std::vector<Case> DrawCases(const Model& model, const std::vector<Range>& ranges) {
  std::vector<Case> cases;
  Executor lone(model, {.graphs = false});
  for (unsigned seed = 0; seed < kCases; ++seed) {
    std::mt19937 random(seed);
    std::string dims;
    for (const auto& [name, least, most] : ranges) {
      absl::StrAppend(&dims, name, "=", std::uniform_int_distribution(least, most)(random), ",");
    }
    Case& next = cases.emplace_back(Case{dims, SampleInputs(model, dims, seed, HVM_HOST),
                                         SampleInputs(model, dims, seed, HVM_DEVICE)});
    next.expected = Contents(model, lone.Run(next.on_host.views()).views());
  }
  return cases;
}

void RunAtRandom(const std::stop_token& stop, const Model& model, const std::vector<Case>& cases,
                 int thread, Tally& tally) {
  std::mt19937 random(thread);
  Executor executor(model, {.threads = 1});
  while (!stop.stop_requested()) {
    const Case& next = cases[random() % cases.size()];
    try {
      if (thread % 4 == 0 && random() % kRunsForEachTrim == 0) executor.Trim();
      const Tensors outputs = random() % 2 == 0 ? executor.Run(next.on_device.views(), HVM_DEVICE)
                                                : executor.Run(next.on_host.views(), HVM_HOST);
      if (Contents(model, outputs.views()) != next.expected) {
        tally.Complain("a wrong result at " + next.dims);
      }
    } catch (const Error& error) {
      tally.Complain(error.what());
    }
    tally.held_bytes[thread] = executor.held_bytes();
    ++tally.runs;
  }
}

// The calls without a stream use the legacy one, which waits for every blocking stream.
void UseRuntime(const std::stop_token& stop, Tally& tally) {
  const auto check = [&](const char* call, cudaError_t result) {
    if (result != cudaSuccess) tally.Complain(absl::StrCat(call, ": ", cudaGetErrorName(result)));
  };
  std::mt19937 random(kThreads);
  while (!stop.stop_requested()) {
    const size_t bytes = 1 + random() % (16 * kMiB);
    const auto pattern = static_cast<unsigned char>(random());
    void* memory = nullptr;
    unsigned char last = ~pattern;
    check("cudaMalloc", cudaMalloc(&memory, bytes));
    check("cudaMemset", cudaMemset(memory, pattern, bytes));
    check("cudaDeviceSynchronize", cudaDeviceSynchronize());
    check("cudaMemcpy",
          cudaMemcpy(&last, static_cast<char*>(memory) + bytes - 1, 1, cudaMemcpyDeviceToHost));
    if (last != pattern) tally.Complain("the runtime's memory was overwritten");
    check("cudaFree", cudaFree(memory));
    ++tally.runtime_rounds;
  }
}

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// Other processes count too.
int64_t GpuBytesInUse() {
  size_t free = 0;
  size_t total = 0;
  return cudaMemGetInfo(&free, &total) == cudaSuccess ? static_cast<int64_t>(total - free) : 0;
}

struct Gauge {
  const char* name;
  std::function<int64_t()> read;
  bool is_judged = true;
  std::vector<int64_t> samples;

  // The first third of the time is left for the caches to fill.
  bool IsFlat() const {
    const auto last_third = samples.end() - kSamples / 3;
    const int64_t before = *std::max_element(last_third - kSamples / 3, last_third);
    const int64_t after = *std::max_element(last_third, samples.end());
    return after <= before + kNoise;
  }
};

bool Soak(const Model& model, std::chrono::duration<double> time, const std::vector<Range>& ranges,
          bool is_alone) {
  const std::vector<Case> cases = DrawCases(model, ranges);
  Tally tally;
  const auto held = [&] {
    return std::accumulate(tally.held_bytes.begin(), tally.held_bytes.end(), int64_t{0});
  };
  std::array gauges = {Gauge{"resident", ResidentBytes}, Gauge{"held by executors", held},
                       Gauge{"in use on the GPU", GpuBytesInUse, is_alone}};
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread](const std::stop_token& stop) {
        RunAtRandom(stop, model, cases, thread, tally);
      });
    }
    if (model.device() != "cpu") threads.emplace_back(UseRuntime, std::ref(tally));
    for (int sample = 1; sample <= kSamples; ++sample) {
      std::this_thread::sleep_for(time / kSamples);
      std::cout << tally.runs << " runs";
      for (Gauge& gauge : gauges) {
        std::cout << ", " << gauge.samples.emplace_back(gauge.read()) / kMiB << " MiB "
                  << gauge.name;
      }
      std::cout << '\n' << std::flush;
    }
    for (std::jthread& thread : threads) thread.request_stop();
  }
  for (const Gauge& gauge : gauges) {
    if (gauge.is_judged && !gauge.IsFlat())
      tally.Complain(absl::StrCat("growing memory ", gauge.name));
  }
  return tally.Report();
}

}  // namespace
}  // namespace hvm::bench

int main(int argc, char** argv) {
  double seconds = 0;
  if (argc < 3 || !absl::SimpleAtod(argv[2], &seconds)) {
    std::cerr << "usage: shared_gpu MODEL.hvm SECONDS [--alone] [NAME=MIN:MAX]...\n"
                 "--alone: no other process uses the GPU, so its own count must be flat too\n";
    return 2;
  }
  try {
    std::vector<hvm::bench::Range> ranges;
    const bool is_alone = argc > 3 && std::string(argv[3]) == "--alone";
    for (int i = is_alone ? 4 : 3; i < argc; ++i) ranges.push_back(hvm::bench::ParseRange(argv[i]));
    const hvm::Model model(argv[1]);
    return hvm::bench::Soak(model, std::chrono::duration<double>(seconds), ranges, is_alone) ? 0
                                                                                             : 1;
  } catch (const hvm::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
