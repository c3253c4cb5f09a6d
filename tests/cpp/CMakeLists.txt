cmake_minimum_required(VERSION 3.20)
project(interface LANGUAGES CXX)

find_package(bmfast REQUIRED)
add_executable(interface interface.cpp)
target_link_libraries(interface PRIVATE bmfast::bmfast)
add_subdirectory(../../examples/cpp example)
