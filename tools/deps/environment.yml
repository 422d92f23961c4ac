# Everything the build, the tests and the linters use. Any edit makes a new environment.
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1
  - gxx_linux-64=14.4.0
  - sysroot_linux-64=2.28
  - lld=21.1.8  # Otherwise Bazel picks whatever linker the host has.
  - onednn=3.13.4=omp_*
  - eigen=5.0.1
  - libhwy=1.4.0
  - gflags=2.3.1
  - gtest=1.18.0
  - benchmark=1.9.5
  - nlohmann_json=3.12.0
  - onnx=1.21.0  # Also ships libonnx.so and its headers.
  - libprotobuf=6.33.5  # Must be the one that Bazel was built with.
  - python=3.12
  - numpy=2.5.4
  - pytest=9
  - buildifier=8.5.1
  - clang-tools=22.1.0
  - clang-22=22.1.0  # The built-in headers that clang-tidy needs.
  - ruff=0.16.9
  - mypy=1.20.0
  - shellcheck=0.11.0
