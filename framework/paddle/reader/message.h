// Reads a protobuf message by the numbers of its fields, so that the build needs no schema.

#ifndef OARLOCK_FRAMEWORK_PADDLE_READER_MESSAGE_H_
#define OARLOCK_FRAMEWORK_PADDLE_READER_MESSAGE_H_

#include <google/protobuf/unknown_field_set.h>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/platform/error.h"

namespace oarlock::internal::paddle {

class Message {
 public:
  explicit Message(std::string_view bytes) { Require(fields_.ParseFromString(bytes)); }

  // Each of these returns all the values of a field.
  std::vector<int64_t> Integers(int number) const {
    return All<int64_t>(number, Field::TYPE_VARINT,
                        [](const Field& f) { return static_cast<int64_t>(f.varint()); });
  }
  std::vector<double> Floats(int number) const {
    return All<double>(number, Field::TYPE_FIXED32,
                       [](const Field& f) { return std::bit_cast<float>(f.fixed32()); });
  }
  std::vector<double> Doubles(int number) const {
    return All<double>(number, Field::TYPE_FIXED64,
                       [](const Field& f) { return std::bit_cast<double>(f.fixed64()); });
  }
  // The views last as long as this message.
  std::vector<std::string_view> Strings(int number) const {
    return All<std::string_view>(number, Field::TYPE_LENGTH_DELIMITED,
                                 [](const Field& f) { return f.length_delimited(); });
  }

  // Each of these returns the value of a field that is not repeated, or zero if that is missing.
  int64_t Integer(int number) const { return Last(Integers(number)); }
  double Float(int number) const { return Last(Floats(number)); }
  double Double(int number) const { return Last(Doubles(number)); }
  std::string String(int number) const { return std::string(Last(Strings(number))); }
  Message Inner(int number) const { return Message(Last(Strings(number))); }

 private:
  using Field = google::protobuf::UnknownField;

  static void Require(bool is_sound) { OARLOCK_ENFORCE(is_sound, "it is cut off or damaged"); }

  template <class T>
  static T Last(const std::vector<T>& values) {
    return values.empty() ? T() : values.back();
  }

  template <class T>
  std::vector<T> All(int number, Field::Type type, const auto& value_of) const {
    std::vector<T> values;
    for (int i = 0; i < fields_.field_count(); ++i) {
      const Field& field = fields_.field(i);
      if (field.number() != number) continue;
      Require(field.type() == type);
      values.push_back(value_of(field));
    }
    return values;
  }

  google::protobuf::UnknownFieldSet fields_;
};

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_READER_MESSAGE_H_
