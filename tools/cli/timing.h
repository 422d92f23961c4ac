#ifndef OARLOCK_TOOLS_CLI_TIMING_H_
#define OARLOCK_TOOLS_CLI_TIMING_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace oarlock::cli {

template <class F>
double Seconds(const F& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Calls `work` at least `least` times, and until `seconds` have passed. The times are sorted.
template <class F>
std::vector<double> Repeat(double seconds, size_t least, const F& work) {
  constexpr size_t kMost = 1 << 20;
  std::vector<double> times;
  while (times.size() < least || (seconds > 0 && times.size() < kMost)) {
    seconds -= times.emplace_back(Seconds(work));
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_TIMING_H_
