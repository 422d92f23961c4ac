// The pieces of attention, which ONNX's ops share with ONNX Runtime's. They are spelt as the
// patterns that fuse them expect. Unless a comment says otherwise, values are [batch, heads, steps,
// size].

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_ATTENTION_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_ATTENTION_H_

#include <limits>
#include <optional>
#include <string>

#include "oarlock/framework/onnx/converters/node.h"

namespace oarlock::internal {

// Adding this to a score makes softmax ignore its key.
inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Takes [batch, steps, heads * size], and MergeHeads gives that back.
Value SplitHeads(ImportedNode& n, Value x, int64_t heads);
Value MergeHeads(ImportedNode& n, Value x);

// Repeats each head of the keys or the values, so that there are `heads`.
Value RepeatHeads(ImportedNode& n, Value x, int64_t heads);

// Returns the products of the queries and the keys, times `scale` or by default over the root of
// their size.
Value AttentionScores(ImportedNode& n, Value queries, Value keys, std::optional<double> scale);
// Bounds the scores smoothly, if the node has a `softcap`.
Value SoftCapped(ImportedNode& n, Value scores);

// Collects what is added to the scores, which are [batch, heads, queries, keys].
class AttentionBias {
 public:
  AttentionBias(ImportedNode& n, Value scores) : n_(n), type_(n.type(scores)) {}

  const std::optional<Value>& value() const { return bias_; }
  void Add(Value term);
  void KeepOnly(Value kept);
  // Query i stands at the key i + offset. These hide the keys that lie further from it than
  // `reach`.
  void LimitAhead(Value offset, int64_t reach);
  void LimitBehind(Value offset, int64_t reach);
  // Returns the scores with the bias.
  Value AddedTo(Value scores) const;

 private:
  Value Distance(Value offset);

  ImportedNode& n_;
  TensorType type_;
  std::optional<Value> bias_;
};

// Treats the first `rotated` values of each head as pairs (a, b), and rotates each pair like a
// complex number. The cosines and the sines are [batch, steps, pairs].
Value RotatePairs(ImportedNode& n, Value x, Value cosines, Value sines, int64_t rotated,
                  bool interleaved);

// Returns a feature of one of ONNX Runtime's attention ops that its converter lacks, or "".
std::string UnsupportedAttentionFeature(const NodeDef& node);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_ATTENTION_H_
