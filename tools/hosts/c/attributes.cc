// Validates and converts the attribute lists of the C interface.

#include "oarlock/tools/hosts/c/attributes.h"

#include <utility>
#include <variant>

#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::c_api {
namespace {

using internal::Quoted;

// Converts one attribute, after checking that its type is valid and its pointers are not NULL.
Attribute Checked(const oarlock_attribute& a) {
  OARLOCK_ENFORCE(a.type >= OARLOCK_BOOL && a.type <= OARLOCK_FLOATS, "attribute ", Quoted(a.name),
                  " has no type");
  if (a.type == OARLOCK_STRING) RequiredString(a.text, "text");
  if (a.type == OARLOCK_INTS) RequiredSpan(a.integers, a.count, "integers");
  if (a.type == OARLOCK_FLOATS) RequiredSpan(a.reals, a.count, "reals");
  return std::visit([](const auto& held) { return Attribute(held); }, handles::ValueOf(a));
}

}  // namespace

AttributeMap MapOf(const oarlock_attribute* list) {
  AttributeMap map;
  for (; list != nullptr; list = list->next) {
    const char* name = RequiredString(SizeChecked(list, "attribute").name, "an attribute's name");
    OARLOCK_ENFORCE(map.emplace(name, Checked(*list)).second, Quoted(name), " is given twice");
  }
  return map;
}

AttributeList::AttributeList(AttributeMap map) : map_(std::move(map)) {
  links_.reserve(map_.size());
  for (const auto& [name, value] : map_) links_.push_back(handles::LinkTo(name, value.held()));
  handles::Linked(links_);
}

}  // namespace oarlock::c_api
