#include "oarlock/kernels/onednn/arguments.h"

#include <dnnl_debug.h>

#include <algorithm>
#include <array>

namespace oarlock::onednn::internal {
namespace {

struct NamedArgument {
  int id;
  std::string_view name;
};

// Where two names have one id, the first is shown.
#define OARLOCK_NAMED(name) {DNNL_ARG_##name, "DNNL_ARG_" #name}
constexpr auto kArguments = std::to_array<NamedArgument>({
    OARLOCK_NAMED(SRC),        OARLOCK_NAMED(SRC_1),      OARLOCK_NAMED(SRC_2),
    OARLOCK_NAMED(DST),        OARLOCK_NAMED(DST_1),      OARLOCK_NAMED(DST_2),
    OARLOCK_NAMED(WEIGHTS),    OARLOCK_NAMED(WEIGHTS_1),  OARLOCK_NAMED(BIAS),
    OARLOCK_NAMED(MEAN),       OARLOCK_NAMED(VARIANCE),   OARLOCK_NAMED(SCALE),
    OARLOCK_NAMED(SHIFT),      OARLOCK_NAMED(WORKSPACE),  OARLOCK_NAMED(DIFF_SRC),
    OARLOCK_NAMED(DIFF_SRC_1), OARLOCK_NAMED(DIFF_DST),   OARLOCK_NAMED(DIFF_WEIGHTS),
    OARLOCK_NAMED(DIFF_BIAS),  OARLOCK_NAMED(DIFF_SCALE), OARLOCK_NAMED(DIFF_SHIFT),
});
#undef OARLOCK_NAMED

bool IsOfPostOp(int id) { return id >= DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE; }
bool IsQuantization(int id) {
  return !IsOfPostOp(id) && (id & (DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS)) != 0;
}

Dims DimsOf(const dnnl::memory::desc& desc) {
  const dnnl::memory::dims dims = desc.get_dims();
  return {dims.begin(), dims.end()};
}

// A primitive may see the same bytes under other dims, and packed weights with their axes in any
// order. Only where the dims are the tensor's own can the layouts be compared.
bool Agrees(const TensorDesc& tensor, const Argument& argument, const dnnl::memory::desc& seen) {
  const bool same_dtype = argument.id == DNNL_ARG_WORKSPACE ||
                          seen.get_data_type() == PlainDesc(tensor.dtype, {1}).get_data_type();
  if (seen.is_zero() || !same_dtype) return false;
  const bool same_bytes =
      static_cast<int64_t>(seen.get_size()) == ExtentOf(tensor).size() * SizeOf(tensor.dtype);
  if (DimsOf(seen) != tensor.dims) return same_bytes;
  if (same_bytes && (argument.reshaped || argument.kind == Argument::Kind::kPacked)) return true;
  const std::optional<Layout> layout = LayoutOf(seen);
  return layout && Equivalent(tensor, *layout);
}

}  // namespace

std::string ArgumentName(int id) {
  if (IsOfPostOp(id)) {
    return StrCat("DNNL_ARG_ATTR_MULTIPLE_POST_OP(", id / DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE - 1,
                  ") | ", ArgumentName(id % DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE));
  }
  if ((id & DNNL_ARG_ATTR_SCALES) != 0)
    return "DNNL_ARG_ATTR_SCALES | " + ArgumentName(id ^ DNNL_ARG_ATTR_SCALES);
  if ((id & DNNL_ARG_ATTR_ZERO_POINTS) != 0)
    return "DNNL_ARG_ATTR_ZERO_POINTS | " + ArgumentName(id ^ DNNL_ARG_ATTR_ZERO_POINTS);
  if (id >= DNNL_ARG_MULTIPLE_SRC && id < DNNL_ARG_MULTIPLE_DST)
    return StrCat("DNNL_ARG_MULTIPLE_SRC + ", id - DNNL_ARG_MULTIPLE_SRC);
  const auto* named = std::ranges::find(kArguments, id, &NamedArgument::id);
  return named != kArguments.end() ? std::string(named->name) : StrCat("argument ", id);
}

std::string DescName(const dnnl::memory::desc& desc) {
  if (desc.is_zero()) return "nothing";
  const std::optional<Layout> layout = LayoutOf(desc);
  return StrCat(dnnl_dt2str(dnnl::memory::convert_to_c(desc.get_data_type())), DimsOf(desc), " ",
                layout ? LayoutName({DimsOf(desc), *layout}) : "in a format of oneDNN's own");
}

dnnl::memory::desc CheckedDesc(const dnnl::primitive_desc_base& pd, const Argument& argument,
                               const TensorDesc& tensor) {
  if (argument.kind == Argument::Kind::kViewed) return argument.desc;
  const dnnl::memory::desc chosen = pd.query_md(dnnl::query::exec_arg_md, argument.id);
  // A primitive has only a mask for scales, zero points and the slopes of a prelu post-op, and
  // reads them as a dense list.
  const bool is_list = IsQuantization(argument.id) || (IsOfPostOp(argument.id) && chosen.is_zero());
  const dnnl::memory::desc desc =
      is_list ? PlainDesc(tensor.dtype, {NumElements(tensor.dims)}) : chosen;
  const dnnl::memory::desc& seen = argument.kind == Argument::Kind::kPacked ? argument.desc : desc;
  if (!desc.is_zero() && Agrees(tensor, argument, seen)) return desc;
  const bool might_be_meant = !desc.is_zero() && DimsOf(seen) == tensor.dims;
  Fail(ErrorCode::kInternal, "a oneDNN handler binds ",
       argument.kind == Argument::Kind::kOutput ? "output " : "input ", argument.index,
       ", which is ", tensor, ", to ", ArgumentName(argument.id),
       ", which the primitive describes as ", DescName(desc.is_zero() ? desc : seen),
       might_be_meant ? ". If those dims stand for the order in memory, mark it Reshaped." : "");
}

std::vector<std::string> UnboundArguments(const dnnl::primitive& primitive,
                                          const std::vector<dnnl_exec_arg_t>& bound) {
  std::vector<std::string> names;
  const auto add_if_unbound = [&](int id) {
    const const_dnnl_memory_desc_t desc =
        dnnl_primitive_desc_query_md(primitive.get_primitive_desc(), dnnl_query_exec_arg_md, id);
    if (desc != nullptr && dnnl_memory_desc_get_size(desc) > 0 &&
        std::ranges::count(bound, id, &dnnl_exec_arg_t::arg) == 0)
      names.push_back(ArgumentName(id));
  };
  for (const NamedArgument& argument : kArguments) add_if_unbound(argument.id);
  constexpr int kLongestChain = 32;
  for (int i = 0; i < kLongestChain; ++i)
    add_if_unbound(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1);
  return names;
}

}  // namespace oarlock::onednn::internal
