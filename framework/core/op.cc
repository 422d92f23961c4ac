#include "oarlock/framework/core/op.h"

#include <array>

namespace oarlock {

std::span<const EnumName<DataFormat>> NamesOf(DataFormat) {
  using enum DataFormat;
  static constexpr auto kNames = std::to_array<EnumName<DataFormat>>({
      {"NCHW", kNCHW},
      {"NHWC", kNHWC},
      {"NCW", kNCHW},
      {"NWC", kNHWC},
      {"NCL", kNCHW},
      {"NLC", kNHWC},
      {"NCDHW", kNCHW},
      {"NDHWC", kNHWC},
  });
  return kNames;
}

AttributeMap Op::attributes() const {
  AttributeMap map;
  AttributeVisitor visitor(map);
  model_->Visit(visitor);
  return map;
}

Op Op::With(const AttributeMap& attributes) const {
  try {
    AttributeMap known;
    AttributeVisitor visitor(known, &attributes);
    Op changed = model_->Changed(visitor);
    std::vector<std::string> names;
    for (const auto& [key, value] : known) names.push_back(key);
    for (const auto& [key, value] : attributes) {
      OARLOCK_ENFORCE(known.contains(key), "no attribute ", internal::Quoted(key), "; it has ",
                      names.empty() ? "none" : internal::Join(names));
    }
    return changed;
  } catch (const Error& error) {
    Fail(error.code(), name(), ": ", error.what());
  }
}

std::string ToString(const Op& op) {
  std::vector<std::string> fields;
  for (const auto& [name, value] : op.attributes()) {
    fields.push_back(internal::StrCat(name, "=", value));
  }
  return internal::StrCat(op.name(), "(", internal::Join(fields), ")");
}

void internal::SetKey(OpKey& key, const Op& op) {
  key.Reset(op.model().type());
  AttributeVisitor visitor(key);
  op.model().Visit(visitor);
}

internal::OpKey internal::KeyOf(const Op& op) {
  OpKey key;
  SetKey(key, op);
  return key;
}

void internal::CheckArity(const Op& op, size_t inputs) {
  const Arity arity = op.model().arity();
  const auto count = static_cast<int64_t>(inputs);
  if (count >= arity.min_inputs && count <= arity.max_inputs) return;
  std::string expected = StrCat(arity.min_inputs);
  if (arity.max_inputs == Arity::kAny) {
    expected += " or more";
  } else if (arity.max_inputs != arity.min_inputs) {
    expected += StrCat(" to ", arity.max_inputs);
  }
  Fail(ErrorCode::kInvalidArgument, op.name(), " takes ", expected, " inputs, not ", inputs);
}

}  // namespace oarlock
