// Converts between AttributeMap and the linked lists of oarlock_attribute in the C interface.

#ifndef OARLOCK_TOOLS_HOSTS_C_ATTRIBUTES_H_
#define OARLOCK_TOOLS_HOSTS_C_ATTRIBUTES_H_

#include <vector>

#include "oarlock/framework/core/attribute.h"
#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::c_api {

// Copies a caller's list. Throws if an entry is malformed, or if a name appears twice.
AttributeMap MapOf(const oarlock_attribute* list);

// Owns a map of attributes, and presents it to C as a linked list that points into the map.
class AttributeList {
 public:
  explicit AttributeList(AttributeMap map);
  AttributeList(const AttributeList&) = delete;
  AttributeList& operator=(const AttributeList&) = delete;

  const oarlock_attribute* head() const { return links_.empty() ? nullptr : links_.data(); }

 private:
  AttributeMap map_;
  std::vector<oarlock_attribute> links_;
};

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_ATTRIBUTES_H_
