// The kernel of RNN, GRU and LSTM cells. It runs the loop of kernels/common/recurrence.h with
// packed weights. Each direction's input weights are one matrix of panels (gemm/panels.h), and so
// are its recurrent weights, but that a GRU's candidate has a matrix of its own:
//
//   +---------------------------+---------------------------+
//   | direction 0               | direction 1               |
//   | joint gates | (candidate) | joint gates | (candidate) |
//   +-------------+-------------+-------------+-------------+
//
// A step of a few samples streams the panels, and each thread finds its share still in its cache.

#include <vector>

#include "oarlock/kernels/common/recurrence.h"
#include "oarlock/kernels/tuned/gemm/gemm.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// The matrices that one weights input is packed into, and their products with up to `rows` rows.
class PackedGates {
 public:
  // The gates are cut in two at `split`, unless that is all of them.
  PackedGates(const Dims& dims, int gates, int split, int64_t rows, int threads) : dims_(dims) {
    const int64_t units = dims[1] / gates;
    for (const auto& [first, count] : {std::pair(0, split), std::pair(split, gates - split)}) {
      if (count == 0) continue;
      const Panels panels(dims[2], count * units);
      parts_.push_back({panels, Gemm(panels, {0}, rows, dims[2], threads), first * units, floats_});
      floats_ += AlignUp(panels.bytes()) / sizeof(float);
    }
  }

  // The weights are read in the order in which they lie, so that a transposed constant can be
  // evicted too.
  void AskToPack(int input, const PrepareContext& p, Prepared& prepared) const {
    const Layout layout = Layout::Ordered(dims_, AxisOrder(p.input(input)));
    const Dims strides = layout.strides();
    const auto pack = [*this, strides](const Tensor& weights, std::byte* packed) {
      ForEachMatrix(strides, [&](const Panels& panels, int64_t element, int64_t byte) {
        panels.Pack({weights.raw<float>() + element, strides[1], strides[2]}, packed + byte);
      });
    };
    const auto unpack = [*this, strides](const std::byte* packed, std::byte* weights) {
      ForEachMatrix(strides, [&](const Panels& panels, int64_t element, int64_t byte) {
        panels.Unpack(packed + byte, {nullptr, strides[1], strides[2]},
                      reinterpret_cast<float*>(weights) + element);
      });
    };
    prepared.Want(input, layout)
        .Pack(input, StrCat("gate panels in ", parts_.size()), dims_[0] * floats_ * sizeof(float),
              pack, unpack);
  }

  void Multiply(const GateWeights& which, const float* packed, const float* a, int64_t rows,
                float* y) const {
    const Part& part = parts_[which.first_gate == 0 ? 0 : 1];
    part.gemm.RunOnRows(a, packed + which.direction * floats_ + part.offset,
                        {y, rows, part.panels.columns()}, [](auto...) {});
  }

 private:
  struct Part {
    Panels panels;
    Gemm gemm;
    int64_t first_row;  // This is where it starts in one direction's weights.
    int64_t offset;     // This is where it starts in one direction's packed floats.
  };

  // Calls `body` for each matrix, with the index of its first element in the weights, and the
  // offset in bytes of its panels in the packed data.
  void ForEachMatrix(const Dims& strides,
                     FunctionRef<void(const Panels&, int64_t element, int64_t byte)> body) const {
    for (int64_t d = 0; d < dims_[0]; ++d) {
      for (const Part& part : parts_) {
        body(part.panels, d * strides[0] + part.first_row * strides[1],
             (d * floats_ + part.offset) * static_cast<int64_t>(sizeof(float)));
      }
    }
  }

  Dims dims_;
  std::vector<Part> parts_;
  int64_t floats_ = 0;
};

Prepared PrepareCells(const Recurrent& op, PrepareContext& p) {
  const Dims& x = p.input(Recurrent::kX).dims;
  if (x.Contains(0)) return Decline("an operand is empty");
  const PackedGates input(p.input(Recurrent::kInputWeights).dims, op.gates(), op.gates(),
                          RowsPerChunk(x), p.threads());
  const PackedGates recurrent(p.input(Recurrent::kWeights).dims, op.gates(), op.joint_gates(), x[1],
                              p.threads());
  Prepared prepared(p);
  input.AskToPack(Recurrent::kInputWeights, p, prepared);
  recurrent.AskToPack(Recurrent::kWeights, p, prepared);
  return prepared.Scratch(RecurrenceScratchBytes(op, p))
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) {
        RunRecurrence<float>(op, c, [&](const GateWeights& which, auto... operands) {
          (which.input == Recurrent::kWeights ? recurrent : input)
              .Multiply(which, c.input(which.input).raw<float>(), operands...);
        });
      });
}

}  // namespace

void RegisterCells(Registry& registry) {
  registry.AddKernel<Recurrent>(kTunedBackend, "packed_cells", {DType::kF32}, PrepareCells);
}

}  // namespace oarlock::internal::kernels::tuned
