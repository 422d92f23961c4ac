#include "oarlock/framework/core/attribute.h"

#include <algorithm>

namespace oarlock {

template <class T>
const T& Attribute::As(std::string_view kind) const {
  const T* value = std::get_if<T>(&value_);
  OARLOCK_ENFORCE(value != nullptr, "needs ", kind, ", not ", *this);
  return *value;
}

void Attribute::Get(bool& out) const {
  const auto* number = std::get_if<int64_t>(&value_);
  out = number != nullptr && (*number == 0 || *number == 1) ? *number == 1 : As<bool>("a bool");
}

void Attribute::Get(int64_t& out) const { out = As<int64_t>("an integer"); }

void Attribute::Get(int& out) const {
  const int64_t value = As<int64_t>("an integer");
  OARLOCK_ENFORCE(std::in_range<int>(value), "is out of range: ", value);
  out = static_cast<int>(value);
}

void Attribute::Get(double& out) const {
  const auto* number = std::get_if<int64_t>(&value_);
  out = number != nullptr ? static_cast<double>(*number) : As<double>("a number");
}

void Attribute::Get(float& out) const {
  double value = 0;
  Get(value);
  out = static_cast<float>(value);
}

void Attribute::Get(std::string& out) const { out = As<std::string>("a string"); }

void Attribute::Get(std::vector<int64_t>& out) const {
  out = As<std::vector<int64_t>>("a list of integers");
}

void Attribute::Get(Dims& out) const {
  const auto& values = As<std::vector<int64_t>>("a list of integers");
  out = Dims(values.begin(), values.end());
}

void Attribute::Get(std::vector<double>& out) const {
  if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value_)) {
    out.assign(numbers->begin(), numbers->end());
  } else {
    out = As<std::vector<double>>("a list of numbers");
  }
}

std::string ToString(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, bool>) {
          return value ? "true" : "false";
        } else if constexpr (std::is_same_v<T, std::string>) {
          return internal::Quoted(value);
        } else if constexpr (std::is_arithmetic_v<T>) {
          return internal::StrCat(value);
        } else {
          return "[" + internal::Join(value, ",") + "]";
        }
      },
      attribute.value_);
}

std::span<const EnumName<DType>> NamesOf(DType) {
  static const auto names = [] {
    std::vector<EnumName<DType>> all;
    for (const DType dtype : internal::AllDTypes()) all.push_back({ToString(dtype), dtype});
    return all;
  }();
  return names;
}

void AttributeVisitor::Visit(std::string_view name, Attribute current, void* field,
                             void (*set)(const Attribute&, void*)) {
  map_->emplace(name, std::move(current));
  if (source_ == nullptr) return;
  const auto given = source_->find(name);
  if (given == source_->end()) return;
  try {
    set(given->second, field);
  } catch (const Error& error) {
    Fail(error.code(), "attribute '", name, "' ", error.what());
  }
}

int AttributeVisitor::VisitEnum(std::string_view name, std::span<const EnumName<int>> names,
                                int current) {
  const auto shown = std::ranges::find(names, current, &EnumName<int>::value);
  std::string text(shown == names.end() ? "" : shown->name);
  (*this)(name, text);
  std::vector<std::string_view> choices;
  for (const EnumName<int>& entry : names) {
    if (entry.name == text) return entry.value;
    choices.push_back(entry.name);
  }
  Fail(ErrorCode::kInvalidArgument, "attribute '", name, "' is ", internal::Quoted(text),
       "; use one of ", internal::Join(choices));
}

}  // namespace oarlock
