#include "oarlock/framework/runtime/memory_planner.h"

#include <map>
#include <numeric>
#include <set>

#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

// Hands out offsets in an arena by best fit. Free stretches that touch are merged.
class ArenaAllocator {
 public:
  int64_t Take(int64_t bytes) {
    bytes = AlignUp(bytes);
    if (bytes == 0) return 0;
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Erase(offset);
      if (size > bytes) Insert(offset + bytes, size - bytes);
      return offset;
    }
    const int64_t offset = AbsorbBefore(end_);
    end_ = offset + bytes;
    return offset;
  }

  void Release(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = offset + AlignUp(bytes);
    if (by_offset_.contains(end)) end += Erase(end);
    offset = AbsorbBefore(offset);
    Insert(offset, end - offset);
  }

  int64_t size() const { return end_; }

 private:
  void Insert(int64_t offset, int64_t size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }

  int64_t Erase(int64_t offset) {
    const int64_t size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  // Takes the free stretch that ends at `offset`, if there is one, and returns its start.
  int64_t AbsorbBefore(int64_t offset) {
    const auto after = by_offset_.lower_bound(offset);
    if (after == by_offset_.begin()) return offset;
    const auto [start, size] = *std::prev(after);
    if (start + size != offset) return offset;
    Erase(start);
    return start;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

// Returns, for each storage, the last step that touches it.
std::vector<int> LastUses(const Plan& plan) {
  std::vector<int> last(plan.storages.size(), -1);
  for (int s = 0; s < std::ssize(plan.steps); ++s) {
    for (const int slot : plan.steps[s].inputs) last[plan.slots[slot].storage] = s;
    for (const int slot : plan.steps[s].outputs) last[plan.slots[slot].storage] = s;
  }
  return last;
}

// An output takes over the storage of an input that dies at its step. Working backwards lets a
// whole chain end up in the memory of a graph output.
void GrantAliases(Plan& plan) {
  const std::vector<int> last = LastUses(plan);
  std::vector<int> merged(plan.storages.size());
  std::iota(merged.begin(), merged.end(), 0);
  for (int s = static_cast<int>(plan.steps.size()) - 1; s >= 0; --s) {
    Step& step = plan.steps[s];
    std::set<int> granted;
    for (const auto& [output, input] : step.aliases) {
      const int from = plan.slots[step.inputs[input]].storage;
      const int to = plan.slots[step.outputs[output]].storage;
      const Storage& dying = plan.storages[from];
      if (dying.kind == Storage::Kind::kArena && last[from] == s && merged[from] == from &&
          dying.bytes == plan.storages[to].bytes && !granted.contains(output) &&
          MayOverwrite(plan, step, output, step.inputs[input])) {
        merged[from] = merged[to];
        granted.insert(output);
        step.info.in_place = true;
      }
    }
  }
  for (Slot& slot : plan.slots) slot.storage = merged[slot.storage];
}

}  // namespace

void PlanMemory(Plan& plan) {
  GrantAliases(plan);
  const std::vector<int> last = LastUses(plan);
  std::vector<bool> live(plan.storages.size());
  ArenaAllocator arena;
  for (int s = 0; s < std::ssize(plan.steps); ++s) {
    Step& step = plan.steps[s];
    for (const int slot : step.outputs) {
      const int id = plan.slots[slot].storage;
      Storage& storage = plan.storages[id];
      if (storage.kind != Storage::Kind::kArena || live[id]) continue;
      storage.arena_offset = arena.Take(storage.bytes);
      live[id] = true;
    }
    step.scratch_offset = arena.Take(step.scratch_bytes);
    arena.Release(step.scratch_offset, step.scratch_bytes);
    for (const std::vector<int>* slots : {&step.inputs, &step.outputs}) {
      for (const int slot : *slots) {
        const int id = plan.slots[slot].storage;
        if (!live[id] || last[id] != s) continue;
        arena.Release(plan.storages[id].arena_offset, plan.storages[id].bytes);
        live[id] = false;
      }
    }
  }
  plan.arena_bytes = arena.size();
}

}  // namespace oarlock::internal
