// The attributes of ops: their values in a call by name, and the visitor that lists an op's fields.

#ifndef OARLOCK_FRAMEWORK_CORE_ATTRIBUTE_H_
#define OARLOCK_FRAMEWORK_CORE_ATTRIBUTE_H_

#include <concepts>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "oarlock/framework/core/keys.h"
#include "oarlock/layout/dims.h"
#include "oarlock/platform/dtype.h"

namespace oarlock {

// One value in the attribute map of an op that is called by name. An integer may be given for a
// float, but not a float for an integer.
class Attribute {
 public:
  Attribute(bool value) : value_(value) {}
  template <std::integral T>
  Attribute(T value) : value_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Attribute(T value) : value_(static_cast<double>(value)) {}
  Attribute(const char* value) : value_(std::string(value)) {}
  Attribute(std::string value) : value_(std::move(value)) {}
  Attribute(std::vector<int64_t> values) : value_(std::move(values)) {}
  Attribute(std::vector<double> values) : value_(std::move(values)) {}
  Attribute(const Dims& values) : value_(std::vector<int64_t>(values.begin(), values.end())) {}

  // Each of these throws if the attribute holds another kind of value.
  void Get(bool& out) const;
  void Get(int& out) const;
  void Get(int64_t& out) const;
  void Get(float& out) const;
  void Get(double& out) const;
  void Get(std::string& out) const;
  void Get(Dims& out) const;
  void Get(std::vector<int64_t>& out) const;
  void Get(std::vector<double>& out) const;

  bool operator==(const Attribute&) const = default;
  // For the framework.
  using Held =
      std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;
  const Held& held() const { return value_; }
  friend std::string ToString(const Attribute& attribute);

 private:
  template <class T>
  const T& As(std::string_view kind) const;

  Held value_;
};

using AttributeMap = std::map<std::string, Attribute, std::less<>>;

// An enum can be an attribute once a function `std::span<const EnumName<E>> NamesOf(E)` is declared
// in its namespace. In a map it is a string. A value may have several names, of which the first is
// shown.
template <class E>
struct EnumName {
  std::string_view name;
  E value;
};

std::span<const EnumName<DType>> NamesOf(DType);

// An op lists its fields once, as `void Attributes(AttributeVisitor& v) { v("axis", axis); }`. That
// one list serves to call it by name, to show it, and to build its cache key.
class AttributeVisitor {
 public:
  // This visitor adds each field to `key`.
  explicit AttributeVisitor(internal::OpKey& key) : key_(&key) {}
  // This visitor copies the fields to `map`. Given a `source`, it then sets the fields that are
  // named there.
  explicit AttributeVisitor(AttributeMap& map, const AttributeMap* source = nullptr)
      : map_(&map), source_(source) {}

  template <class T>
  void operator()(std::string_view name, T& field) {
    if (key_ != nullptr) return key_->Add(field);
    if constexpr (std::is_enum_v<T>) {
      std::vector<EnumName<int>> names;
      for (const auto& entry : NamesOf(field)) {
        names.push_back({entry.name, static_cast<int>(entry.value)});
      }
      const int value = VisitEnum(name, names, static_cast<int>(field));
      if (source_ != nullptr) field = static_cast<T>(value);
    } else {
      Visit(name, field, &field,
            [](const Attribute& given, void* out) { given.Get(*static_cast<T*>(out)); });
    }
  }

  // For the framework. It returns the key that is being built, or null. An op adds to it those of
  // its fields that no Attribute can hold.
  internal::OpKey* key() const { return key_; }

 private:
  void Visit(std::string_view name, Attribute current, void* field,
             void (*set)(const Attribute&, void*));
  int VisitEnum(std::string_view name, std::span<const EnumName<int>> names, int current);

  internal::OpKey* key_ = nullptr;
  AttributeMap* map_ = nullptr;
  const AttributeMap* source_ = nullptr;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_ATTRIBUTE_H_
