// Timing helpers for the command line and the benchmarks.

#ifndef OARLOCK_TOOLS_CLI_TIMING_H_
#define OARLOCK_TOOLS_CLI_TIMING_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace oarlock::cli {

// Returns the wall-clock time of one call of `work`.
template <class F>
double Seconds(const F& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Calls `work` at least `least` times, and then until the calls add up to `seconds` or number about
// a million. Returns the time of each call, in ascending order.
template <class F>
std::vector<double> Repeat(double seconds, size_t least, const F& work) {
  constexpr size_t kMaxCalls = 1 << 20;
  std::vector<double> times;
  while (times.size() < least || (seconds > 0 && times.size() < kMaxCalls)) {
    seconds -= times.emplace_back(Seconds(work));
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_TIMING_H_
