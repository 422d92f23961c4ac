// Implements Split, Stack and AddN.

#include "oarlock/framework/ops/tensor/lists.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock {
namespace {

void RequireOneType(const Inputs& in) {
  for (int i = 1; i < in.size(); ++i)
    OARLOCK_ENFORCE(in[i] == in[0], "input ", i, " is ", in[i], ", but input 0 is ", in[0]);
}

}  // namespace

void Split::Attributes(AttributeVisitor& v) {
  v("axis", axis);
  v("num", num);
  v("sections", sections);
}

std::pair<std::string_view, Arity> Split::signature() const {
  // Infer reports a number out of range, since this may not throw.
  constexpr int64_t kMaxParts = 1 << 16;
  const int64_t parts = sections.empty() ? num : std::ssize(sections);
  return {kName, {1, 1, parts >= 1 && parts <= kMaxParts ? static_cast<int>(parts) : 1}};
}

std::vector<TensorType> Split::Infer(const Inputs& in) const {
  const int parts = signature().second.outputs;
  OARLOCK_ENFORCE(parts == (sections.empty() ? num : std::ssize(sections)),
                  "the number of parts must be from 1 to 65536");
  const int along = NormalizeAxis(axis, in[0].rank());
  const int64_t length = in[0].dims[along];
  std::vector<int64_t> lengths = sections;
  if (sections.empty()) lengths.assign(parts, length / parts);
  const auto open = std::ranges::find(lengths, -1);
  int64_t rest = length;
  for (auto part = lengths.begin(); part != lengths.end() && rest >= 0; ++part) {
    if (part != open) rest = *part >= 0 ? rest - *part : -1;
  }
  if (open != lengths.end() && rest >= 0) *open = std::exchange(rest, 0);
  OARLOCK_ENFORCE(
      rest == 0, "a length of ", length, " cannot be cut into ",
      sections.empty() ? internal::StrCat(num, " equal parts") : ToString(Attribute(sections)));
  std::vector<TensorType> types(parts, in[0]);
  for (int i = 0; i < parts; ++i) types[i].dims[along] = lengths[i];
  return types;
}

void Split::Grad(GradBuilder& g) const {
  std::vector<Value> parts(signature().second.outputs);
  for (int i = 0; i < std::ssize(parts); ++i) parts[i] = g.dout(i);
  g.Set(0, g.Add(Concat{axis}, parts));
}

std::optional<Value> Stack::Lower(LowerBuilder& b) const {
  RequireOneType(b.inputs());
  std::vector<Value> slices = internal::AllInputs(b);
  for (Value& slice : slices) slice = b.Add(Unsqueeze{{axis}}, {slice});
  return b.Add(Concat{axis}, slices);
}

TensorType AddN::Infer(const Inputs& in) {
  RequireOneType(in);
  return in[0];
}

void AddN::Grad(GradBuilder& g) {
  for (int i = 0; i < g.inputs().size(); ++i) g.Set(i, g.dout(0));
}

}  // namespace oarlock
