// The packed format of an integer product's weights, and how it stays exact without VNNI.
//
// There is one matrix for each phase and group, cut into panels. A panel holds, for each quad of
// the depth, one vector for each of its strips. Zeros fill out the last quad and the last strip.
//
// Without VNNI, x86 adds two products of bytes in 16 bits, which saturates if the two weights sum
// to more than 128 in magnitude. Such pairs are known when the weights are packed. So the second
// weight of each becomes 0 in the panel, and moves to the strip's "excess": a list of further
// vectors, each with the quad that it belongs to. The microkernel adds those to the same sums.
//
// The share of vectors with an excess decides the Int8Method. With one scale for the whole tensor,
// most weights are small, and even four products nearly always fit 16 bits, which saves a
// multiplication. If a third of the vectors have an excess, widening all the bytes is faster, and
// needs none. Weights that are not constant are widened too.
//
//   panels | vectors of the excess | column sums | quads of the excess

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_INT8_WEIGHTS_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_INT8_WEIGHTS_H_

#include <memory>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/tuned/quantized/int8_windows.h"

namespace oarlock::internal::kernels::tuned {

class Int8Weights : public std::enable_shared_from_this<Int8Weights> {
 public:
  Int8Weights(Int8Windows windows, const PrepareContext& p, Prepared& prepared);

  // Asks for the weights in this format.
  void WantPacked(Prepared& prepared) const;

  const Int8Windows& windows() const { return windows_; }
  int64_t panel_bytes() const { return vectors_at_; }
  Int8Method method() const { return method_; }
  // Returns text such as "in pairs, 3% excess".
  std::string Description() const;

  // Returns the arguments that locate the panel which starts at `column`.
  Int8Args PanelAt(const std::byte* packed, int64_t phase, int64_t group, int64_t column) const;
  const int32_t* ColumnSums(const std::byte* packed, int64_t phase, int64_t group) const;

 private:
  // Says where one panel lies, in the source and in the packed weights.
  struct Place {
    int64_t source;
    int64_t columns;
    int64_t first_strip;
    int64_t strips;
    int64_t quads;
    int64_t offset;
  };
  Place PlaceOf(int64_t phase, int64_t group, int64_t column) const;
  // Calls `body(place, depth offsets, spare)` for each panel in parallel. `spare` has room for a
  // panel.
  void ForEachPanel(FunctionRef<void(const Place&, std::span<const int64_t>, int8_t*)> body) const;
  void Gather(const std::byte* source, const Place& place, std::span<const int64_t> offsets,
              int8_t* panel) const;
  // Returns, for each strip and one more, how many vectors of excess come before it. The first row
  // is for kPairs, and the second for kFours.
  Tensor CountExcess(const std::byte* source) const;
  void Pack(const std::byte* source, std::byte* packed) const;
  void Unpack(const std::byte* packed, std::byte* source) const;

  Int8Windows windows_;
  std::string format_;
  int64_t lanes_;
  int8_t flip_;
  int64_t strips_;  // Each matrix has so many.
  // These count the vectors of the phases before each, and then those of all.
  std::vector<int64_t> vectors_before_ = {0};
  Int8Method method_;
  std::shared_ptr<const Tensor> counts_;
  const int64_t* excess_before_ = nullptr;  // This is the method's row of the counts.
  int64_t excess_ = 0;
  int64_t vectors_at_;
  int64_t sums_at_;
  int64_t quads_at_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_INT8_WEIGHTS_H_
