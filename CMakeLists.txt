cmake_minimum_required(VERSION 3.22)
project(gyre VERSION 0.1.0 LANGUAGES CXX)

option(GYRE_TESTS "Build the tests" ON)
option(GYRE_FUZZ "Instrument the code for libFuzzer, which needs clang, and add the fuzzer" OFF)
set(GYRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-plt")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a small file's time goes to its headers, so a folder's files are compiled in batches. The
# private names in them must therefore differ.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports overlaps that do not exist in std::string's operator+, and reads that do not
  # exist in Boost's small_vector. In a batch, it takes each source file for a header.
  add_compile_options(-Wno-restrict -Wno-stringop-overread -Wno-subobject-linkage)
endif()
if(GYRE_FUZZ)
  set(GYRE_SANITIZE address,undefined,fuzzer-no-link)
  add_compile_options(-O1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
if(GYRE_SANITIZE)
  add_compile_options(-fsanitize=${GYRE_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${GYRE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(mimalloc REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
# Static, so that storage/{crc32c,table_set}.cpp can each replace one of its functions.
find_library(leveldb_archive libleveldb.a REQUIRED)

# Makes the sources under `folder` a library that may use only the libraries named after it.
function(gyre_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

gyre_library(gyre_ring ring Boost::boost fmt::fmt absl::any_invocable PkgConfig::xxhash)
gyre_library(gyre_gossip gossip gyre_ring)
gyre_library(gyre_storage storage gyre_ring absl::flat_hash_map absl::function_ref absl::inlined_vector ${leveldb_archive}
             snappy PkgConfig::isal Threads::Threads)
target_link_options(gyre_storage INTERFACE
                    LINKER:--wrap=_ZN7leveldb7Version11UpdateStatsERKNS0_8GetStatsE)
add_subdirectory(node)

if(GYRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
