# cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -Dbmfast_ROOT="$(python -c 'import bmfast; print(bmfast.get_include())')"
cmake_minimum_required(VERSION 3.20)
project(example LANGUAGES CXX)

find_package(bmfast REQUIRED)
add_executable(recover recover.cpp)
target_link_libraries(recover PRIVATE bmfast::bmfast)
