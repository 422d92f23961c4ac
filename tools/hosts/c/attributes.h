// Between attribute maps and the C interface's lists.

#ifndef OARLOCK_TOOLS_HOSTS_C_ATTRIBUTES_H_
#define OARLOCK_TOOLS_HOSTS_C_ATTRIBUTES_H_

#include <vector>

#include "oarlock/framework/core/attribute.h"
#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::c_api {

AttributeMap MapOf(const oarlock_attribute* list);

// A map that can be read as a list.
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
