#include "oarlock/framework/runtime/memory_planner.h"

#include <algorithm>
#include <bit>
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
std::vector<int> LastUses(const Executable& code) {
  std::vector<int> last(code.storages.size(), -1);
  for (int s = 0; s < std::ssize(code.steps); ++s) {
    for (const int slot : code.steps[s].inputs) last[code.slots[slot].storage] = s;
    for (const int slot : code.steps[s].outputs) last[code.slots[slot].storage] = s;
  }
  return last;
}

bool HasRoom(const Plan& plan, const Plan& previous) {
  const auto unchanged = [&](AnyVariable variable) {
    return plan.binding.Holder(variable) == previous.binding.Holder(variable);
  };
  for (const auto& [desc, room] : previous.arena->tensor_rooms) {
    if (unchanged(desc)) continue;
    const ArenaLayout::Room needed = RoomFor(plan.binding[desc]);
    if (needed.bytes > room.bytes || needed.origin != room.origin) return false;
  }
  return std::ranges::all_of(previous.arena->scratch_rooms, [&](const auto& entry) {
    return unchanged(entry.first) || plan.binding[entry.first].scratch_bytes <= entry.second;
  });
}

// Something small that has outgrown its room, such as the mask of a decoder, will probably grow
// again.
int64_t WithHeadroom(int64_t bytes, int64_t bytes_before) {
  constexpr int64_t kSmall = 256 << 10;
  return bytes > bytes_before && bytes < kSmall ? std::bit_ceil<uint64_t>(bytes) : bytes;
}

}  // namespace

ArenaLayout::Room RoomFor(const TensorDesc& desc) {
  const Extent extent = ExtentOf(desc);
  return {extent.size() * SizeOf(desc.dtype), -extent.begin * SizeOf(desc.dtype)};
}

bool AssumeSameSize(ShapeRecorder& shapes, Variable<TensorDesc> a, Variable<TensorDesc> b) {
  const auto same_size = [](const TensorDesc& x, const TensorDesc& y) {
    return RoomFor(x).bytes == RoomFor(y).bytes;
  };
  return a == b || shapes.Assume(same_size, a, b);
}

bool AssumeMayOverwrite(const Executable& executable, ShapeRecorder& shapes, const Step& step,
                        int output, int storage) {
  // Every input that lies in that storage must allow it, since a second one may be a transposed
  // view of the first.
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const auto allows = [output, i](const PreparedKernel& k) { return MayOverwrite(k, output, i); };
    const Slot& slot = executable.slots[step.inputs[i]];
    if (slot.storage == storage && (slot.offset || !shapes.Assume(allows, step.kernel)))
      return false;
  }
  return true;
}

// Working backwards lets a whole chain end up in the memory of a graph output.
void GrantAliases(Executable& executable, ShapeRecorder& shapes) {
  const std::vector<int> last = LastUses(executable);
  std::vector<int> merged(executable.storages.size());
  std::iota(merged.begin(), merged.end(), 0);
  for (int s = static_cast<int>(executable.steps.size()) - 1; s >= 0; --s) {
    Step& step = executable.steps[s];
    std::set<int> granted;
    for (const auto& [output, input] : shapes[step.kernel].aliases) {
      const int from = executable.slots[step.inputs[input]].storage;
      const int to = executable.slots[step.outputs[output]].storage;
      const Storage& dying = executable.storages[from];
      if (dying.kind == Storage::Kind::kArena && last[from] == s && merged[from] == from &&
          !granted.contains(output) && AssumeMayOverwrite(executable, shapes, step, output, from) &&
          AssumeSameSize(shapes, dying.desc, executable.storages[to].desc)) {
        merged[from] = merged[to];
        granted.insert(output);
        step.in_place = true;
      }
    }
  }
  for (Slot& slot : executable.slots) slot.storage = merged[slot.storage];
}

std::shared_ptr<const ArenaLayout> LayOutArena(const Plan& plan, const Plan* previous) {
  if (previous != nullptr && HasRoom(plan, *previous)) return previous->arena;
  const Executable& code = *plan.executable;
  const Binding& before = previous != nullptr ? previous->binding : plan.binding;
  auto layout = std::make_shared<ArenaLayout>();
  layout->storages.resize(code.storages.size());
  layout->scratch.resize(code.steps.size());
  std::set<int> has_room;  // These are the variables whose room has been noted.

  const std::vector<int> last = LastUses(code);
  // For each storage that is live, this has where it starts and how large it is.
  std::vector<std::optional<std::pair<int64_t, int64_t>>> live(code.storages.size());
  ArenaAllocator arena;
  for (int s = 0; s < std::ssize(code.steps); ++s) {
    const Step& step = code.steps[s];
    for (const int slot : step.outputs) {
      const int id = code.slots[slot].storage;
      const Storage& storage = code.storages[id];
      if (storage.kind != Storage::Kind::kArena || live[id]) continue;
      ArenaLayout::Room room = RoomFor(plan.binding[storage.desc]);
      room.bytes = WithHeadroom(room.bytes, RoomFor(before[storage.desc]).bytes);
      if (storage.desc.varies && has_room.insert(storage.desc.id).second)
        layout->tensor_rooms.emplace_back(storage.desc, room);
      layout->storages[id] =
          live[id].emplace(arena.Take(room.bytes), room.bytes).first + room.origin;
    }
    const int64_t scratch =
        WithHeadroom(plan.binding[step.kernel].scratch_bytes, before[step.kernel].scratch_bytes);
    if (step.kernel.varies && has_room.insert(step.kernel.id).second)
      layout->scratch_rooms.emplace_back(step.kernel, scratch);
    layout->scratch[s] = arena.Take(scratch);
    arena.Release(layout->scratch[s], scratch);
    for (const std::vector<int>* slots : {&step.inputs, &step.outputs}) {
      for (const int slot : *slots) {
        const int id = code.slots[slot].storage;
        if (last[id] != s) continue;
        if (const auto taken = std::exchange(live[id], std::nullopt))
          arena.Release(taken->first, taken->second);
      }
    }
  }
  layout->bytes = arena.size();
  return layout;
}

}  // namespace oarlock::internal
