# How a CMake project finds an installed Heddle. tools/check-install builds it.
cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(HEDDLE REQUIRED IMPORTED_TARGET heddle)

add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE PkgConfig::HEDDLE)
