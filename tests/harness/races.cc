#include "oarlock/tests/harness/races.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>

#include "oarlock/platform/buffer.h"

namespace oarlock::test::internal {

using namespace oarlock::internal;

RecordedCall::RecordedCall(const Contract& contract, ExecutionContext& real)
    : op_(*real.frame().op), run_(contract.run), threads_{CurrentThreads()}, frame_{.op = &op_} {
  const auto place = [&](const TensorDesc& desc) -> const Guarded& {
    return memory_.emplace_back(desc, std::byte{0}, GuardSide::kPageBefore, kAlignment);
  };
  for (int i = 0; i < real.num_outputs(); ++i)
    frame_.outputs.push_back(place(real.output(i).desc()).tensor());
  for (int i = 0; i < real.num_inputs(); ++i) {
    place(real.input(i).desc()).Fill(real.input(i));
    frame_.inputs.push_back(memory_.back().tensor());
  }
  frame_.scratch = place({{DType::kU8, {contract.scratch_bytes}}, Layout({1})}).start();
  Run();
  for (const Tensor& output : frame_.outputs) {
    expected_.push_back(Tensor::Empty(output.dtype(), output.dims(), output.layout()));
    memory_[expected_.size() - 1].CopyOut(expected_.back());
  }
}

void RecordedCall::Run() {
  const ThreadScope threads(threads_);
  ExecutionContext context(frame_);
  run_(context);
}

bool RecordedCall::GaveTheSame() const {
  for (size_t i = 0; i < expected_.size(); ++i) {
    if (!memory_[i].Equals(expected_[i])) return false;
  }
  return true;
}

std::string RecordedCall::FindInterference(RecordedCall& other) {
  // A context's state lasts from one call to the next, so each call gets that of the other.
  std::swap(frame_.state, other.frame_.state);
  Run();
  other.Run();
  if (!GaveTheSame() || !other.GaveTheSame())
    return "its result depends on what it kept from an earlier call";

  // Holding one call just before it writes its result exposes a shared buffer every time.
  constexpr const char* kRace = "its result changes when two threads run it at once";
  memory_[0].Interleave([&] { Run(); }, [&] { other.Run(); });
  if (!GaveTheSame() || !other.GaveTheSame()) return kRace;

  // What is shared only for a moment, such as a sum, shows when the two run side by side.
  constexpr std::chrono::microseconds kDuration{1000};
  std::atomic<int> started = 0;
  const auto repeat = [&](RecordedCall& call) {
    for (++started; started < 2;) std::this_thread::yield();
    const auto end = std::chrono::steady_clock::now() + kDuration;
    do {
      call.Run();
    } while (call.GaveTheSame() && std::chrono::steady_clock::now() < end);
  };
  std::future<void> beside = std::async(std::launch::async, repeat, std::ref(other));
  repeat(*this);
  beside.get();
  return GaveTheSame() && other.GaveTheSame() ? "" : kRace;
}

}  // namespace oarlock::test::internal
