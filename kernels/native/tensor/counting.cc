// The kernels that find distinct rows and count n-grams.

#include <algorithm>
#include <cmath>
#include <compare>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "oarlock/framework/ops/tensor/counting.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

template <class T>
std::weak_ordering CompareWithNanLast(T a, T b) {
  if (a < b) return std::weak_ordering::less;
  return b < a ? std::weak_ordering::greater : std::isnan(a) <=> std::isnan(b);
}

template <class T>
void FindUniqueRows(const UniqueRows& op, ExecutionContext& c) {
  const int64_t rows = c.input(0).dims()[0];
  const int64_t width = c.input(0).dims()[1];
  const auto compare = [x = c.input(0).raw<T>(), width](int64_t a, int64_t b) {
    return std::lexicographical_compare_three_way(x + a * width, x + (a + 1) * width, x + b * width,
                                                  x + (b + 1) * width, CompareWithNanLast<T>);
  };
  auto* order = c.scratch<int64_t>();
  std::iota(order, order + rows, 0);
  std::sort(order, order + rows, [&](int64_t a, int64_t b) {
    const std::weak_ordering result = compare(a, b);
    return result < 0 || (result == 0 && a < b);
  });

  auto* firsts = c.output(0).mutable_raw<int64_t>();
  auto* inverse = c.output(1).mutable_raw<int64_t>();
  auto* counts = c.output(2).mutable_raw<int64_t>();
  std::fill_n(firsts, rows, 0);
  std::fill_n(counts, rows, 0);
  // For now, each row gets the place of the first row that equals it.
  int64_t distinct = 0;
  for (int64_t i = 0; i < rows; ++i) {
    if (i == 0 || compare(order[i - 1], order[i]) != 0) firsts[distinct++] = order[i];
    inverse[order[i]] = firsts[distinct - 1];
  }
  if (!op.sorted) std::sort(firsts, firsts + distinct);
  int64_t* number_of_first = order;
  for (int64_t i = 0; i < distinct; ++i) number_of_first[firsts[i]] = i;
  for (int64_t i = 0; i < rows; ++i) ++counts[inverse[i] = number_of_first[inverse[i]]];
  *c.output(3).mutable_raw<int64_t>() = distinct;
}

Prepared PrepareUniqueRows(const UniqueRows& op, PrepareContext& p) {
  return Prepared(p)
      .Scratch(p.input(0).dims[0] * SizeOf(DType::kI64))
      .Run([op](ExecutionContext& c) {
        NumberTypes::Dispatch(BoolAsByte(c.input(0).dtype()),
                              [&]<class T>() { FindUniqueRows<T>(op, c); });
      });
}

// The pool's n-grams as a tree of their prefixes. Node 0 is the empty prefix.
struct NgramTrie {
  std::map<std::pair<int64_t, int64_t>, int64_t> children;  // The key is a node and a token.
  std::vector<int64_t> columns = {-1};  // A node that is no n-gram of the pool has -1.

  explicit NgramTrie(const CountNgrams& op) {
    auto column = op.columns.begin();
    for (int64_t length = 1; length <= std::ssize(op.starts); ++length) {
      for (int64_t at = op.starts[length - 1]; at < op.EndOf(length); at += length) {
        int64_t node = 0;
        for (int64_t i = 0; i < length; ++i) {
          node = children.try_emplace({node, op.pool[at + i]}, std::ssize(columns)).first->second;
          if (node == std::ssize(columns)) columns.push_back(-1);
        }
        columns[node] = *column++;
      }
    }
  }
};

void CountRow(const CountNgrams& op, const NgramTrie& trie, std::span<const int64_t> tokens,
              float* counts) {
  const auto size = std::ssize(tokens);
  for (int64_t skip = 0; skip <= std::min(op.max_skip, size); ++skip) {
    // A single token skips nothing, and so counts only once.
    const int64_t min_length = std::max<int64_t>(op.min_length, skip == 0 ? 1 : 2);
    for (int64_t start = 0; start < size; ++start) {
      int64_t node = 0;
      for (int64_t length = 1, at = start; length <= op.max_length && at < size;
           ++length, at += skip + 1) {
        const auto child = trie.children.find({node, tokens[at]});
        if (child == trie.children.end()) break;
        node = child->second;
        if (length >= min_length && trie.columns[node] >= 0) ++counts[trie.columns[node]];
      }
    }
  }
}

Prepared PrepareCountNgrams(const CountNgrams& op, PrepareContext& p) {
  return Prepared(p).Run([trie = std::make_shared<const NgramTrie>(op)](ExecutionContext& c) {
    const int64_t length = c.input(0).dims()[1];
    const int64_t columns = c.output(0).dims()[1];
    ParallelFor(c.input(0).dims()[0], GrainFor(32 * length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* counts = c.output(0).mutable_raw<float>() + row * columns;
        std::fill_n(counts, columns, 0);
        CountRow(c.op<CountNgrams>(), *trie,
                 {c.input(0).raw<int64_t>() + row * length, static_cast<size_t>(length)}, counts);
      }
    });
  });
}

}  // namespace

void RegisterCounting(Registry& registry) {
  AddKernel<UniqueRows>(registry, "sort", NumbersAndBool(), PrepareUniqueRows);
  AddKernel<CountNgrams>(registry, "trie", {DType::kI64}, PrepareCountNgrams);
}

}  // namespace oarlock::internal::kernels::native
