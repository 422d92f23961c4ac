// Assembles the table of Paddle's ops, and implements the helpers that their converters share.

#include "oarlock/framework/paddle/converters/converters.h"

#include <array>
#include <map>

#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal::paddle {
namespace {

using SignatureTable = std::map<std::string, Signature, std::less<>>;

const SignatureTable& TableOf(bool is_legacy) {
  static const std::array<SignatureTable, 2> tables = [] {
    std::array<SignatureTable, 2> made;
    for (const auto family :
         {ArraySignatures, IndexSignatures, MathSignatures, NetworkSignatures, PoolSignatures,
          RecurrentSignatures, ReduceSignatures, ResizeSignatures, ShapeSignatures}) {
      for (const Signature& op : family()) {
        for (const std::string& name : SplitText(op.names, ' ')) made[0].emplace(name, op);
        for (const std::string& name : SplitText(op.legacy_names, ' ')) made[1].emplace(name, op);
      }
    }
    return made;
  }();
  return tables.at(is_legacy ? 1 : 0);
}

}  // namespace

const Signature* FindSignature(std::string_view name, bool is_legacy) {
  const SignatureTable& table = TableOf(is_legacy);
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

std::vector<std::string> SupportedOps(bool is_legacy) {
  std::vector<std::string> names;
  for (const auto& entry : TableOf(is_legacy)) names.push_back(entry.first);
  return names;
}

Value JoinSizes(ImportedNode& n) {
  std::vector<Value> parts = n.given();
  for (Value& part : parts) part = n(Reshape{{-1}}, n.As(DType::kI64, part));
  return n(Concat{}, parts);
}

std::optional<double> ConstantNumber(const ImportedNode& n, size_t input) {
  const Tensor* tensor = n.constant(input);
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  return ToDoubles(*tensor)[0];
}

std::vector<Value> InputsFrom(const ImportedNode& n, size_t first) {
  std::vector<Value> values = {n.in(first)};
  for (size_t i = first + 1; i < n.num_inputs(); ++i) values.push_back(n.in(i));
  return values;
}

Value RoundedAway(ImportedNode& n, Value x) {
  const Value size = n(Abs{}, x);
  const Value is_half = n(Equal{}, n(Sub{}, size, n(Floor{}, size)), n.Like(size, 0.5));
  return n(Where{}, is_half, n(Mul{}, n(Sign{}, x), n(Ceil{}, size)), n(Round{}, x));
}

Value InChannelsFirst(ImportedNode& n, Converter convert) {
  if (!n.Get<std::string>("data_format").ends_with('C') || n.rank() < 3) return convert(n);
  n.Replace(0, MoveAxis(n, n.in(0), -1, 1));
  return MoveAxis(n, convert(n), 1, -1);
}

}  // namespace oarlock::internal::paddle
