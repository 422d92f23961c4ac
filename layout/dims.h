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

inline constexpr int kMaxRank = 12;

// Up to kMaxRank integers held inline: a shape, strides, an index or a list of axes.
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
  // 0, 1, ..., size - 1.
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

  // Throws kUnsupported past kMaxRank.
  void push_back(int64_t value);
  // The values from `first` up to, but without, `last`.
  Dims Slice(int first, int last) const { return {begin() + first, begin() + last}; }
  bool Contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

// "[2,3]".
std::string ToString(const Dims& dims);

// The product. Throws for a negative dim, and for dims that no memory could hold.
int64_t NumElements(const Dims& dims);

// Counts a negative axis from the end. Throws if it is out of range.
int NormalizeAxis(int64_t axis, int rank);

namespace internal {

// No count, stride or offset passes this, which leaves room to turn one into bytes.
inline constexpr int64_t kMaxElements = int64_t{1} << 52;

// NormalizeAxis on each. Throws if an axis comes twice.
Dims NormalizeAxes(const Dims& axes, int rank);

// result[i] = values[order[i]].
Dims Permute(const Dims& values, const Dims& order);

// The order that undoes `order`.
Dims Inverse(const Dims& order);

Dims Concatenate(Dims front, const Dims& back);

// Steps `index` through `dims` in row-major order. Returns false when it wraps round.
bool NextIndex(const Dims& dims, Dims& index);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_LAYOUT_DIMS_H_
