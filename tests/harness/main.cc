// The main() of //tests/harness:main, which tests the default registry.

#include "oarlock/kernels/builtins.h"
#include "oarlock/tests/harness/op_test.h"

int main(int argc, char** argv) {
  return oarlock::test::RunAllTests(argc, argv, oarlock::DefaultRegistry());
}
