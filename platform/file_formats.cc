// Lists the signatures of other formats.

#include "oarlock/platform/file_formats.h"

#include <algorithm>
#include <array>

#include "oarlock/platform/error.h"

namespace oarlock::internal {
namespace {

using std::literals::string_view_literals::operator""sv;

// A file is in the format if it has `magic` at `offset`, and `mark` anywhere in its head.
struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view mark;
  std::string_view name;
};

// The first match counts.
constexpr auto kSignatures = std::to_array<Signature>({
    {0, "PK\3\4", "data.pkl", "a PyTorch checkpoint or TorchScript archive"},
    {0, "PK\3\4", "/data/", "a PyTorch archive"},
    {0, "PK\3\4", "keras_version", "a Keras archive"},
    {0, "PK\3\4", ".npy", "a .npz archive"},
    {0, "PK\3\4", "", "a zip archive"},
    {0, "\x93NUMPY", "", "a .npy array"},
    {0, "\x80\2\x8a\x0a\x6c\xfc\x9c\x46", "", "a PyTorch checkpoint"},
    {0, "\x80\2", "", "a Python pickle"},
    {0, "\x80\3", "", "a Python pickle"},
    {0, "\x80\4", "", "a Python pickle"},
    {0, "\x80\5", "", "a Python pickle"},
    {4, "\0\0\0\0{\""sv, "", "a safetensors file"},
    {0, "GGUF", "", "a GGUF file"},
    {4, "TFL3", "", "a TensorFlow Lite model"},
    {4, "ORTM", "", "a model in ONNX Runtime's .ort format"},
    {4, "ET12", "", "an ExecuTorch program"},
    {0, "\x89HDF\r\n", "", "an HDF5 file, as Keras and MATLAB write"},
    {0, "\x08\1\x12", "tensorflow", "a TensorFlow SavedModel"},
    {0, "\x08\1\x12", "StatefulPartitionedCall", "a TensorFlow SavedModel"},
    {0, "\n", "\x12\x0bPlaceholder", "a TensorFlow GraphDef"},
    {0, "\n", "\x12\4feed", "a Paddle model"},
    {0, "{", "\"pir\"", "a Paddle model"},
    {0, "<?xml", "<net ", "an OpenVINO model"},
    {0, "<?xml", "", "an XML document"},
    {0, "<!DOCTYPE", "", "a web page"},
    {0, "<!doctype", "", "a web page"},
    {0, "<html", "", "a web page"},
    {0, "{\"", "", "JSON"},
    {0, "{\n", "\":", "JSON"},
    {0, "7767517", "", "an ncnn model"},
    {0, "MATLAB 5.0", "", "a MATLAB file"},
    {0, "\x1f\x8b\x08", "", "compressed with gzip"},
    {0, "\x28\xb5\x2f\xfd", "", "compressed with Zstandard"},
    {0,
     "\xfd"
     "7zXZ",
     "", "compressed with xz"},
    {257,
     "ustar\0"
     "00"sv,
     "", "a tar archive"},
    {257, "ustar  \0"sv, "", "a tar archive"},
    {0, "\x89PNG", "", "a PNG image"},
    {0, "\xff\xd8\xff", "", "a JPEG image"},
    {0, "RIFF", "WEBP", "a WebP image"},
    {0, "RIFF", "WAVE", "a WAV recording"},
    {0, "fLaC", "", "a FLAC recording"},
    {0, "ID3", "", "an MP3 recording"},
});

}  // namespace

void RefuseOtherFormat(std::string_view head, std::string_view wanted) {
  const auto* found = std::ranges::find_if(kSignatures, [&](const Signature& s) {
    return head.size() >= s.offset && head.substr(s.offset).starts_with(s.magic) &&
           head.find(s.mark) != std::string_view::npos;
  });
  OARLOCK_ENFORCE(found == kSignatures.end(), "the file is ", found->name, ", and not ", wanted);
}

}  // namespace oarlock::internal
