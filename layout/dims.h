// Dims, the fixed-capacity integer list that holds shapes, and functions on shapes and axes.

#ifndef OARLOCK_LAYOUT_DIMS_H_
#define OARLOCK_LAYOUT_DIMS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>

#include "oarlock/platform/error.h"

namespace oarlock {

// The highest rank that a tensor may have.
inline constexpr int kMaxRank = 12;

// A list of up to kMaxRank integers that never allocates. It holds a shape, strides, an index or a
// list of axes.
class Dims {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.end()) {}
  template <std::input_iterator Iterator>
  Dims(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  static Dims Filled(int size, int64_t value);
  // Returns 0, 1, ..., size - 1.
  static Dims Iota(int size);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  int64_t operator[](int64_t i) const { return values_[i]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }

  // Throws kUnsupported if the list already has kMaxRank values.
  void push_back(int64_t value);
  // Returns the values at positions [first, last).
  Dims Slice(int first, int last) const { return {begin() + first, begin() + last}; }
  bool Contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

// Formats dims as "[2,3]".
std::string ToString(const Dims& dims);

// Returns the product of the dims. Throws if one is negative, or if the product is too large for
// any memory, so it is also called just to validate a shape.
int64_t NumElements(const Dims& dims);

// Returns `axis` as a value in [0, rank), counting a negative one from the end. Throws if it is out
// of range.
int NormalizeAxis(int64_t axis, int rank);

namespace internal {

// The limit on element counts, strides and offsets. It is low enough that converting one to bytes
// cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 52;

// Applies NormalizeAxis to each axis. Throws if an axis is listed twice.
Dims NormalizeAxes(const Dims& axes, int rank);

// Returns the list whose element i is values[order[i]].
Dims Permute(const Dims& values, const Dims& order);

// Returns the permutation that undoes `order`.
Dims Inverse(const Dims& order);

// Returns `order` with `axis` moved to the end, or unchanged if it does not contain `axis`.
Dims MoveToEnd(Dims order, int64_t axis);

Dims Concatenate(Dims front, const Dims& back);

// Advances `index` to the next position within `dims` in row-major order. After the last position
// it resets `index` to zeros and returns false.
bool NextIndex(const Dims& dims, Dims& index);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_LAYOUT_DIMS_H_
