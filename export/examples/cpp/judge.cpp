// Judges 8-bit images with ONNX Runtime and OpenCV alone.
//
// Usage: judge MODEL.onnx IMAGE...
//
// The graph resizes each image and applies the model's thresholds, so this program does neither.
// It prints each file with its `label`, and whether that is `sure`. A label is a place in the
// model's class names. A model of good images has no classes, and gives 1 for a novel image.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <filesystem>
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

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("Usage: judge MODEL.onnx IMAGE...");
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "judge");
  environment.DisableTelemetryEvents();
  const std::filesystem::path model(arguments[1]);
  Ort::Session session(environment, model.c_str(), Ort::SessionOptions{});

  for (int i = 2; i < count; ++i) {
    const std::string file = arguments[i];
    const cv::Mat frame = cv::imread(file, cv::IMREAD_ANYCOLOR | cv::IMREAD_ANYDEPTH);
    if (frame.empty()) throw std::runtime_error("Cannot read " + file + ".");
    const Verdict verdict = judge(session, frame);
    std::cout << file << '\t' << verdict.label << '\t' << (verdict.sure ? "sure" : "unsure") << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
