// Judges 8-bit images with ONNX Runtime and OpenCV alone.
//
// Usage: judge MODEL.onnx IMAGE...
//
// The graph resizes each image and applies the model's thresholds, so this program does neither.
// It prints each file with its `label`, and whether that is `sure`. A label is a place in the
// model's class names. A model of good images has no classes, and gives 1 for a novel image.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <stdexcept>
#include <string>

struct Verdict {
  int64_t label;
  bool sure;
};

// `frame` is in OpenCV's order of blue, green and red, or grey. It may have any size.
Verdict judge(Ort::Session& session, const cv::Mat& frame) {
  const int64_t channels = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape()[3];
  if (frame.depth() != CV_8U || (channels != 1 && channels != 3)) {
    throw std::runtime_error("Expected 8-bit pixels, and a model of grey or colour images.");
  }
  cv::Mat pixels;  // A new matrix has no gaps between its rows, which a crop of a frame has.
  if (frame.channels() > 1) {
    cv::cvtColor(frame, pixels, channels == 1 ? cv::COLOR_BGR2GRAY : cv::COLOR_BGR2RGB);
  } else if (channels == 3) {
    cv::cvtColor(frame, pixels, cv::COLOR_GRAY2RGB);
  } else {
    pixels = frame.clone();
  }

  const std::array<int64_t, 4> shape{1, pixels.rows, pixels.cols, channels};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto image = Ort::Value::CreateTensor<uint8_t>(
      memory, pixels.data, pixels.total() * channels, shape.data(), shape.size());
  const char* inputs[] = {"image"};
  const char* outputs[] = {"label", "sure"};
  const auto found = session.Run(Ort::RunOptions{}, inputs, &image, 1, outputs, 2);
  return {*found[0].GetTensorData<int64_t>(), *found[1].GetTensorData<bool>()};
}

// The file's pixels, upright. Training decodes a large JPEG file at a half, a quarter or an eighth
// of its size, as long as both sides stay four times the model's longer one, and so does this.
cv::Mat read_file(const Ort::Session& session, const std::string& file) {
  const cv::Mat whole = cv::imread(file, cv::IMREAD_ANYCOLOR | cv::IMREAD_ANYDEPTH);
  if (whole.empty()) throw std::runtime_error("Cannot read " + file + ".");
  std::ifstream start(file, std::ios::binary);
  if (start.get() != 0xFF || start.get() != 0xD8) return whole;  // It is not a JPEG file.

  // The graph's name is the model's shape, such as 224x224x3.
  const auto name =
      session.GetModelMetadata().GetGraphNameAllocated(Ort::AllocatorWithDefaultOptions{});
  int height, width;
  if (std::sscanf(name.get(), "%dx%d", &height, &width) != 2) {
    throw std::runtime_error("Expected a model that takes any size. Export an older one again.");
  }
  const int spare = std::min(whole.rows, whole.cols) / (4 * std::max(height, width));
  if (spare < 2) return whole;
  const int reduced = spare >= 8   ? cv::IMREAD_REDUCED_GRAYSCALE_8
                      : spare >= 4 ? cv::IMREAD_REDUCED_GRAYSCALE_4
                                   : cv::IMREAD_REDUCED_GRAYSCALE_2;
  return cv::imread(file, reduced | (whole.channels() > 1 ? cv::IMREAD_COLOR : 0));
}

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("Usage: judge MODEL.onnx IMAGE...");
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "judge");
  environment.DisableTelemetryEvents();
  const std::filesystem::path model(arguments[1]);
  Ort::Session session(environment, model.c_str(), Ort::SessionOptions{});

  for (int i = 2; i < count; ++i) {
    const std::string file = arguments[i];
    const Verdict verdict = judge(session, read_file(session, file));
    std::cout << file << '\t' << verdict.label << '\t' << (verdict.sure ? "sure" : "unsure") << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
