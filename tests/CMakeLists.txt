find_package(Catch2 REQUIRED)

add_library(test_main STATIC main.cpp)
target_include_directories(test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_main PUBLIC Catch2::Catch2)
target_compile_definitions(test_main PUBLIC GYRE_CATCH_MAJOR=${Catch2_VERSION_MAJOR})

# What runs and drives real gyre processes.
set(process_harness process/client.cpp process/cluster.cpp process/workload.cpp)

# Builds tests/<folder> into the program <folder>_tests, and registers it with CTest.
function(gyre_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${process_harness})
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_main ${ARGN})
  # Test bodies are mostly macros, which take long to optimize and gain nothing from it.
  target_compile_options(${folder}_tests PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

gyre_library(test_history tests/history gyre_ring)
gyre_library(test_simulator tests/simulator gyre_core gyre_commands test_history)

# Sanitizers bring their own allocator.
if(NOT GYRE_SANITIZE)
  target_link_libraries(test_simulator PUBLIC mimalloc)
endif()

add_library(test_process STATIC ${process_harness})
target_link_libraries(test_process PUBLIC gyre_cli test_history)
target_compile_definitions(test_process PUBLIC GYRE_BINARY="$<TARGET_FILE:gyre>")
target_compile_options(test_process PRIVATE -O0)

gyre_tests(ring gyre_ring)
gyre_tests(gossip gyre_gossip)
gyre_tests(storage gyre_storage)
gyre_tests(commands gyre_commands gyre_clients)
target_compile_definitions(commands_tests PRIVATE GYRE_DOCS="${PROJECT_SOURCE_DIR}/docs")
gyre_tests(differential gyre_commands)
gyre_tests(checker test_history)
gyre_tests(transport gyre_transport)
gyre_tests(cli gyre_cli)
gyre_tests(cluster test_simulator)
gyre_tests(process test_process)
add_dependencies(process_tests gyre)

gyre_tests(faults test_process)
add_library(real_timers MODULE faults/preload/real_timers.cpp)
add_dependencies(faults_tests gyre real_timers)
target_compile_definitions(faults_tests PRIVATE GYRE_REAL_TIMERS="$<TARGET_FILE:real_timers>")
set_tests_properties(faults PROPERTIES SKIP_REGULAR_EXPRESSION "The fault tests are skipped")

# With Debian's own Python, which has its packages. scripts/test.sh installs the JavaScript ones.
add_test(NAME clients COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/clients/test_clients.py)
set_tests_properties(clients PROPERTIES ENVIRONMENT
                     "GYRE_BINARY=$<TARGET_FILE:gyre>;NODE_PATH=${PROJECT_BINARY_DIR}/clients/node_modules")

gyre_tests(fuzz gyre_commands gyre_sync)
if(GYRE_FUZZ)
  # Only the decoders of the libraries that hold them, so that a fuzzing build stays short.
  set(decoders node/replication/head.cpp node/sync/packing.cpp node/wire/frame.cpp storage/keys.cpp
               storage/record.cpp)
  list(TRANSFORM decoders PREPEND ${PROJECT_SOURCE_DIR}/)
  get_target_property(targets fuzz_tests SOURCES)
  list(FILTER targets EXCLUDE REGEX _test.cpp)
  add_executable(fuzzer ${targets} ${decoders})
  target_link_libraries(fuzzer PRIVATE gyre_commands)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

add_executable(simulate simulate/main.cpp)
target_link_libraries(simulate PRIVATE test_simulator absl::flags_parse)
add_test(NAME simulate COMMAND simulate --runs 500)

gyre_tests(bench PkgConfig::xxhash)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
add_executable(load_client bench/load_client/etcd.cpp bench/load_client/main.cpp
                           bench/load_client/resp.cpp)
target_include_directories(load_client PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(load_client PRIVATE absl::flags_parse fmt::fmt PkgConfig::nghttp2
                                          PkgConfig::xxhash)
