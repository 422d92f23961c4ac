// C++ wrappers of the C interface, with owning pointers and exceptions. The Python module, the ONNX
// Runtime plugin and the Paddle adapter reach the library only through oarlock.h, and share these.

#ifndef OARLOCK_TOOLS_HOSTS_C_HANDLES_H_
#define OARLOCK_TOOLS_HOSTS_C_HANDLES_H_

#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::handles {

// The exception for a status other than OARLOCK_OK. Its message is oarlock_last_error().
struct Failure : std::runtime_error {
  explicit Failure(oarlock_status code) : std::runtime_error(oarlock_last_error()), status(code) {}
  oarlock_status status;
};

inline void Check(oarlock_status status) {
  if (status != OARLOCK_OK) throw Failure(status);
}

struct Destroy {
  void operator()(oarlock_context* context) const { oarlock_context_destroy(context); }
  void operator()(oarlock_constant* constant) const { oarlock_constant_destroy(constant); }
  void operator()(oarlock_program* program) const { oarlock_program_destroy(program); }
  void operator()(oarlock_session* session) const { oarlock_session_destroy(session); }
  void operator()(oarlock_state* state) const { oarlock_state_destroy(state); }
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};
template <class T>
using Owned = std::unique_ptr<T, Destroy>;
using Result = Owned<DLManagedTensorVersioned>;

using AttributeValue =
    std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;

// Returns an unlinked list node that points into `name` and `value`, which must outlive it.
inline oarlock_attribute LinkTo(const std::string& name, const AttributeValue& value) {
  // oarlock_type lists the types in the same order as AttributeValue.
  oarlock_attribute a{sizeof(a), name.c_str(),
                      static_cast<oarlock_type>(OARLOCK_BOOL + value.index())};
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_integral_v<T>) a.integer = held;
        if constexpr (std::is_same_v<T, double>) a.real = held;
        if constexpr (std::is_same_v<T, std::string>) a.text = held.c_str();
        if constexpr (std::is_same_v<T, std::vector<int64_t>>) a.integers = held.data();
        if constexpr (std::is_same_v<T, std::vector<double>>) a.reals = held.data();
        if constexpr (std::is_class_v<T>) a.count = held.size();
      },
      value);
  return a;
}

inline AttributeValue ValueOf(const oarlock_attribute& a) {
  if (a.type == OARLOCK_BOOL) return a.integer != 0;
  if (a.type == OARLOCK_INT) return a.integer;
  if (a.type == OARLOCK_FLOAT) return a.real;
  if (a.type == OARLOCK_STRING) return a.text;
  if (a.type == OARLOCK_INTS) return std::vector(a.integers, a.integers + a.count);
  return std::vector(a.reals, a.reals + a.count);
}

// Chains the attributes through their `next` fields, and returns the head of the list.
inline const oarlock_attribute* Linked(std::vector<oarlock_attribute>& attributes) {
  for (size_t i = 1; i < attributes.size(); ++i) attributes[i - 1].next = &attributes[i];
  return attributes.empty() ? nullptr : attributes.data();
}

using Attributes = std::map<std::string, AttributeValue>;

// Returns unlinked nodes that point into `attributes`.
inline std::vector<oarlock_attribute> LinksOf(const Attributes& attributes) {
  std::vector<oarlock_attribute> links;
  links.reserve(attributes.size());
  for (const auto& [name, value] : attributes) links.push_back(LinkTo(name, value));
  return links;
}

inline Owned<oarlock_context> MakeContext(const std::map<std::string, std::string>& options,
                                          const std::optional<oarlock_thread_pool>& pool = {},
                                          const std::vector<std::string>& op_libraries = {}) {
  std::vector<oarlock_attribute> list;
  list.reserve(options.size());
  for (const auto& [name, text] : options)
    list.push_back({.size = sizeof(oarlock_attribute),
                    .name = name.c_str(),
                    .type = OARLOCK_STRING,
                    .text = text.c_str()});
  oarlock_context* context = nullptr;
  Check(oarlock_context_create_with_pool(Linked(list), pool ? &*pool : nullptr, &context));
  Owned<oarlock_context> owned(context);
  for (const std::string& path : op_libraries)
    Check(oarlock_context_load_op_library(context, path.c_str()));
  return owned;
}

// The arguments are those of oarlock_program_load.
inline Owned<oarlock_program> Load(const oarlock_context* context, const char* path,
                                   const void* bytes, size_t size) {
  oarlock_program* program = nullptr;
  Check(oarlock_program_load(context, path, bytes, size, &program));
  return Owned<oarlock_program>(program);
}

inline Owned<oarlock_session> MakeSession(const oarlock_program* program) {
  oarlock_session* session = nullptr;
  Check(oarlock_session_create(program, &session));
  return Owned<oarlock_session>(session);
}

// `options` needs no `size`.
inline std::vector<Result> Run(const oarlock_session* session, const std::vector<DLTensor>& inputs,
                               oarlock_run_options options = {}) {
  std::vector<DLManagedTensorVersioned*> outputs;
  while (oarlock_session_output(session, outputs.size()) != nullptr) outputs.emplace_back();
  options.size = sizeof(options);
  Check(oarlock_session_run_with(session, &options, inputs.data(), inputs.size(), outputs.data(),
                                 outputs.size()));
  return {outputs.begin(), outputs.end()};
}

inline const char* Explain(const oarlock_session* session, const std::vector<DLTensor>& inputs) {
  const char* json = nullptr;
  Check(oarlock_session_explain(session, inputs.data(), inputs.size(), &json));
  return json;
}

}  // namespace oarlock::handles

#endif  // OARLOCK_TOOLS_HOSTS_C_HANDLES_H_
