# Name the folders of ONNX Runtime and OpenCV in CMAKE_PREFIX_PATH, unless the system has them.
cmake_minimum_required(VERSION 3.18)
project(judge CXX)

find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME onnxruntime REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS core imgcodecs imgproc)

add_executable(judge judge.cpp)
target_compile_features(judge PRIVATE cxx_std_17)
target_include_directories(judge PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(judge PRIVATE ${ONNXRUNTIME} ${OpenCV_LIBS})
