#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/core/resolver.h"

namespace oarlock {

Prepared::Prepared(const PrepareContext& p) {
  for (int i = 0; i < p.num_inputs(); ++i) {
    contract_.inputs.push_back(Layout::RowMajor(p.input(i).dims));
  }
  for (int i = 0; i < p.num_outputs(); ++i) {
    contract_.outputs.push_back(Layout::RowMajor(p.output(i).dims));
  }
  contract_.packings.resize(p.num_inputs());
}

Prepared& Prepared::Want(int input, const Layout& layout) {
  if (!declined()) contract_.inputs.at(input) = layout;
  return *this;
}

Prepared& Prepared::Give(int output, const Layout& layout) {
  if (!declined()) contract_.outputs.at(output) = layout;
  return *this;
}

Prepared& Prepared::Pack(int input, std::string format, int64_t bytes, PackFunction pack,
                         UnpackFunction unpack) {
  if (!declined())
    contract_.packings.at(input) = {std::move(format), bytes, std::move(pack), std::move(unpack)};
  return *this;
}

Prepared& Prepared::MayAlias(int output, int input) {
  contract_.aliases.emplace_back(output, input);
  return *this;
}

Prepared& Prepared::Scratch(int64_t bytes) {
  contract_.scratch_bytes = bytes;
  return *this;
}

Prepared& Prepared::Implementation(std::string name) {
  contract_.implementation = std::move(name);
  return *this;
}

Prepared& Prepared::Run(KernelFunction run) {
  contract_.run = std::move(run);
  return *this;
}

Prepared& Prepared::View(const Layout& layout) {
  contract_.is_view = true;
  return Give(0, layout);
}

Prepared& Prepared::OnlyFor(int input, const ValueRange& range) {
  contract_.conditions.ranges.emplace_back(input, range);
  return *this;
}

Prepared& Prepared::OnlyIf(KernelCondition condition) {
  contract_.conditions.before = std::move(condition);
  return *this;
}

Prepared& Prepared::KeepIf(KernelCondition condition) {
  contract_.conditions.afterwards = std::move(condition);
  return *this;
}

std::shared_ptr<const Tensor> internal::Derive(DerivedConstants* derived, std::string_view what,
                                               const Tensor& constant, FunctionRef<Tensor()> make) {
  if (derived == nullptr) return std::make_shared<const Tensor>(make());
  return derived->Get({{TensorKey(constant)}, std::string(what)}, make);
}

bool internal::MayRoundToBf16(const PrepareContext& p, int64_t depth) {
  constexpr int64_t kLeastDepth = 16;
  const auto would = [&](const Backend& backend) {
    return backend.multiplies_bf16 && WhyDisabled(backend, p.options(), p.op().name()).empty();
  };
  return p.options().precision == Precision::kBF16 && !p.options().strict_math &&
         p.input(0).dtype == DType::kF32 && p.constant(1) != nullptr && depth >= kLeastDepth &&
         HasBf16Products() && std::ranges::any_of(p.registry().backends(), would);
}

}  // namespace oarlock
